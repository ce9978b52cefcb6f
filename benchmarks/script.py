"""The hyper-network job on ABIDE, against a script of the usual libraries. One thread each."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import unpacked
from networks import LEVELS, each_centroid, glmnet_path, matrix_hcc
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics import pairwise_distances, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from timing import row, timed


class Select(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        p = stats.ks_2samp(X[y == 0], X[y == 1]).pvalue
        passed = np.flatnonzero(stats.false_discovery_control(p) <= 0.05)
        self.kept_ = passed if len(passed) else np.argsort(p)[:15]
        return self

    def transform(self, X):
        return X[:, self.kept_]


def per_subject(path, out):
    """Writes the three tables of the participant level, and returns the coefficients."""
    table = pd.read_csv(path, sep="\t")
    table.to_csv(out / path.name, sep="\t", index=False)
    names = table.columns[table.std() > 0]
    series = table[names].to_numpy()
    pearson = pd.DataFrame(np.corrcoef(series.T), names, names)
    pearson.to_csv(out / f"{path.stem}_relmat.tsv", sep="\t")
    weights = each_centroid(glmnet_path, 0.2, series)
    centroid, level, member = np.nonzero(weights)
    columns = names[centroid], LEVELS[::-1][level], names[member], weights[weights != 0]
    pd.DataFrame(dict(enumerate(columns))).to_csv(
        out / f"{path.stem}_edges.tsv", sep="\t", index=False
    )
    incidence = (weights != 0) | np.eye(len(names), dtype=bool)[:, None]
    values = matrix_hcc(incidence.reshape(-1, len(names)).T.astype(np.float32)).reshape(3, -1)
    return pd.DataFrame(values, columns=names).reindex(columns=table.columns).to_numpy().ravel()


def plain_script(data):
    people = pd.read_csv(data / "participants.tsv", sep="\t")
    paths = [next((data / name).rglob("*_timeseries.tsv")) for name in people["participant_id"]]
    y, areas = (people["diagnosis"] == "autism").to_numpy(int), []
    with tempfile.TemporaryDirectory() as out:
        features = np.array([per_subject(path, Path(out)) for path in paths])
        for fold in people["fold"].unique():
            held = (people["fold"] == fold).to_numpy()
            X = np.where(np.isnan(features), np.nanmean(features[~held], axis=0), features)
            typical = np.median(pairwise_distances(Select().fit_transform(X[~held], y[~held])) ** 2)
            grid = {
                "svm__C": [0.25, 1, 4, 16, 64],
                "svm__gamma": np.array([0.25, 0.5, 1, 2, 4]) / typical,
            }
            # With its memory, the pipeline selects once for each inner split.
            steps = Pipeline([("ks", Select()), ("svm", SVC(class_weight="balanced"))], memory=out)
            search = GridSearchCV(steps, grid, scoring="roc_auc").fit(X[~held], y[~held])
            areas += [roc_auc_score(y[held], search.decision_function(X[held]))] * held.sum()
    return np.mean(areas)


def commands(data):
    group = "group", "--target=diagnosis", "--cv=by:fold", "--pipeline=enet+hcc+ks+svm-rbf"
    group += ("--explain=none",)
    with tempfile.TemporaryDirectory() as out:
        for level in (["participant"], group):
            command = [sys.executable, "-m", "bidsnet", data, out, *level, "--n-cpus=1"]
            subprocess.run(command, check=True, capture_output=True)
        return pd.read_csv(Path(out, "group/diagnosis/metrics.tsv"), sep="\t")["mean"][4]


def whole_job():
    with tempfile.TemporaryDirectory() as folder:
        data = unpacked(folder, 884)
        (ours, (found,)), (peer, (expected,)) = (
            timed(f, [data], 1) for f in (commands, plain_script)
        )
    assert abs(found - expected) < 0.03, (found, expected)
    yield row(
        "ABIDE: both levels, `enet+hcc+ks+svm-rbf`",
        ours,
        {"a script on glmnet and scikit-learn": peer},
    )


STAGES = {"script": whole_job}
