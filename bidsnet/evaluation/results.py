"""The tables of an evaluation."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from bidsnet.errors import listing
from bidsnet.evaluation.added_value import added_value
from bidsnet.evaluation.baselines import COVARIATES
from bidsnet.evaluation.metrics import BOUNDS, metric_names, metric_values
from bidsnet.evaluation.permutations import permutation_p
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.splits import FEWEST_FOR_R, natural_order
from bidsnet.statistics.multiple import holm
from bidsnet.statistics.scores import indicators, mean_of_defined

Rows = Iterator[dict[str, Any]]
_ALWAYS_WRITTEN = ("comparisons", "tuning", "notes")
_COMPARISON = "pipeline_a pipeline_b metric difference ci_low ci_high p_uncorrected"


@dataclass(frozen=True, eq=False)
class Results:
    """Each DataFrame is the table of that name in the analysis's folder."""

    metrics: pd.DataFrame
    predictions: pd.DataFrame
    baselines: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    tuning: pd.DataFrame
    roc: pd.DataFrame
    confusion: pd.DataFrame
    sites: pd.DataFrame
    permutations: pd.DataFrame
    notes: pd.DataFrame
    checks: pd.DataFrame = field(default_factory=pd.DataFrame)
    unlabelled: pd.DataFrame = field(default_factory=pd.DataFrame)
    findings: Mapping[str, Any] = field(default_factory=dict)
    """The `Finding`s of explainers and sweeps, by name."""
    main_metric: str = "auc"
    chance: float = 0.5

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {k: v for k, v in vars(self).items() if isinstance(v, pd.DataFrame)}
        return {
            name: t
            for name, t in tables.items()
            if len(t) or (name in _ALWAYS_WRITTEN and t.shape[1])
        }


def as_text(value: object) -> str:
    """A parameter's value, for a table."""
    return value if isinstance(value, str) else json.dumps(value)


def summarise(
    runs: Sequence[Runs],
    baselines: Sequence[Runs],
    nulls: Sequence[np.ndarray | None],
    identities: pd.DataFrame,
    sites: Sequence[str] | None,
) -> Results:
    """`nulls` are those of `runs`, and `identities` holds the columns that name each row."""
    evaluation, everything = runs[0].evaluation, [*runs, *baselines]
    null_of = dict(zip(runs, nulls, strict=True))
    informed = [*runs, *(own for own in baselines if own.pipeline.name == COVARIATES)]

    def table(rows_of: Any, among: Iterable[Runs], columns: str = "") -> pd.DataFrame:
        rows = [{**own.named, **row} for own in among for row in rows_of(own)]
        return pd.DataFrame(rows, columns=None if rows else ["pipeline", *columns.split()])

    def predictions(among: Sequence[Runs]) -> pd.DataFrame:
        return pd.concat([_predictions(own, identities) for own in among], ignore_index=True)

    return Results(
        metrics=table(lambda own: _metrics(own, null_of.get(own)), everything),
        predictions=predictions(runs),
        baselines=predictions(baselines),
        comparisons=_comparisons(runs, informed[len(runs) :], evaluation.main_metric),
        folds=table(_folds, runs),
        tuning=table(_tuning, runs, "repeat fold parameter value"),
        roc=table(_roc, informed if evaluation.samples.classes else ()),
        confusion=table(_confusion, runs if evaluation.samples.classes else ()),
        sites=table(lambda own: _sites(own, np.array(sites)), informed if sites else ()),
        permutations=table(lambda own: _null(own, null_of[own]), runs),
        notes=table(_notes, runs, "note folds of"),
        main_metric=evaluation.main_metric,
        chance=evaluation.chance,
    )


