"""The tables of an evaluation."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bidsnet.evaluation.answers import predicted_in, scores_in
from bidsnet.evaluation.baselines import CHANCE, COVARIATES, LINEAR, PREDICTORS
from bidsnet.evaluation.metrics import metric_names, metric_values, pool, values_by_set
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.splits import FEWEST_FOR_R, natural_order
from bidsnet.results.added_value import AddedValue, ConditionalTest
from bidsnet.results.record import Record
from bidsnet.results.results import Results
from bidsnet.results.verdict import judge
from bidsnet.statistics.multiple import holm
from bidsnet.statistics.permutation import permutation_p
from bidsnet.statistics.scores import indicators, mean_of_defined, roc_points
from bidsnet.util.text import listing

Rows = Iterator[dict[str, Any]]
_COMPARISON = "pipeline_a pipeline_b metric difference ci_low ci_high p_uncorrected"


def as_text(value: object) -> str:
    """A parameter's value, for a table."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def tabulate(
    runs: Sequence[Runs],
    baselines: Sequence[Runs],
    nulls: Sequence[np.ndarray | None],
    *,
    record: Record,
    identities: pd.DataFrame,
    sites: Sequence[str] | None,
    conditional_test: ConditionalTest | None,
    alone: Sequence[Runs] = (),
) -> Results:
    """Make the tables, and a verdict that still lacks its words.

    `baselines` end with guessing. `identities` holds the columns that name each row. `alone` are
    the `runs` without their predictors, if they have any, and the verdict is then of those. `nulls`
    are those of `runs`, and then of `alone`.
    """
    baselines = [*alone, *baselines]
    *informed, guessing = [*runs, *baselines]
    null_of = dict(zip([*runs, *alone], nulls, strict=True))
    added = added_values(alone or runs, conditional_test)
    has_classes = bool(guessing.evaluation.samples.classes)
    metrics = _table(lambda run: _metrics(run, null_of.get(run)), [*informed, guessing])
    if record.held_fixed:
        metrics["within"] = ", ".join(record.held_fixed)
    return Results(
        verdict=judge(alone or runs, guessing, null_of, added),
        metrics=metrics,
        predictions=pd.concat([_predictions(run, identities) for run in runs], ignore_index=True),
        baselines=pd.concat(
            [_predictions(run, identities) for run in baselines], ignore_index=True
        ),
        comparisons=_comparisons(runs, alone, baselines, added),
        folds=_table(_folds, runs),
        tuning=_table(_tuning, runs, ["repeat", "fold", "parameter", "value"]),
        roc=_table(_roc, informed if has_classes else ()),
        confusion=_table(_confusion, runs if has_classes else ()),
        sites=_table(lambda run: _sites(run, np.array(sites)), informed if sites else ()),
        permutations=_table(lambda run: _null(run, null_of[run]), null_of),
        notes=_table(_notes, runs, ["note", "folds", "of"]),
    )


