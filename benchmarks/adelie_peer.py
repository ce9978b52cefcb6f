"""The group-lasso peer. It runs in an environment of its own, since adelie needs NumPy 1."""

import sys
import time

import adelie
import numpy as np

LEVELS = np.arange(9, 0, -1) / 10


def hypernetwork(series, groups):
    scored = (series - series.mean(axis=0)) / series.std(axis=0)
    correlation = scored.T @ scored / len(scored)
    order = np.argsort(groups, kind="stable")
    weights = np.zeros((len(order), len(LEVELS), len(order)))
    for centroid in order:
        others = order[order != centroid]
        starts = np.unique(groups[others], return_index=True)[1]
        target = correlation[centroid, others]
        lambda_max = np.sqrt(np.add.reduceat(target**2, starts).max())
        # Its covariance form, which is the faster of its two here.
        state = adelie.solver.gaussian_cov(
            np.asfortranarray(correlation[np.ix_(others, others)]),
            target,
            groups=starts,
            penalty=np.ones(len(starts)),
            lmda_path=LEVELS * lambda_max,
            tol=1e-12,
            early_exit=False,
            progress_bar=False,
        )
        weights[centroid][:, others] = state.betas.toarray()[::-1]
    return weights


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    inputs = [(given[f"arr_{i}"], groups) for i, groups in enumerate(given["groups"])]
    best = np.inf
    for _ in range(3):
        started = time.perf_counter()
        results = [hypernetwork(*pair) for pair in inputs]
        best = min(best, (time.perf_counter() - started) / len(inputs))
    np.savez(sys.argv[2], seconds=best, weights=results)
