"""Reading series, and the matrices and features of the usual recipes."""

import io
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from learning import features
from neuroCombat import neuroCombat
from nilearn.connectome import ConnectivityMeasure
from pyriemann.geometry.mean import mean_riemann
from pyriemann.geometry.tangentspace import tangent_space
from sklearn.covariance import ledoit_wolf
from timing import abide, row, subjects, timed, zscored

from bidsnet import build_network, make_step
from bidsnet.io.formats.series import read_series
from bidsnet.io.formats.tsv import series_tsv
from bidsnet.transforms.combat import ComBat


def reading():
    series = subjects(400)[0]
    names = [f"R{number}" for number in range(400)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "series.tsv")
        path.write_bytes(series_tsv(series, names))
        ours, found = timed(lambda path: read_series(path, names), [path] * 10)
        peers = {
            "pandas": lambda p: pd.read_csv(p, sep="\t"),
            "NumPy": lambda p: np.loadtxt(p, skiprows=1),
        }
        for name, read in peers.items():
            peers[name], expected = timed(read, [path] * 10)
            np.testing.assert_allclose(found, expected)
    yield row("Reading a series, 400 regions", ours, peers)


def plain_covariance(series):
    return ledoit_wolf(zscored(series), assume_centered=True)[0]


def plain_partial(series):
    precision = np.linalg.inv(plain_covariance(series))
    scale = precision.diagonal() ** -0.5
    return 2 * np.eye(len(scale)) - precision * scale * scale[:, None]


def shrunk():
    for regions in (90, 400):
        inputs = subjects(regions)
        for name, plain in (("covariance", plain_covariance), ("partial", plain_partial)):
            ours, found = timed(
                lambda series, name=name: build_network(series, name).matrix, inputs
            )
            peer, expected = timed(plain, inputs)
            np.testing.assert_allclose(found, expected, atol=1e-8)
            yield row(f"`{name}`, {regions} regions", ours, {"scikit-learn": peer})


def dynamic():
    def loop(series):
        starts = range(0, len(series) - 29, 5)
        return np.std([np.corrcoef(series[start : start + 30].T) for start in starts], axis=0)

    for regions in (90, 400):
        ours, found = timed(
            lambda series: build_network(series, "dynamic").matrix, subjects(regions)
        )
        peer, expected = timed(loop, subjects(regions))
        np.testing.assert_allclose(found, expected, atol=1e-6)
        yield row(f"`dynamic`, {regions} regions", ours, {"`corrcoef` of each window": peer})


def tangent():
    cohort = [zscored(s[:, :90]) for s in abide()[0][::4] if s[:, :90].std(axis=0).all()][:200]

    def embedded(cohort):
        networks = [build_network(series, "covariance") for series in cohort]
        return make_step("tangent").fit(networks).transform(networks)

    ours, (found,) = timed(embedded, [cohort], 2)
    with warnings.catch_warnings(action="ignore"):
        peer, (expected,) = timed(ConnectivityMeasure(kind="tangent").fit_transform, [cohort], 1)
    np.testing.assert_allclose(found[:, :-90], expected[:, *np.triu_indices(90, 1)], atol=1e-3)

    def by_pyriemann(cohort):
        matrices = np.array(list(map(plain_covariance, cohort)))
        return tangent_space(matrices, mean_riemann(matrices, tol=1e-3))

    quicker, (vectors,) = timed(by_pyriemann, [cohort], 2)
    lengths = np.linalg.norm(vectors, axis=1) / np.sqrt(2)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), lengths, rtol=1e-3)
    yield row("`tangent`, 200 subjects, 90 regions", ours, {"nilearn": peer, "pyRiemann": quicker})


def combat():
    np.int = int  # neuroCombat predates NumPy 1.24
    X, _ = features("pearson", "edges", 884)
    table = pd.DataFrame({"site": (np.arange(len(X)) // 45).astype(str)})
    sites = table["site"].to_numpy(str)
    ours, (found,) = timed(lambda X: ComBat().fit(X, sites).transform(X, sites), [X])
    with redirect_stdout(io.StringIO()):
        peer, (expected,) = timed(lambda X: neuroCombat(X.T, table, "site")["data"].T, [X])
    np.testing.assert_allclose(found, expected, atol=1e-4)
    yield row("ComBat, 884 × 4005", ours, {"neuroCombat": peer})


STAGES = {
    "reading": reading,
    "shrunk": shrunk,
    "dynamic": dynamic,
    "tangent": tangent,
    "combat": combat,
}
