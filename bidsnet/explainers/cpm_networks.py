"""The positive and negative networks of connectome-based predictive modelling."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.base import OneToOneFeatureMixin

from bidsnet import Context, Finding, FoldTask, ModelExplainer, Pipeline, Probe, Summing
from bidsnet.explainers.views import network_pairs
from bidsnet.figures.connections import Panel, feature_figures
from bidsnet.statistics.linear import correlands
from bidsnet.statistics.scores import indicators, is_continuous

_NETWORKS = {1: "positive", -1: "negative"}
_COLUMNS = {
    "class": "Of more than two classes, the one that is told from the rest.",
    "view": "The view's number in the pipeline, with its builder, features and any fused task.",
    "feature": "The feature's name.",
    "region_a": "The region that it involves, or the first of them.",
    "region_b": "The last region, where it involves several.",
    "network": "`positive` is higher in the positive class, or with the score; `negative` is "
    "lower. `both` is a fit on the two together.",
    "share": "The share of the folds that chose it for that network.",
    "consensus": "Whether that share is enough for the consensus network.",
    "mean": "The held-out metric of a fit on that network.",
    "network_a": "The atlas's network of the first region.",
    "network_b": "That of the last region.",
    "features": "How many features that pair of the atlas's networks has.",
    "positive": "How many of them are in the positive consensus network.",
    "negative": "How many are in the negative one.",
}


class _Networks(Probe):
    """Gives each output's chosen features, signs and |r|, and the answers of each network."""

    gives_array = False

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> dict[str, Any]:
        fitted = task.fit(pipeline)
        model, stage = fitted.model, fitted.stage
        origins, X, labels = stage.origins(), stage.output.values, task.labels
        by_output, chosen = model.network_signs(), []
        targets = labels[:, None] if is_continuous(labels) else indicators(labels, len(by_output))
        for signs, target in zip(by_output, targets.T, strict=True):
            columns = np.flatnonzero(signs)
            features = X[: len(labels)].take(columns, axis=1)
            r = correlands(target[:, None], "pearson")[:, 0] @ correlands(features, "pearson")
            chosen.append([each.tolist() for each in (origins[columns], signs[columns], abs(r))])
        held_out = stage.apply(task.inputs, task.fold.test)

        def decide(network: str, features: np.ndarray) -> Any:
            return model.decisions_by_network(features)[network]

        answers = {
            network: fitted.answers_by(partial(decide, network), held_out).tolist()
            for network in model.decisions_by_network(held_out)
        }
        return {"chosen": chosen, "answers": answers}


