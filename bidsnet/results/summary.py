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

from bidsnet.evaluation.baselines import CHANCE, COVARIATES, LINEAR
from bidsnet.evaluation.metrics import metric_names, metric_values, pool, values_by_set
from bidsnet.evaluation.permutations import permutation_p
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.splits import FEWEST_FOR_R, natural_order
from bidsnet.results.added_value import AddedValue, ConditionalTest
from bidsnet.results.record import Record
from bidsnet.results.verdict import Verdict, judge
from bidsnet.statistics.multiple import holm
from bidsnet.statistics.scores import indicators, mean_of_defined
from bidsnet.util.text import listing

Rows = Iterator[dict[str, Any]]
_ALWAYS_WRITTEN = ("comparisons", "tuning", "notes")
_COMPARISON = "pipeline_a pipeline_b metric difference ci_low ci_high p_uncorrected"


@dataclass(frozen=True, eq=False)
class Results:
    """Each DataFrame is the table of that name in the analysis's folder.

    `verdict` has the fields of `verdict.json`.
    """

    verdict: Verdict
    record: Record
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
    given_covariates: ConditionalTest | None = None,
) -> Results:
    """The tables and the verdict.

    `baselines` end with guessing. `nulls` are those of `runs`, and `identities` holds the columns
    that name each row.
    """
    evaluation, everything = runs[0].evaluation, [*runs, *baselines]
    null_of = dict(zip(runs, nulls, strict=True))
    informed = everything[:-1]
    added, record = added_values(runs, given_covariates), Record.of(runs, given_covariates)
    scope = {"within": ", ".join(record.held_fixed)} if record.held_fixed else {}

    def table(rows_of: Any, among: Iterable[Runs], columns: str = "") -> pd.DataFrame:
        rows = [{**own.named, **row} for own in among for row in rows_of(own)]
        return pd.DataFrame(rows, columns=None if rows else ["pipeline", *columns.split()])

    def predictions(among: Sequence[Runs]) -> pd.DataFrame:
        return pd.concat([_predictions(own, identities) for own in among], ignore_index=True)

    return Results(
        verdict=judge(runs, baselines[-1], null_of, added),
        record=record,
        metrics=table(lambda own: _metrics(own, null_of.get(own)), everything).assign(**scope),
        predictions=predictions(runs),
        baselines=predictions(baselines),
        comparisons=_comparisons(runs, baselines, added),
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


def added_values(runs: Sequence[Runs], test: ConditionalTest | None) -> dict[Runs, AddedValue]:
    """What each pipeline adds to the covariates, with Holm's correction over the pipelines."""
    if test is None:
        return {}
    correlations, p_values = np.transpose([test.added_by(run) for run in runs])
    return dict(zip(runs, map(AddedValue, correlations, holm(p_values)), strict=True))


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
        low, high = (np.nan, np.nan) if own.pipeline.name == CHANCE else estimate.interval()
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
    truth, scored = samples.labels[rows], pool(own.by_fit)
    adjusted = {}
    if samples.adjusted and samples.classes:
        adjusted = {"weight": scored.weights}
    elif samples.adjusted:
        adjusted = {"adjusted_truth": scored.truth, "adjusted_predicted": scored.answers[0, :, -1]}
    return identities.iloc[rows].assign(
        **own.named,
        repeat=np.repeat([repeat for repeat, _, _ in own.fits], sizes),
        fold=np.repeat([fold.name for _, fold, _ in own.fits], sizes),
        truth=np.array(samples.classes)[truth] if samples.classes else truth,
        **answer_columns(np.vstack([o.answers for *_, o in own.fits]), samples.classes),
        **adjusted,
    )


def _comparisons(
    runs: Sequence[Runs], baselines: Sequence[Runs], added: Mapping[Runs, AddedValue]
) -> pd.DataFrame:
    """Three families, corrected apart: among the pipelines, and against two of the baselines."""
    metric = runs[0].evaluation.main_metric

    def against(name: str) -> list[tuple[Runs, Runs]]:
        pairs = itertools.product(runs, (b for b in baselines if b.pipeline.name == name))
        return [(a, b) for a, b in pairs if b.pipeline.conditions in ({}, a.pipeline.conditions)]

    differing_in_one_respect = [
        (a, b)
        for a, b in itertools.combinations(runs, 2)
        if sum(a.named[key] != b.named[key] for key in a.named) == 1
    ]
    tables = []
    for family in filter(None, (differing_in_one_respect, against(LINEAR), against(COVARIATES))):
        rows = []
        for pair in family:
            change = pair[0].estimates[metric] - pair[1].estimates[metric]
            names = [own.pipeline.name for own in pair]
            values = *names, metric, change.mean, *change.interval(), change.p_of_zero()
            rows.append(dict(zip(_COMPARISON.split(), values, strict=True)) | {"p": np.nan})
            for own, side in zip(pair, "ab", strict=True):
                rows[-1] |= {f"{key}_{side}": v for key, v in own.pipeline.conditions.items()}
            if names[1] == COVARIATES:
                rows[-1] |= {"added_r": added[pair[0]].r, "added_p": added[pair[0]].p}
        tables.append(pd.DataFrame(rows))
        tables[-1]["p"] = holm(tables[-1]["p_uncorrected"].to_numpy(float))
    return pd.concat(
        tables or [pd.DataFrame(columns=[*_COMPARISON.split(), "p"])], ignore_index=True
    )


def _folds(own: Runs) -> Rows:
    for (repeat, fold, _), values in zip(own.fits, values_by_set(own.by_fit), strict=True):
        sizes = {"n_train": len(fold.train), "n_test": len(fold.test)}
        yield {"repeat": repeat, "fold": fold.name, **sizes} | _by_metric(own, values[0])


def _sites(own: Runs, sites: np.ndarray) -> Rows:
    """Each repeat's held-out predictions are pooled within a site."""
    fits = zip((repeat for repeat, _, _ in own.fits), own.by_fit, strict=True)
    repeats = [
        pool([held for _, held in of_repeat])
        for _, of_repeat in itertools.groupby(fits, lambda fit: fit[0])
    ]
    for site in sorted(set(sites[pool(repeats).rows].tolist()), key=natural_order):
        masks = [sites[held.rows] == site for held in repeats]
        values = [
            metric_values(held.truth[mask], held.answers[0, mask], held.weights[mask])
            for held, mask in zip(repeats, masks, strict=True)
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
        members = indicators(held.truth, held.answers.shape[-1] - 1)
        scored = np.flatnonzero(members.any(axis=0) & ~members.all(axis=0))
        for answers, output in itertools.product(held.answers, scored):
            curve = roc_curve(members[:, output], answers[:, output], sample_weight=held.weights)
            curves.append(np.interp(grid, *curve[:2]))
            sizes.append(held.size / len(scored))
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
