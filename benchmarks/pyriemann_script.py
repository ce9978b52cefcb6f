"""The quickest script that a skilled user would write for `auto`'s job. It prints its AUC.

Usage: python pyriemann_script.py DATASET REPEATS, where REPEATS may be "loo".
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pyriemann.tangentspace import TangentSpace
from sklearn import model_selection
from sklearn.covariance import shrunk_covariance
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

data, repeats = Path(sys.argv[1]), sys.argv[2]
table = pd.read_csv(data / "participants.tsv", sep="\t")
paths = [next((data / name / "func").glob("*_timeseries.tsv")) for name in table["participant_id"]]
with np.errstate(invalid="ignore"):
    matrices = np.array([np.corrcoef(pd.read_csv(path, sep="\t").to_numpy().T) for path in paths])
X, y = shrunk_covariance(np.nan_to_num(matrices), 0.2), table["diagnosis"] != "control"
tangent = TangentSpace(metric={"mean": "euclid", "map": "riemann"})
model = make_pipeline(tangent, RidgeClassifierCV(np.logspace(-1, 4, 11)))

if repeats == "loo":
    splitter = model_selection.LeaveOneOut()
    scores = model_selection.cross_val_predict(model, X, y, cv=splitter, method="decision_function")
    print(roc_auc_score(y, scores))
else:
    splitter = model_selection.RepeatedStratifiedKFold(
        n_splits=10, n_repeats=int(repeats), random_state=0
    )
    print(model_selection.cross_val_score(model, X, y, cv=splitter, scoring="roc_auc").mean())
