"""Family-wise tests of many features: max-T, and the network-based statistic.

The null distribution comes from flipping the sign of each unit's residuals, with the standardised
scores of De Santis et al. (2025). A shuffle of the labels would assume that the classes vary
alike, and that the covariates have nothing to do with them. A flip leaves every person with their
own site, covariates, variance and missing regions, and relatives are flipped together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bidsnet.numerics.jit import kernel
from bidsnet.statistics.feature_models import Effects, FeatureModel
from bidsnet.statistics.scores import mean_of_defined

MOST_UNITS = 2000
_MOST_AT_ONCE, _VALUES_AT_ONCE = 500, 2**25
_MOST_VARIANCE = 1.75
"""Of one feature's flipped scores, as a multiple of the mean over the features."""
_TIE = 1e-5


def flipping_units(families: np.ndarray, seed: int) -> np.ndarray:
    """Number each row's family from 0. Past `MOST_UNITS`, families are dealt into that many units.

    Flipping strangers together is as valid, and a flip then takes no longer in a larger cohort.
    """
    names, units = np.unique(families, return_inverse=True)
    if len(names) <= MOST_UNITS:
        return units
    return np.random.default_rng(seed).permutation(len(names))[units] % MOST_UNITS


class Connections(NamedTuple):
    """The two regions of each feature, and the t past which it joins a component."""

    pairs: np.ndarray
    threshold: float


class Null(NamedTuple):
    """For each flip: the largest |score| of any feature, and the most edges in one component."""

    scores: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of_all(cls, nulls: Sequence["Null"]) -> "Null":
        """Return the null of several families of tests together, which had the same flips."""
        return cls(*np.max(nulls, axis=0))

    def p_of_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return each feature's family-wise p, which is two-sided."""
        p = _share_at_least(self.scores, np.abs(scores) * (1 - _TIE))
        return np.where(np.isnan(scores), np.nan, p)

    def p_of_sizes(self, sizes: np.ndarray) -> np.ndarray:
        """Return each component's family-wise p, which allows for both directions."""
        return _share_at_least(self.sizes, sizes)


