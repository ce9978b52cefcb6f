"""How much of a pipeline's held-out score depends on each network, and on each region."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from bidsnet import Atlas, Context, Finding, ModelExplainer, Pipeline
from bidsnet.explainers.occluding import Occluded
from bidsnet.figures.importance import occlusion_figure
from bidsnet.figures.names import METRIC_NAMES
from bidsnet.statistics.multiple import benjamini_hochberg
from bidsnet.statistics.permutation import permutation_p

_COLUMNS = {
    "network": "The network that is blanked out; a single region, if the atlas has no networks.",
    "region": "The one region that is blanked out.",
    "regions": "How many regions that is.",
    "drop": "The held-out score that is lost: the metric that tuning goes by, or r.",
    "drop_per_region": "The drop divided by the number of regions.",
    "p": "(1 + b) / (1 + m): b of m random region sets of this size lose as much. For a single "
    "region the sets are all the other regions.",
    "p_fdr": "The p-value after Benjamini-Hochberg correction over a pipeline's rows.",
}


@dataclass
class Occlusion(ModelExplainer):
    """The held-out score that is lost without each network, against random region sets.

    Parameters
    ----------
    random_sets : int
        How many random sets of regions each network is compared with.
    pipelines : sequence of str
        The names of the pipelines to explain. Without any, all are.
    random_state : int
        The seed.
    """

    needs = "one of the pipelines in occlusion.pipelines"
    methods_text = (
        "Each network, where the atlas has them, and each region was occluded in turn without "
        "refitting. A network's loss of held-out score was compared with that of {random_sets} "
        "random region sets of its size, and a region's was ranked among all regions."
    )

    random_sets: Annotated[int, Field(ge=1, le=10_000)] = 200
    pipelines: tuple[str, ...] = ()
    random_state: int = 0

    def applies_to(self, pipeline: Pipeline) -> bool:
        return not self.pipelines or pipeline.name in self.pipelines

    def probe(self, context: Context, pipeline: Pipeline) -> Occluded:
        """Blank no region, each region, each network, and then the random sets of each size."""
        networks, count = _networks(context.atlas), len(context.atlas.names)
        generator = np.random.default_rng(self.random_state)
        ranks = generator.permuted(np.tile(np.arange(count), (self.random_sets, 1)), axis=1)
        sets = [np.zeros(count, bool), np.eye(count, dtype=bool), *networks.values()]
        sets += [ranks < size for size in _sizes(networks)]
        return Occluded(np.vstack(sets), [view.regions for view in context.columns(pipeline)])

    def explain(self, context: Context) -> list[Finding]:
        atlas, metric = context.atlas, context.evaluator.main_metric
        by_pipeline = [self._tables(context, pipeline) for pipeline in context.pipelines]
        table, by_region = (pd.concat(t, ignore_index=True) for t in zip(*by_pipeline, strict=True))
        unit = "network" if _networks(atlas) else "region"
        caption = (
            f"The held-out {METRIC_NAMES[metric]} that is lost when a {unit} is blanked out and "
            "nothing is refitted. Edges are set to zero, and other features to their training "
            "mean. Where other regions carry the same information, one can matter and still lose "
            "nothing. "
        )
        if unit == "network":
            caption += (
                "A star marks a network that loses more than 95% of random region sets of its "
                "size, before correction."
            )
        else:
            caption += (
                "The atlas has no networks, so p is only a region's rank among all, and no test."
            )
        figures = {"occlusion": occlusion_figure(by_pipeline, atlas, metric)}
        top = table.groupby("pipeline", sort=False).head(15)
        title = f"Which {unit}s does the score depend on?"
        of_regions = "The score lost without each single region."
        return [
            Finding("occlusion", title, caption, table, _COLUMNS, figures, top),
            Finding("occlusion-regions", "", of_regions, by_region, _COLUMNS),
        ]

    def _tables(self, context: Context, pipeline: Pipeline) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a pipeline's main table, which is by network if it can be, and that by region."""
        names, networks = context.atlas.names, _networks(context.atlas)
        scores = context.score(self.probed(context, pipeline))
        drops = scores[0] - scores[1:]  # in the order of `probe`, whose first set blanks nothing
        single, by_network, random = np.split(drops, [len(names), len(names) + len(networks)])
        null = dict(zip(_sizes(networks), random.reshape(-1, self.random_sets), strict=True))
        of_regions = [
            (name, 1, drop, permutation_p(drop, np.delete(single, i), higher_is_better=True))
            for i, (name, drop) in enumerate(zip(names, single, strict=True))
        ]
        sizes = [members.sum() for members in networks.values()]
        of_networks = [
            (name, size, drop, permutation_p(drop, null[size], higher_is_better=True))
            for name, size, drop in zip(networks, sizes, by_network, strict=True)
        ]
        by_region = _table(pipeline, of_regions).rename(columns={"network": "region"})
        by_region = by_region.drop(columns=["regions", "drop_per_region"])
        return _table(pipeline, of_networks or of_regions), by_region


def _table(pipeline: Pipeline, rows: list[tuple[str, int, float, float]]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=["network", "regions", "drop", "p"])
    table.insert(0, "pipeline", pipeline.name)
    table.insert(4, "drop_per_region", table["drop"] / table["regions"])
    table["p_fdr"] = benjamini_hochberg(table["p"].to_numpy(float))
    return table.sort_values("drop", ascending=False, kind="stable")


def _networks(atlas: Atlas) -> dict[str, np.ndarray]:
    """Mark each network's regions. An atlas with a single network counts as having none."""
    labels = np.array(atlas.networks or ())
    found = {name: labels == name for name in labels.tolist() if name not in ("", "n/a")}
    return found if len(found) > 1 else {}


def _sizes(networks: dict[str, np.ndarray]) -> list[int]:
    return sorted({int(members.sum()) for members in networks.values()})
