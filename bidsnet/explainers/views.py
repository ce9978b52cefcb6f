"""The distinct ways in which an analysis builds networks, for whole-cohort descriptions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd

from bidsnet import Context, Explainer, Pipeline, View, parse_pipeline
from bidsnet.features.hcc import MEASURES

COLUMNS = {
    "method": "The builder. Of tuned values the first is used, and of random clusterings too.",
    "group": "The class.",
    "measure": "The clustering coefficient.",
    "p": "The two-sided p-value.",
    "p_fdr": "The p-value after Benjamini-Hochberg correction over the table.",
    "significant": "Whether the region differs between the classes. If false, it is a top region.",
}


def distinct_views(pipelines: Sequence[Pipeline], hyper: bool = False) -> list[Pipeline]:
    """List the "methods": a pipeline of one view for each distinct view, named after its steps.

    With `hyper`, only hyper-networks are listed, and their features are the HCCs.
    """
    # Features that are fitted in a fold cannot describe a whole cohort, so edges stand in for them.
    (stand_in,) = parse_pipeline("lasso+hcc+ridge" if hyper else "pearson+edges+ridge").views
    found: dict[str, Pipeline] = {}
    for pipeline in pipelines:
        first = pipeline.candidates()[0]
        for view in first.views:
            keeps_features = view.features.cls.stateless and not hyper
            features = view.features if keeps_features else stand_in.features
            if view.builder.cls.gives == features.cls.takes:
                single = replace(first, views=(View(view.builder, features, (), view.part),))
                found.setdefault(single.view_key(single.views[0]), single)

    def short_name(method: Pipeline) -> str:
        (view,) = method.views
        return view.builder.name if hyper else f"{view.builder.name}+{view.features.name}"

    names = [short_name(method) for method in found.values()]
    return [
        replace(method, name=name if names.count(name) == 1 else f"{name} ({method.name})")
        for name, method in zip(names, found.values(), strict=True)
    ]


def network_pairs(regions: np.ndarray, networks: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """Find the pairs of an atlas's networks that some features fall into.

    `regions` is features × the positions of their regions. Returns a row for each pair, with its
    `network` and `other_network`, and each feature's row.
    """
    codes, names = pd.factorize(np.array(networks, object))
    low, high = np.sort(codes[regions[:, [0, -1]]], axis=1).T
    pairs, pair_of = np.unique(low * len(names) + high, return_inverse=True)
    first, last = np.divmod(pairs, len(names))
    return pd.DataFrame({"network": names[first], "other_network": names[last]}), pair_of


class HyperExplainer(Explainer):
    """An explainer of an analysis's hyper-networks, through their clustering coefficients."""

    needs: ClassVar[str] = "a pipeline with a hyper-network"
    fewest_methods: ClassVar[int] = 1

    def applies_to(self, pipeline: Pipeline) -> bool:
        return bool(distinct_views([pipeline], hyper=True))

    def can_run(self, pipelines: Sequence[Pipeline]) -> bool:
        return len(distinct_views(pipelines, hyper=True)) >= self.fewest_methods


def hyper_methods(context: Context) -> list[Pipeline]:
    """List the hyper-network methods, first the one that the others are compared with."""
    methods = distinct_views(context.pipelines, hyper=True)
    return sorted(methods, key=lambda method: not method.views[0].builder.cls.is_reference)


def coefficients(context: Context) -> dict[str, np.ndarray]:
    """Return each method's clustering coefficients, as people × measures × regions."""
    shape = len(context.labels), len(MEASURES), -1
    return {m.name: context.features(m).reshape(shape) for m in hyper_methods(context)}