def answer_columns(answers: np.ndarray, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """Of more than two classes, `score` is that of the predicted one."""
    scores, predicted = answers[:, :-1], answers[:, -1]
    if not classes:
        return {"predicted": predicted, "score": scores[:, 0]}
    columns = {"predicted": np.array(classes)[predicted.astype(int)], "score": scores.max(axis=1)}
    each = zip(classes, scores.T, strict=True) if len(classes) > 2 else ()
    return columns | {f"score_{name}": values for name, values in each}


def _metrics(own: Runs, null: np.ndarray | None) -> Rows:
    for column, (metric, estimate) in enumerate(own.estimates.items()):
        low, high = np.clip(estimate.interval(), *BOUNDS[metric])
        p = (
            np.nan
            if null is None
            else permutation_p(estimate.mean, null[:, column], metric != "mae")
        )
        yield dict(metric=metric, mean=estimate.mean, sd=estimate.sd, ci_low=low, ci_high=high, p=p)  # noqa: C408


def _predictions(own: Runs, identities: pd.DataFrame) -> pd.DataFrame:
    samples = own.evaluation.samples
    rows = np.concatenate([fold.test for _, fold, _ in own.fits])
    sizes = [len(fold.test) for _, fold, _ in own.fits]
    truth = samples.labels[rows]
    return identities.iloc[rows].assign(
        **own.named,
        repeat=np.repeat([repeat for repeat, _, _ in own.fits], sizes),
        fold=np.repeat([fold.name for _, fold, _ in own.fits], sizes),
        truth=np.array(samples.classes)[truth] if samples.classes else truth,
        **answer_columns(np.vstack([o.answers for *_, o in own.fits]), samples.classes),
    )


def _comparisons(runs: Sequence[Runs], covariates: Sequence[Runs], metric: str) -> pd.DataFrame:
    """Pairs that differ in one respect; then each against the covariates, corrected apart."""
    pairs = [
        (a, b)
        for a, b in itertools.combinations(runs, 2)
        if sum(a.named[key] != b.named[key] for key in a.named) == 1
    ]
    tables = []
    for family in filter(None, (pairs, list(itertools.product(runs, covariates)))):
        rows = []
        for pair in family:
            change = pair[0].estimates[metric] - pair[1].estimates[metric]
            names = [own.pipeline.name for own in pair]
            values = *names, metric, change.mean, *change.interval(), change.p_of_zero()
            rows.append(dict(zip(_COMPARISON.split(), values, strict=True)) | {"p": np.nan})
            for own, side in zip(pair, "ab", strict=True):
                rows[-1] |= {f"{key}_{side}": v for key, v in own.pipeline.conditions.items()}
        tables.append(pd.DataFrame(rows))
        tables[-1]["p"] = holm(tables[-1]["p_uncorrected"].to_numpy(float))
        if family[0][1] in covariates:
            added, p = np.transpose([added_value(*pair) for pair in family])
            tables[-1] = tables[-1].assign(added_r=added, added_p=holm(p))
    return pd.concat(
        tables or [pd.DataFrame(columns=[*_COMPARISON.split(), "p"])], ignore_index=True
    )


def _folds(own: Runs) -> Rows:
    samples = own.evaluation.samples
    variance = samples.labels[np.concatenate([held.rows for held in own.sets])].var()
    for repeat, fold, outcome in own.fits:
        values = metric_values(samples.labels[fold.test], np.array(outcome.answers), variance)
        sizes = {"n_train": len(fold.train), "n_test": len(fold.test)}
        yield {"repeat": repeat, "fold": fold.name, **sizes} | _by_metric(own, values)


def _sites(own: Runs, sites: np.ndarray) -> Rows:
    """Each repeat's held-out predictions are pooled within a site."""
    by_repeat = [list(fits) for _, fits in itertools.groupby(own.fits, lambda fit: fit[0])]
    rows = [np.concatenate([fold.test for _, fold, _ in fits]) for fits in by_repeat]
    answers = [np.vstack([outcome.answers for *_, outcome in fits]) for fits in by_repeat]
    labels = own.evaluation.samples.labels
    for site in sorted(set(sites[np.concatenate(rows)].tolist()), key=natural_order):
        masks = [sites[held] == site for held in rows]
        values = [
            metric_values(labels[held[mask]], found[mask])
            for held, found, mask in zip(rows, answers, masks, strict=True)
            if mask.any()
        ]
        means = mean_of_defined(np.where(np.isfinite(values), values, np.nan))
        yield {"site": site, "n": int(np.sum(sites == site))} | _by_metric(own, means)


def _by_metric(own: Runs, values: np.ndarray) -> dict[str, float]:
    return dict(zip(metric_names(own.evaluation.samples), values.tolist(), strict=True))


def _tuning(own: Runs) -> Rows:
    for repeat, fold, outcome in own.fits:
        for name, value in outcome.chosen.items():
            yield {"repeat": repeat, "fold": fold.name, "parameter": name, "value": as_text(value)}


def _roc(own: Runs) -> Rows:
    """The curves of the folds and classes, averaged as their AUCs are: scales may differ."""
    grid = np.linspace(0, 1, 201)
    curves, sizes = [], []
    for held in own.sets:
        members = indicators(own.evaluation.samples.labels[held.rows], held.answers.shape[-1] - 1)
        scored = np.flatnonzero(members.any(axis=0) & ~members.all(axis=0))
        for answers, output in itertools.product(held.answers, scored):
            curves.append(np.interp(grid, *roc_curve(members[:, output], answers[:, output])[:2]))
            sizes.append(len(held.rows) / len(scored))
    mean = np.average(curves, axis=0, weights=sizes) if curves else grid * np.nan
    for false, true in zip(grid, mean, strict=True):
        yield {"false_positive_rate": false, "true_positive_rate": true}


def _confusion(own: Runs) -> Rows:
    samples = own.evaluation.samples
    counts = np.zeros((len(samples.classes),) * 2)
    for _, fold, outcome in own.fits:
        np.add.at(
            counts, (samples.labels[fold.test], np.array(outcome.answers)[:, -1].astype(int)), 1
        )
    counts /= len({repeat for repeat, _, _ in own.fits})
    for (truth, predicted), count in np.ndenumerate(counts):
        names = {"truth": samples.classes[truth], "predicted": samples.classes[predicted]}
        yield names | {"count": count, "share": count / (counts[truth].sum() or np.nan)}


def _null(own: Runs, null: np.ndarray | None) -> Rows:
    for number, values in enumerate(() if null is None else null, 1):
        yield {"permutation": number} | _by_metric(own, values)


def _notes(own: Runs) -> Rows:
    samples, fits = own.evaluation.samples, own.fits
    counts = Counter(note for *_, outcome in fits for note in outcome.notes)
    alike = [fold.name for _, fold, _ in fits if not np.ptp(samples.labels[fold.test])]
    if alike and own.evaluation.scheme.kind != "loo":
        what = (
            "class was held out, which gives no AUC"
            if samples.classes
            else "value was held out, which gives no r"
        )
        counts[f"one {what} (fold {listing(dict.fromkeys(alike), 50)})"] = len(alike)
    if not samples.classes and own.evaluation.scheme.kind != "loo":
        counts[
            f"a fold of under {FEWEST_FOR_R} people gives no r; use --cv kfold, with "
            "--keep-together for families"
        ] = sum(len(fold.test) < FEWEST_FOR_R for _, fold, _ in fits)
    predicted = [np.array(outcome.answers)[:, -1] for *_, outcome in fits]
    if unanimous := sum(len(values) >= 10 and not np.ptp(values) for values in predicted):
        counts[
            f"every held-out person was given the same {'class' if samples.classes else 'value'}"
        ] = unanimous
    return (
        {"note": note, "folds": count, "of": len(fits)} for note, count in counts.items() if count
    )