def _table(
    rows_of: Callable[[Runs], Rows], runs: Iterable[Runs], columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Each pipeline's rows, under its name. `columns` are those of an empty table."""
    rows = [{**run.named, **row} for run in runs for row in rows_of(run)]
    return pd.DataFrame(rows, columns=None if rows else ["pipeline", *columns])


def added_values(runs: Sequence[Runs], test: ConditionalTest | None) -> dict[Runs, AddedValue]:
    """What each pipeline adds to the covariates, with Holm's correction over the pipelines."""
    if test is None:
        return {}
    correlations, p_values = np.transpose([test.added_by(run) for run in runs])
    return dict(zip(runs, map(AddedValue, correlations, holm(p_values)), strict=True))


def answer_columns(answers: np.ndarray, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """The columns of a table of predictions. Of several classes, `score` is the predicted one's."""
    scores, predicted = scores_in(answers), predicted_in(answers)
    if not classes:
        return {"predicted": predicted, "score": scores[:, 0]}
    columns = {"predicted": np.array(classes)[predicted.astype(int)], "score": scores.max(axis=1)}
    if len(classes) > 2:
        columns |= {f"score_{name}": x for name, x in zip(classes, scores.T, strict=True)}
    return columns


def _metrics(run: Runs, null: np.ndarray | None) -> Rows:
    for column, (metric, estimate) in enumerate(run.estimates.items()):
        low, high = (np.nan, np.nan) if run.pipeline.name == CHANCE else estimate.interval()
        p = np.nan
        if null is not None:
            p = permutation_p(estimate.mean, null[:, column], higher_is_better=metric != "mae")
        spread = {"sd": estimate.sd, "ci_low": low, "ci_high": high}
        yield {"metric": metric, "mean": estimate.mean, **spread, "p": p}


def _predictions(run: Runs, identities: pd.DataFrame) -> pd.DataFrame:
    samples = run.evaluation.samples
    rows = np.concatenate([fold.test for _, fold, _ in run.fits])
    sizes = [len(fold.test) for _, fold, _ in run.fits]
    truth, scored = samples.labels[rows], pool(run.by_fit)
    adjusted = {}
    if samples.adjusted and samples.classes:
        adjusted = {"weight": scored.weights}
    elif samples.adjusted:
        adjusted = {
            "adjusted_truth": scored.truth,
            "adjusted_predicted": predicted_in(scored.answers[0]),
        }
    return identities.iloc[rows].assign(
        **run.named,
        repeat=np.repeat([repeat for repeat, _, _ in run.fits], sizes),
        fold=np.repeat([fold.name for _, fold, _ in run.fits], sizes),
        truth=np.array(samples.classes)[truth] if samples.classes else truth,
        **answer_columns(np.vstack([o.answers for *_, o in run.fits]), samples.classes),
        **adjusted,
    )


def _comparisons(
    runs: Sequence[Runs],
    alone: Sequence[Runs],
    baselines: Sequence[Runs],
    added: Mapping[Runs, AddedValue],
) -> pd.DataFrame:
    """Compare the pipelines with each other and with the baselines, each family corrected apart."""

    def against(name: str, compared: Sequence[Runs]) -> list[tuple[Runs, Runs]]:
        pairs = itertools.product(compared, (b for b in baselines if b.pipeline.name == name))
        return [(a, b) for a, b in pairs if b.pipeline.conditions in ({}, a.pipeline.conditions)]

    differing_in_one_respect = [
        (a, b)
        for a, b in itertools.combinations(runs, 2)
        if sum(a.named[key] != b.named[key] for key in a.named) == 1
    ]
    tables = []
    families = [differing_in_one_respect, list(zip(runs, alone, strict=False))]
    families += [
        against(PREDICTORS, runs),
        *(against(n, alone or runs) for n in (LINEAR, COVARIATES)),
    ]
    for family in filter(None, families):
        table = pd.DataFrame([_compare(first, second, added) for first, second in family])
        tables.append(table.assign(p=holm(table["p_uncorrected"].to_numpy(float))))
    return pd.concat(
        tables or [pd.DataFrame(columns=[*_COMPARISON.split(), "p"])], ignore_index=True
    )


def _compare(first: Runs, second: Runs, added: Mapping[Runs, AddedValue]) -> dict[str, Any]:
    """One row of the comparisons, still without its corrected p."""
    metric = first.evaluation.main_metric
    change = first.estimates[metric] - second.estimates[metric]
    names = first.pipeline.name, second.pipeline.name
    values = *names, metric, change.mean, *change.interval(), change.p_of_zero()
    row = dict(zip(_COMPARISON.split(), values, strict=True)) | {"p": np.nan}
    for run, side in ((first, "a"), (second, "b")):
        row |= {f"{key}_{side}": value for key, value in run.pipeline.conditions.items()}
    if second.pipeline.name == COVARIATES:
        row |= {"added_r": added[first].r, "added_p": added[first].p}
    return row


def _folds(run: Runs) -> Rows:
    for (repeat, fold, _), values in zip(run.fits, values_by_set(run.by_fit), strict=True):
        sizes = {"n_train": len(fold.train), "n_test": len(fold.test)}
        yield {"repeat": repeat, "fold": fold.name, **sizes} | _by_metric(run, values[0])


def _sites(run: Runs, sites: np.ndarray) -> Rows:
    """The metrics within each site, whose held-out predictions are pooled in each repeat."""
    fits = zip((repeat for repeat, _, _ in run.fits), run.by_fit, strict=True)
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
        yield {"site": site, "n": int(np.sum(sites == site))} | _by_metric(run, means)


def _by_metric(run: Runs, values: np.ndarray) -> dict[str, float]:
    return dict(zip(metric_names(run.evaluation.samples), values.tolist(), strict=True))


def _tuning(run: Runs) -> Rows:
    for repeat, fold, outcome in run.fits:
        for name, value in outcome.chosen.items():
            yield {"repeat": repeat, "fold": fold.name, "parameter": name, "value": as_text(value)}


def _roc(run: Runs) -> Rows:
    """The curves of the folds and classes, averaged as their AUCs are: scales may differ."""
    grid = np.linspace(0, 1, 201)
    curves, sizes = [], []
    for held in run.sets:
        members = indicators(held.truth, held.answers.shape[-1] - 1)
        scored = np.flatnonzero(members.any(axis=0) & ~members.all(axis=0))
        for answers, output in itertools.product(held.answers, scored):
            curve = roc_points(members[:, output], answers[:, output], held.weights)
            curves.append(np.interp(grid, *curve))
            sizes.append(held.size / len(scored))
    mean = np.average(curves, axis=0, weights=sizes) if curves else grid * np.nan
    for false, true in zip(grid, mean, strict=True):
        yield {"false_positive_rate": false, "true_positive_rate": true}


def _confusion(run: Runs) -> Rows:
    samples = run.evaluation.samples
    counts = np.zeros((len(samples.classes),) * 2)
    for _, fold, outcome in run.fits:
        cells = samples.labels[fold.test], predicted_in(outcome.answers).astype(int)
        np.add.at(counts, cells, 1)
    counts /= len({repeat for repeat, _, _ in run.fits})
    for (truth, predicted), count in np.ndenumerate(counts):
        names = {"truth": samples.classes[truth], "predicted": samples.classes[predicted]}
        yield names | {"count": count, "share": count / (counts[truth].sum() or np.nan)}


def _null(run: Runs, null: np.ndarray | None) -> Rows:
    if null is not None:
        for number, values in enumerate(null, 1):
            yield {"permutation": number} | _by_metric(run, values)


def _notes(run: Runs) -> Rows:
    samples, fits = run.evaluation.samples, run.fits
    counts = Counter(note for *_, outcome in fits for note in outcome.notes)
    alike = [fold.name for _, fold, _ in fits if not np.ptp(samples.labels[fold.test])]
    is_pooled, n_repeats = run.evaluation.scheme.kind == "loo", run.evaluation.folds[-1].repeat
    unit, metric = ("class", "AUC") if samples.classes else ("value", "r")
    if alike and not is_pooled:
        note = f"one {unit} was held out, which gives no {metric}"
        if n_repeats == 1 or not run.evaluation.scheme.is_random:  # else a name is of many folds
            note += f" (fold {listing(dict.fromkeys(alike), 50)})"
        counts[note] = len(alike)
    if not samples.classes and not is_pooled:
        note = (
            f"a fold of under {FEWEST_FOR_R} people gives no r; use --cv kfold, with "
            "--keep-together for families"
        )
        counts[note] = sum(len(fold.test) < FEWEST_FOR_R for _, fold, _ in fits)
    predicted = [predicted_in(outcome.answers) for *_, outcome in fits]
    unanimous = sum(len(values) >= 10 and not np.ptp(values) for values in predicted)
    if 2 * unanimous >= n_repeats:  # among hundreds of folds, a few are so by chance
        counts[f"every held-out person was given the same {unit}"] = unanimous
    for note, count in counts.items():
        if count:
            yield {"note": note, "folds": count, "of": len(fits)}
