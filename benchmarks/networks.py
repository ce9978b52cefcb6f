"""Builders and features, per subject, through the Python API."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import bct
import glmnet
import numpy as np
from sklearn.linear_model import lasso_path
from timing import row, subjects, timed, zscored

from bidsnet import build_network, extract_features, make_step

LEVELS = np.arange(9, 0, -1) / 10
HERE = Path(__file__).parent


def sparse_regression():
    for regions in (90, 200):
        inputs = subjects(regions)
        for name, l2 in (("lasso", 0), ("enet", 0.2)):
            ours, found = timed(
                lambda series, name=name: build_network(series, name).weights, inputs
            )
            peers = {}
            for peer, path in (("glmnet", glmnet_path), ("scikit-learn", _scikit_learn_path)):
                peers[peer], expected = timed(partial(each_centroid, path, l2), inputs)
                # At their default tolerances, which is how people run them.
                gap = np.array([f.toarray() for f in found]) - expected
                assert np.abs(gap).max() < 0.1 and np.linalg.norm(gap) < 0.02 * np.linalg.norm(
                    expected
                )
            yield row(f"`{name}`, {regions} regions", ours, peers)


def each_centroid(path, l2, series):
    scored = zscored(series)
    gram = scored.T @ scored
    weights = np.zeros((len(gram), len(LEVELS), len(gram)))
    for centroid in range(len(gram)):
        others = np.delete(np.arange(len(gram)), centroid)
        lambda_max = np.abs(gram[centroid, others]).max()
        solved = path(scored, gram, centroid, others, LEVELS * lambda_max, l2 * lambda_max)
        weights[centroid][:, others] = solved.T[::-1]
    return weights


def glmnet_path(scored, gram, centroid, others, penalties, ridge):
    X, y = scored[:, others], scored[:, centroid]
    if ridge:  # as extra rows, so that one path serves every level
        X, y = np.vstack([X, ridge**0.5 * np.eye(len(others))]), np.pad(y, (0, len(others)))
    options = {"n_splits": 0, "standardize": False, "fit_intercept": False}
    return glmnet.ElasticNet(lambda_path=penalties / len(y), **options).fit(X, y).coef_path_


def _scikit_learn_path(scored, gram, centroid, others, penalties, ridge):
    block = gram[np.ix_(others, others)] + ridge * np.eye(len(others))
    options = {"precompute": block, "Xy": gram[centroid, others], "check_input": False}
    X, y = np.asfortranarray(scored[:, others]), scored[:, centroid].copy()
    return lasso_path(X, y, alphas=penalties / len(y), **options)[1]


def group_lasso():
    python = HERE.parent / ".venv-adelie/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    install = [python, "-m", "pip", "install", "--quiet", "adelie==1.1.52", "numpy<2"]
    subprocess.run(install, check=True, capture_output=True)
    inputs = subjects(90)
    groups = [make_step("group-lasso").groups_for(np.corrcoef(series.T)) for series in inputs]
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(paths[0], *inputs, groups=groups)
        subprocess.run([python, HERE / "adelie_peer.py", *paths], check=True)
        peer = dict(np.load(paths[1]))
    ours, found = timed(lambda series: build_network(series, "group-lasso").weights, inputs)
    np.testing.assert_allclose([f.toarray() for f in found], peer["weights"], atol=1e-3)
    yield row("`group-lasso`, 90 regions", ours, {"adelie": float(peer["seconds"])})


def hcc():
    networks = [build_network(series, "enet") for series in subjects(90)]
    # A copy has yet to make its incidence matrix.
    ours, found = timed(lambda network: extract_features(replace(network), "hcc"), networks)
    peer, expected = timed(matrix_hcc, [n.incidence.toarray().astype(np.float32) for n in networks])
    np.testing.assert_allclose(found, expected, atol=1e-6)
    yield row("`hcc`, 90 regions", ours, {"NumPy matrix form": peer})


def matrix_hcc(incidence):
    together = incidence @ incidence.T
    result = np.zeros((3, len(incidence)))
    for v in range(len(incidence)):
        near = np.flatnonzero(together[v])
        near = near[near != v]
        edges = incidence[near][:, incidence[v] > 0]
        with_v = edges @ edges.T
        n, is_pair = len(near), ~np.eye(len(near), dtype=bool)
        result[0, v] = (together[near][:, near] > with_v)[is_pair].mean()
        result[1, v] = (with_v > 0)[is_pair].mean()
        result[2, v] = (edges.sum() - n) / (n * (edges.shape[1] - 1))
    return result.ravel()


def graph():
    networks = [build_network(series, "pearson") for series in subjects(90)]
    ours, found = timed(lambda network: extract_features(network, "graph"), networks)
    peer, expected = timed(_bct_measures, [network.matrix for network in networks])
    np.testing.assert_allclose(found, expected, atol=1e-9)
    yield row("`graph`, 90 regions", ours, {"bctpy": peer})


def _bct_measures(matrix):
    densities = np.arange(1, 9) / 20
    curves = []
    for density in densities:
        binary = bct.binarize(bct.threshold_proportional(matrix + 2, density))
        distances = bct.distance_bin(binary) + np.diag(np.full(len(matrix), np.inf))
        efficiency = (1 / distances).sum(axis=1) / (len(matrix) - 1)
        curves.append([bct.degrees_und(binary), bct.betweenness_bin(binary), efficiency])
    return np.trapezoid(curves, densities, axis=0).ravel()


STAGES = {"solver": sparse_regression, "group-lasso": group_lasso, "hcc": hcc, "graph": graph}