@dataclass(frozen=True, eq=False)
class FlipTest:
    """The scores of some fitted features, and those that flipped residuals give.

    A score is a partial correlation, scaled to a variance of 1 where there is no effect. It rises
    with t.
    """

    model: FeatureModel
    effects: Effects

    @property
    def scores(self) -> np.ndarray:
        """Each feature's score."""
        return self._scale * self._correlations_at(self.effects.t)

    def components(self, connections: Connections) -> tuple[np.ndarray, np.ndarray]:
        """Return each edge's number from `find_components`, and its component's size to test.

        That size is of the largest part that is left without the edges that were scaled down to
        under the threshold, since the flips leave those out too.
        """
        numbers, _ = find_components(self.effects.t, connections)
        is_firm = np.abs(self.scores) > self._limits(connections.threshold)
        parts, part_sizes = find_components(self.effects.t * is_firm, connections)
        sizes = np.zeros(numbers.max() + 1, int)
        np.maximum.at(sizes, numbers, np.append(0, part_sizes)[parts])
        return numbers, sizes[numbers]

    def draw_null(self, count: int, seed: int, connections: Connections | None = None) -> Null:
        """Flip `count` times. Without `connections`, all sizes are zero."""
        shares = self.effects.shares
        scale = np.nan_to_num(self._scale).astype(np.float32)
        # With an infinite limit, no feature joins a component.
        pairs, threshold = connections or (np.zeros((len(scale), 2), int), np.nan)
        limits = self._limits(threshold).astype(np.float32)
        at_once = int(np.clip(_VALUES_AT_ONCE // len(scale), 1, _MOST_AT_ONCE))
        buffer = np.empty((min(at_once, count), len(scale)), np.float32)
        batches = []
        for signs in self._standardised_signs(count, at_once, seed):
            scores = np.matmul(signs, shares, out=buffer[: len(signs)])
            scores *= scale
            peaks = np.maximum(scores.max(axis=1), -scores.min(axis=1))
            batches.append([peaks, _largest_components(scores, limits, *_ends(pairs))])
        return Null(*np.hstack(batches))

    def _limits(self, threshold: float) -> np.ndarray:
        """The score at which each feature's t is the threshold, had it not been scaled down."""
        limits = np.sqrt(self.effects.degrees + 1) * self._correlations_at(threshold)
        return np.nan_to_num(limits, nan=np.inf)

    def _correlations_at(self, t: np.ndarray | float) -> np.ndarray:
        return t / np.sqrt(self.effects.degrees + (1 + self._leak) * t**2)

    @cached_property
    def _scale(self) -> np.ndarray:
        """What turns each partial correlation into a score.

        A feature that rests on a few extreme values, as a sparse one does, has a longer tail than
        flips can show. It is scaled down, by an amount that no flip changes.
        """
        degrees, shares = self.effects.degrees + 1, self.effects.shares
        variances = degrees * np.einsum("ij,ij->j", shares, shares)
        usual = np.fmax(mean_of_defined(variances), 1)
        return np.sqrt(degrees / np.maximum(variances / (_MOST_VARIANCE * usual), 1))

    @cached_property
    def _leak(self) -> float:
        """How much of a feature's squared correlation the covariates take from its residuals.

        It is zero if all rows vary alike. Otherwise, the noise that makes a correlation extreme
        also shrinks its denominator, which no flip does. So the scores give it back.
        """
        direction = self.model.direction
        covariances = self.effects.row_variances * direction
        slopes = self.model.basis.T @ covariances / max(direction @ covariances, 1e-300)
        return float(slopes @ slopes)

    def _standardised_signs(self, count: int, at_once: int, seed: int) -> Iterator[np.ndarray]:
        """Yield flips × units. Each flip is scaled up by what the covariates would take from it."""
        generator, covariates = np.random.default_rng(seed), self.model.unit_covariates
        for done in range(0, count, at_once):
            shape = min(at_once, count - done), len(covariates)
            signs = 1.0 - 2.0 * (generator.random(shape, np.float32) < 0.5)
            left = 1 - np.sum((signs @ covariates) ** 2, axis=1, keepdims=True)
            yield (signs / np.sqrt(np.maximum(left, 1e-9))).astype(np.float32)


def find_components(t: np.ndarray, connections: Connections) -> tuple[np.ndarray, np.ndarray]:
    """Find the connected components of the edges past the threshold, in each direction apart.

    Returns
    -------
    numbers : ndarray of shape (n_edges,)
        Each edge's component, from 1 for the largest. It is 0 for an edge within the threshold.
    sizes : ndarray of shape (n_components,)
        The number of edges in each.
    """
    edges = np.flatnonzero(np.abs(t) > connections.threshold)
    roots = _roots_of_edges(edges, t[edges] > 0, *_ends(connections.pairs))
    _, component_of, sizes = np.unique(roots, return_inverse=True, return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    numbers = np.zeros(len(t), int)
    numbers[edges] = np.argsort(order)[component_of] + 1
    return numbers, sizes[order]


def _share_at_least(null: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The share of a null, with the observed value among it, that is at least that value."""
    return (1 + len(null) - np.searchsorted(np.sort(null), observed)) / (1 + len(null))


def _ends(pairs: np.ndarray) -> tuple[np.ndarray, int]:
    return np.ascontiguousarray(pairs, np.int64), int(pairs.max()) + 1


@kernel
def _largest_components(
    scores: np.ndarray, limits: np.ndarray, pairs: np.ndarray, n_regions: int
) -> np.ndarray:
    largest = np.zeros(len(scores))
    found = np.empty(scores.shape[1], np.int64)
    for flip in range(len(scores)):
        row, count = scores[flip], 0
        for edge in range(len(row)):
            if abs(row[edge]) > limits[edge]:
                found[count] = edge
                count += 1
        if count:
            edges = found[:count]
            roots = _roots_of_edges(edges, row[edges] > 0, pairs, n_regions)
            largest[flip] = np.bincount(roots).max()
    return largest


@kernel
def _roots_of_edges(
    edges: np.ndarray, is_positive: np.ndarray, pairs: np.ndarray, n_regions: int
) -> np.ndarray:
    """Union-find. Positive edges join a second copy of the regions, which keeps them apart."""
    parents = np.arange(2 * n_regions)
    roots = np.empty(len(edges), np.int64)
    for i in range(len(edges)):
        offset = n_regions if is_positive[i] else 0
        roots[i] = _root(parents, pairs[edges[i], 0] + offset)
        parents[_root(parents, pairs[edges[i], 1] + offset)] = roots[i]
    for i in range(len(edges)):
        roots[i] = _root(parents, roots[i])
    return roots


@kernel
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
