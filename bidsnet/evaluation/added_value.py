"""Whether a pipeline's held-out scores say anything of the target that the covariates' do not."""

import numpy as np
from scipy import stats

from bidsnet.evaluation.metrics import Estimate, HeldOut
from bidsnet.evaluation.runs import Runs
from bidsnet.statistics.scores import indicators, is_continuous, mean_of_defined

_FEWEST_ROWS = 5


def added_value(runs: Runs, covariates: Runs) -> tuple[float, float]:
    """The partial correlation of score and target given the covariates' score, and its p-value.

    It is found in each test set, and tested as the metrics are. One set, or sets too small for a
    correlation, are pooled and tested by Fisher's z, at twice the variance if models differ.
    """
    samples, pairs = runs.evaluation.samples, list(zip(runs.sets, covariates.sets, strict=True))
    tables = [_table(samples.labels, *pair) for pair in pairs]
    sizes = np.array([len(own.rows) for own, _ in pairs])
    if len(pairs) > 1 and np.median(sizes) >= _FEWEST_ROWS:
        values = np.array(list(map(_partial, tables)))
        ratio = sizes.sum() / sum(own.n_train for own, _ in pairs)
        estimate = Estimate(values, sizes, ratio, None, values)
        return estimate.mean, estimate.p_of_zero()
    r = _partial(np.concatenate(tables, axis=1))
    groups = len(np.unique(samples.groups[np.concatenate([own.rows for own, _ in pairs])]))
    variance = (1 + (len(pairs) > 1 or runs.evaluation.scheme.kind == "loo")) / max(
        groups - 4, 1e-9
    )
    return r, float(2 * stats.norm.sf(np.arctanh(min(abs(r), 1 - 1e-12)) / np.sqrt(variance)))


def _table(labels: np.ndarray, own: HeldOut, baseline: HeldOut) -> np.ndarray:
    """(Truth, score, the covariates' score) × rows × outputs."""
    truth, scores = (
        labels[own.rows],
        [held.answers[..., :-1].mean(axis=0) for held in (own, baseline)],
    )
    columns = truth[:, None] if is_continuous(truth) else indicators(truth, scores[0].shape[1])
    return np.array([columns, *scores], float)


def _partial(table: np.ndarray) -> float:
    if table.shape[1] < _FEWEST_ROWS:
        return np.nan
    *both, given = table - table.mean(axis=1, keepdims=True)
    unit = given / np.maximum(np.linalg.norm(given, axis=0), 1e-300)
    truth, score = (values - unit * np.sum(unit * values, axis=0) for values in both)
    lengths = np.linalg.norm(truth, axis=0) * np.linalg.norm(score, axis=0)
    return float(
        mean_of_defined(np.sum(truth * score, axis=0) / np.where(lengths > 0, lengths, np.nan))
    )
