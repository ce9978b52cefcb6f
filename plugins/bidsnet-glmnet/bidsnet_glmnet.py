"""The lasso and elastic-net hyper-networks of bidsnet, solved by glmnet."""

from collections.abc import Sequence

import numpy as np

from bidsnet import Hypergraph, Signals, hookimpl
from bidsnet.connectivity.lasso import ElasticNet, Lasso


class GlmnetLasso(Lasso):
    """The hyper-network of `lasso`, solved by glmnet."""

    def build(self, signals: Signals) -> Hypergraph:
        return _build(signals, self.levels, 0.0)


class GlmnetElasticNet(ElasticNet):
    """The hyper-network of `enet`, solved by glmnet."""

    def build(self, signals: Signals) -> Hypergraph:
        return _build(signals, self.levels, self.l2)


@hookimpl
def bidsnet_builders() -> dict[str, type]:
    return {"glmnet-lasso": GlmnetLasso, "glmnet-enet": GlmnetElasticNet}


def _build(signals: Signals, levels: Sequence[float], l2: float) -> Hypergraph:
    """Solve each regression as a lasso, on rows whose Gram matrix holds the ridge term.

    glmnet's own ridge term would differ: it standardises the response, which rescales that term
    but not the lasso's, and it ties both to one λ along the path.
    """
    import glmnet  # slow to import, and most runs do not use this plugin

    levels = sorted(set(levels))
    present = np.flatnonzero(~signals.missing)
    correlation = signals.correlation[np.ix_(present, present)]
    spectrum, vectors = np.linalg.eigh(correlation)
    weights = np.zeros((len(signals.regions), len(levels), len(signals.regions)))
    for position, centroid in enumerate(present):
        lambda_max = np.abs(np.delete(correlation[position], position)).max()
        if lambda_max < 1e-12:
            continue
        root = np.sqrt(spectrum.clip(min=0) + l2 * lambda_max)[:, None] * vectors.T
        # glmnet ignores a constant column, and its wrapper wants two columns or more.
        rows = np.pad(root, ((0, 1), (0, 1)))
        path = np.array([1.5, *reversed(levels)]) * lambda_max / len(rows)
        model = glmnet.ElasticNet(
            lambda_path=path, n_splits=0, standardize=False, fit_intercept=False, tol=1e-14
        ).fit(np.delete(rows, position, axis=1), rows[:, position])
        weights[centroid][:, np.delete(present, position)] = model.coef_path_[:-1, :0:-1].T
    return Hypergraph.from_weights(signals, levels, weights)
