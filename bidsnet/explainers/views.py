"""The distinct ways in which an analysis builds networks, for whole-cohort descriptions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from bidsnet.explainers.contract import Context, Explainer
from bidsnet.features.hcc import MEASURES
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.pipelines.registry import registry

COLUMNS = {
    "method": "The builder. Of tuned values the first is used, and of random clusterings too.",
    "group": "The class.",
    "measure": "The clustering coefficient.",
    "p": "The two-sided p-value.",
    "p_fdr": "The p-value after Benjamini-Hochberg correction over the table.",
    "significant": "Whether the region differs between the classes. If false, it is a top region.",
}


def distinct_views(pipelines: Sequence[Pipeline], hyper: bool = False) -> list[Pipeline]:
    """A one-view pipeline for each builder and features; `hyper`: each hyper-network with hcc."""
    found: dict[str, Pipeline] = {}
    for pipeline in pipelines:
        first = pipeline.candidates()[0]
        for view in first.views:
            features = registry().find("hcc", ["features"]) if hyper else view.features
            if not features.declares("stateless"):  # there is nothing to describe without a fold
                features = registry().find("edges", ["features"])
            if view.builder.declares("gives") == features.cls.takes:
                single = replace(first, views=(View(view.builder, features, (), view.part),))
                found.setdefault(single.view_key(single.views[0]), single)

    def short_name(method: Pipeline) -> str:
        view = method.views[0]
        return view.builder.name if hyper else f"{view.builder.name}+{view.features.name}"

    counts = Counter(map(short_name, found.values()))
    return [
        replace(m, name=short_name(m) + (f" ({m.name})" if counts[short_name(m)] > 1 else ""))
        for m in found.values()
    ]


class HyperExplainer(Explainer):
    """Describes the hyper-networks of an analysis, through their clustering coefficients."""

    needs: ClassVar[str] = "a pipeline with a hyper-network"
    fewest_methods: ClassVar[int] = 1

    def applies_to(self, pipeline: Pipeline) -> bool:
        return bool(distinct_views([pipeline], hyper=True))

    def can_run(self, pipelines: Sequence[Pipeline]) -> bool:
        return len(distinct_views(pipelines, hyper=True)) >= self.fewest_methods


def hyper_methods(context: Context) -> list[Pipeline]:
    """The first is the one that the others are compared with."""
    methods = distinct_views(context.pipelines, hyper=True)
    return sorted(methods, key=lambda method: not method.views[0].builder.declares("is_reference"))


def coefficients(context: Context) -> dict[str, np.ndarray]:
    """People × coefficient × region for each method."""
    shape = len(context.labels), len(MEASURES), -1
    return {m.name: context.features(m).reshape(shape) for m in hyper_methods(context)}
