"""The tables of `associations`: each view's features and pairs of networks, in each contrast."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bidsnet import Columns, Context, Pipeline
from bidsnet.explainers.adjustment import Adjustment
from bidsnet.explainers.views import network_pairs
from bidsnet.numerics.threads import one_thread
from bidsnet.statistics.feature_models import FeatureModel
from bidsnet.statistics.multiple import benjamini_hochberg
from bidsnet.statistics.scores import mean_of_defined
from bidsnet.statistics.sign_flips import (
    Connections,
    FlipTest,
    Null,
    flipping_units,
)

LEVEL = 0.05
MOST_CLASSES_IN_PAIRS = 4
_FEATURES_AT_ONCE = 256
Blocks = Callable[[], Iterator[np.ndarray]]


class Contrast(NamedTuple):
    """One question to every feature."""

    name: str
    higher: str
    """The words that follow "higher" or "lower", such as "in autism"."""
    model: FeatureModel


class TestedView(NamedTuple):
    """One view's tables. Each has the rows of one contrast after those of another."""

    view: Pipeline
    columns: Columns
    has_connections: bool
    features: pd.DataFrame
    networks: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Tester:
    """Tests any view of one cohort, with the same covariates and the same flips."""

    context: Context
    adjustment: Adjustment
    permutations: int
    threshold: float
    seed: int

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """The score; or each pair of a few classes; or each of many against the rest."""
        context, span = self.context, self.adjustment.span
        labels, classes = context.labels[self.adjustment.rows], context.classes
        units = flipping_units(context.families[self.adjustment.rows], self.seed)
        if not classes:
            model = FeatureModel(labels, span(), units)
            return [Contrast(context.target, f"as {context.target} rises", model)]
        members = (labels[:, None] == np.arange(len(classes))).astype(float)
        if len(classes) > MOST_CLASSES_IN_PAIRS:
            models = (FeatureModel(is_member, span(), units) for is_member in members.T)
            return [
                Contrast(f"{name} against the rest", f"in {name}", model)
                for name, model in zip(classes, models, strict=True)
            ]
        contrasts = []
        for low, high in itertools.combinations(range(len(classes)), 2):
            others = np.delete(members, [low, high], axis=1)
            model = FeatureModel(members[:, high], span(others), units)
            name = f"{classes[high]} against {classes[low]}"
            contrasts.append(Contrast(name, f"in {classes[high]}", model))
        return contrasts

    def by_contrast(self, table: pd.DataFrame) -> Iterator[tuple[Contrast, pd.DataFrame]]:
        """Yield each contrast, with its rows of one view's table."""
        size = len(table) // len(self.contrasts)
        for number, contrast in enumerate(self.contrasts):
            yield contrast, table[number * size : (number + 1) * size]

    @one_thread()
    def test(self, view: Pipeline) -> TestedView:
        """Test a view's features and, if they are connections, its pairs of networks."""
        (columns,) = self.context.columns(view)
        values, rows = self.context.features(view), self.adjustment.rows

        def blocks() -> Iterator[np.ndarray]:
            for start in range(0, values.shape[1], _FEATURES_AT_ONCE):
                yield values[rows, start : start + _FEATURES_AT_ONCE]

        names = np.array(self.context.atlas.names, object)[columns.regions]
        others = names[:, -1] if names.shape[1] > 1 else None
        heading = {"feature": columns.names, "region_a": names[:, 0], "region_b": others}
        has_connections = _are_connections(columns)
        connections = Connections(columns.regions, self.threshold) if has_connections else None
        features = self._tabulate(view, pd.DataFrame(heading), blocks, connections)
        networks = None
        if has_connections and self.context.atlas.networks:
            pairs, pair_of = network_pairs(columns.regions, self.context.atlas.networks)
            means = _means_by_pair(blocks, pair_of)
            pairs.columns = ["region_a", "region_b"]
            pairs.insert(0, "feature", pairs["region_a"] + "--" + pairs["region_b"])
            networks = self._tabulate(view, pairs, lambda: iter([means]), None)
        return TestedView(view, columns, has_connections, features, networks)

    def _tabulate(
        self, view: Pipeline, heading: pd.DataFrame, blocks: Blocks, connections: Connections | None
    ) -> pd.DataFrame:
        """Test some features in every contrast, and correct over all of those tests."""
        tables, scores, nulls = [], [], []
        for contrast in self.contrasts:
            test = FlipTest(contrast.model, contrast.model.fit(blocks()))
            named = {"contrast": contrast.name} if len(self.contrasts) > 1 else {}
            first = pd.DataFrame({"view": view.name, **named}, heading.index)
            tables.append(first.join([heading, self._of_effects(test, connections)]))
            scores.append(test.scores)
            nulls.append(test.draw_null(self.permutations, self.seed, connections))
        table, null = pd.concat(tables, ignore_index=True), Null.of_all(nulls)
        table["p_fdr"] = benjamini_hochberg(table["p"].to_numpy())
        table["p_fwe"] = null.p_of_scores(np.concatenate(scores))
        p_nbs = null.p_of_sizes(table.pop("size").to_numpy())
        table["p_nbs"] = np.where(table["component"].notna(), p_nbs, np.nan)
        return table

    def _of_effects(self, test: FlipTest, connections: Connections | None) -> pd.DataFrame:
        """One contrast's columns, in their order. The corrected p-values are filled in later."""
        effects = test.effects
        effect, low, high = effects.cohens_d() if self.context.classes else effects.partial_r()
        numbers, sizes = np.zeros((2, len(effects.t)), int)
        if connections:
            numbers, sizes = test.components(connections)
        return pd.DataFrame(
            {
                "effect": effect,
                "ci_low": low,
                "ci_high": high,
                "t": effects.t,
                "p": effects.p,
                "p_fdr": np.nan,
                "p_fwe": np.nan,
                "component": pd.Series(numbers, dtype="Int64").where(numbers > 0),
                "p_nbs": np.nan,
                "n": effects.n,
                "slope": effects.slope,
                "sandwich": effects.is_widened,
                "size": sizes,
            }
        )


def _are_connections(columns: Columns) -> bool:
    """Whether the features are one kind of value for pairs of different regions."""
    regions = columns.regions
    if regions.shape[1] != 2 or np.ptp(columns.blocks):
        return False
    return bool(np.all(regions[:, 0] != regions[:, 1]))


def _means_by_pair(blocks: Blocks, pair_of: np.ndarray) -> np.ndarray:
    """Rows × pairs of networks, less each pair's mean.

    Connections are centred first. Else someone who lacks a weakly connected region would have a
    higher mean for that alone.
    """
    members = sparse.csr_array((np.ones(len(pair_of)), (np.arange(len(pair_of)), pair_of)))
    sums, counts, start = np.zeros(1), np.zeros(1), 0
    for block in blocks():
        of_block, start = members[start : start + block.shape[1]], start + block.shape[1]
        is_present = ~np.isnan(block)
        sums = sums + np.where(is_present, block - mean_of_defined(block), 0) @ of_block
        counts = counts + is_present @ of_block
    with np.errstate(invalid="ignore"):
        return sums / counts