@dataclass
class SummedNetworks(ModelExplainer):
    """The networks of `cpm`: their consensus edges, and how well each predicts alone.

    Parameters
    ----------
    share : float
        The share of the folds that have to choose an edge, for it to be a consensus edge.
    """

    needs = "a pipeline whose model is cpm, without predictors or a transform that mixes features"
    is_default = True
    methods_text = "The positive and the negative network were also fitted and scored alone."

    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def applies_to(self, pipeline: Pipeline) -> bool:
        transforms = [step.cls for step in pipeline.steps.values() if step.kind == "transform"]
        is_of_scans = pipeline.model.implements(Summing) and not pipeline.predictors
        return is_of_scans and all(
            issubclass(cls, OneToOneFeatureMixin) or hasattr(cls, "get_support")
            for cls in transforms
        )

    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        return _Networks()

    def explain(self, context: Context) -> list[Finding]:
        by_view = [each for p in context.pipelines for each in self._views(context, p)]
        edges = pd.concat([self._edges(context, *each) for each in by_view], ignore_index=True)
        scores = pd.DataFrame([row for p in context.pipelines for row in self._scores(context, p)])
        panels = [panel for _, panel in by_view]
        caption = (
            "Each fold chooses its own edges. Those that enough folds agree on are the consensus "
            "networks, which are drawn here. The folds train on mostly the same people, so even "
            "noise has a consensus: it means something only if the model beats chance. The table "
            "has the held-out score of a fit on each network alone, and on both."
        )
        findings = [
            Finding(
                "cpm-networks",
                "The predictive networks",
                caption,
                edges,
                _COLUMNS,
                feature_figures("cpm-networks", panels, context.atlas),
                scores[scores["metric"] == context.evaluator.main_metric],
                summary=[_summary(panel) for panel in panels],
                methods=[f"Their consensus edges were those chosen {panels[0].criterion}."],
            ),
            Finding("cpm-networks-scores", "", "Each network's metrics.", scores, _COLUMNS),
        ]
        if context.atlas.networks:
            pairs = pd.concat([_by_pair(context, *each) for each in by_view], ignore_index=True)
            of_pairs = "The consensus edges in each pair of the atlas's networks."
            findings.append(Finding("cpm-networks-pairs", "", of_pairs, pairs, _COLUMNS))
        return findings

    def _views(
        self, context: Context, pipeline: Pipeline
    ) -> Iterator[tuple[dict[str, str], Panel]]:
        """For each output and view: the columns that name it, and each feature's signed share."""
        views = context.columns(pipeline)
        ends = np.cumsum([0, *(len(columns.names) for columns in views)])
        by_fold = [answer["chosen"] for _, answer in self.probed(context, pipeline)]
        criterion = f"in {self.share:.0%} of the folds or more"
        if self.share == 1:
            criterion = "in every fold"
        for output, of_output in enumerate(zip(*by_fold, strict=True)):
            counts, strengths = np.zeros((2, ends[-1])), np.zeros(ends[-1])
            for features, signs, correlations in of_output:
                strengths[features] += correlations
                counts[np.less(signs, 0).astype(int), features] += 1
            shares = np.where(counts[0] >= counts[1], counts[0], -counts[1]) / len(by_fold)
            heading, higher = {"pipeline": pipeline.name}, f"as {context.target} rises"
            if len(context.classes) == 2:
                higher = f"in {context.classes[1]}"
            elif context.classes:
                heading["class"], higher = context.classes[output], f"in {context.classes[output]}"
            for number, (view, columns) in enumerate(zip(pipeline.views, views, strict=True)):
                name = f"{number + 1}: {context.name_view(view)}"
                span = slice(ends[number], ends[number + 1])
                values = shares[span]
                panel = Panel(
                    title=", ".join([*heading.values(), *([f"view {name}"] if views[1:] else [])]),
                    regions=columns.regions,
                    names=columns.names,
                    values=values,
                    is_found=np.abs(values) >= self.share - 1e-9,
                    criterion=criterion,
                    higher=higher,
                    has_matrix=columns.regions.shape[1] == 2,
                    label="Share of folds",
                    strengths=strengths[span],
                    nothing_found="there is no consensus",
                )
                yield heading | {"view": name}, panel

    def _edges(self, context: Context, heading: dict[str, str], panel: Panel) -> pd.DataFrame:
        """A row for each feature that any fold chose."""
        chosen = np.lexsort([-np.asarray(panel.strengths), -np.abs(panel.values)])
        chosen = chosen[: np.count_nonzero(panel.values)]
        names = np.array(context.atlas.names, object)[panel.regions[chosen]]
        columns = {
            "feature": np.array(panel.names, object)[chosen],
            "region_a": names[:, 0],
            "region_b": names[:, -1] if names.shape[1] > 1 else None,
            "network": [_NETWORKS[sign] for sign in np.sign(panel.values[chosen])],
            "share": np.abs(panel.values[chosen]),
            "consensus": panel.is_found[chosen],
        }
        return pd.DataFrame(heading | columns)

    def _scores(self, context: Context, pipeline: Pipeline) -> Iterator[dict[str, Any]]:
        by_fold = self.probed(context, pipeline)
        for network in by_fold[0][1]["answers"]:
            answers = [(fold, answer["answers"][network]) for fold, answer in by_fold]
            for metric, estimate in context.estimate(answers).items():
                low, high = estimate.interval()
                heading = {"pipeline": pipeline.name, "network": network, "metric": metric}
                yield heading | {"mean": estimate.mean, "ci_low": low, "ci_high": high}


def _by_pair(context: Context, heading: dict[str, str], panel: Panel) -> pd.DataFrame:
    pairs, pair_of = network_pairs(panel.regions, context.atlas.networks or ())
    counts = {"features": np.bincount(pair_of)}
    for sign, name in _NETWORKS.items():
        is_member = panel.is_found & (np.sign(panel.values) == sign)
        counts[name] = np.bincount(pair_of[is_member], minlength=len(pairs))
    pairs.columns = ["network_a", "network_b"]
    return pd.DataFrame({**heading, **pairs, **counts})


def _summary(panel: Panel) -> str:
    positive, negative = (
        int(np.sum(panel.is_found & (sign * panel.values > 0))) for sign in (1, -1)
    )
    return (
        f"For {panel.title}, the edges chosen {panel.criterion} number {positive:,} in the "
        f"positive network, and {negative:,} in the negative one."
    )
