"""Simulated cohorts in which the truth is known, and what bidsnet says of them.

The folds, metrics, intervals, tests and verdict are bidsnet's own. Only the model is a stand-in:
ridge at one penalty on the logarithm of each correlation matrix, which is `auto` without its
tuning. That makes some hundred thousand evaluations affordable.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from helpers import series_path, write_table
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bidsnet.errors import DataError
from bidsnet.evaluation.adjusted_target import AdjustedTarget
from bidsnet.evaluation.baselines import run_guessing
from bidsnet.evaluation.evaluator import Evaluation
from bidsnet.evaluation.halves import folds_in_halves
from bidsnet.evaluation.metrics import held_out_sets, mean_metrics
from bidsnet.evaluation.permutations import DEFAULT_BELOW_PEOPLE, exchange_labels, training_labels
from bidsnet.evaluation.probes import Outcome
from bidsnet.evaluation.runs import Runs
from bidsnet.evaluation.splits import Samples, Scheme, default_repeats
from bidsnet.pipelines.grammar import parse_pipeline
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.results.added_value import ConditionalTest
from bidsnet.results.tables import added_values
from bidsnet.results.verdict import judge
from bidsnet.statistics.copies import find_copies, sketch

SCHEMES = "kfold", "loo", "holdout:0.2", "by:site", "split:half"
REGIONS, VOLUMES, PERMUTATIONS = 10, 60, 199
# How each hidden cause changes the connections. They are the same in every cohort.
DIRECTIONS = np.random.default_rng(0).normal(size=(2, REGIONS, REGIONS)) / np.sqrt(REGIONS)


@dataclass
class Cohort:
    """`cause` shapes both the scans and the target, and `shared` is what relatives have alike."""

    generator: np.random.Generator
    size: int
    table: pd.DataFrame
    cause: np.ndarray | float = 0.0
    shapes_scans: bool = True
    family: np.ndarray | None = None
    has_copies: bool = False
    adjusted_for: list[str] = field(default_factory=list)
    patients: float = 0.5

    def normal(self):
        return self.generator.normal(size=self.size)


def no_signal(cohort):
    pass


def few_patients(cohort):
    cohort.patients = 0.05 if cohort.size > 100 else 0.2


def log_motion(cohort):
    cohort.cause = cohort.normal()
    cohort.table["mean_fd"] = np.exp(0.7 * cohort.cause - 2)


def age_in_a_u(cohort):
    cohort.cause = _standard((cohort.table["age"].to_numpy() - 40) ** 2)


def step_in_age(cohort):
    cohort.cause = _standard(cohort.table["age"].to_numpy() > 33)


def age_by_sex(cohort):
    sign = np.where(cohort.table["sex"] == "F", 1, -1)
    cohort.cause = _standard((cohort.table["age"].to_numpy() - 40) * sign)


def motion_with_gaps(cohort):
    log_motion(cohort)
    cohort.table.loc[cohort.generator.random(cohort.size) < 0.25, "mean_fd"] = np.nan


def shorter_scans(cohort):
    cohort.cause, cohort.shapes_scans = cohort.normal(), False
    cohort.table["volumes_kept"] = np.clip(38 - 12 * cohort.cause, 16, VOLUMES).round()


def missing_regions(cohort):
    cohort.cause, cohort.shapes_scans = cohort.normal(), False
    cohort.table["missing_regions"] = 2.0 * (cohort.cause > 0.3)


def twins(cohort):
    cohort.family = np.arange(cohort.size) // 2


def copies(cohort):
    cohort.has_copies = True


def many_sites(cohort):
    """Ten or twenty sites, which differ in their scans and in their target."""
    sites = np.arange(cohort.size) * min(cohort.size // 4, 20) // cohort.size
    cohort.table["site"] = sites.astype(str)
    cohort.cause = 0.7 * _standard(np.sin(np.arange(sites.max() + 1.0)))[sites]


def leaked_confound(cohort):
    """The worst case: the features still hold all of the confound."""
    cohort.cause = cohort.normal()
    cohort.table["confound"], cohort.adjusted_for = cohort.cause, ["confound"]


def leaked_site(cohort):
    cohort.cause = _standard(cohort.table["site"].to_numpy() == "0") * 0.7
    cohort.adjusted_for = ["site"]


def _standard(values):
    return (values - values.mean()) / values.std()


@dataclass
class Study:
    """One cohort of a scenario. `effect` is how strongly the target itself shapes the scans."""

    scenario: object
    size: int
    n_classes: int
    """0 for a score."""
    effect: float
    seed: int

    def __post_init__(self):
        generator, size = np.random.default_rng([self.seed, self.size]), self.size
        table = pd.DataFrame(
            {
                "age": generator.uniform(20, 60, size),
                "sex": generator.choice(["F", "M"], size),
                "site": (np.arange(size) * (2 if size < 100 else 4) // size).astype(str),
            }
        )
        self.cohort = cohort = Cohort(generator, size, table)
        self.scenario(cohort)
        # A twin, or a copy, has the target of the row before.
        self.source = np.arange(size) if cohort.family is None else 2 * cohort.family
        if cohort.has_copies:
            self.source = np.where(np.arange(size) % 4 == 1, self.source - 1, self.source)
        own = cohort.normal()[self.source]
        self.labels = cohort.cause + own
        if self.n_classes:
            cuts = [1 - cohort.patients] if self.n_classes == 2 else [1 / 3, 2 / 3]
            self.labels = np.searchsorted(np.quantile(self.labels, cuts), self.labels)
        self.series = self._series(_standard(self.labels) if self.n_classes else own)

    def _series(self, trait):
        cohort, generator = self.cohort, self.cohort.generator
        nuisance = 0.15 * cohort.cause * cohort.shapes_scans * np.ones(self.size)
        mixes = np.eye(REGIONS) + np.tensordot(np.c_[nuisance, self.effect * trait], DIRECTIONS, 1)
        if cohort.family is not None:
            mixes += 0.1 * generator.normal(size=mixes.shape)[self.source]
        series = generator.normal(size=(self.size, VOLUMES, REGIONS)) @ mixes
        lengths = cohort.table.get("volumes_kept", np.full(self.size, VOLUMES))
        runs = [run[: int(length)] for run, length in zip(series, lengths, strict=True)]
        if cohort.has_copies:
            pairs = enumerate(self.source)
            runs = [runs[i] if i == j else (40 * runs[j][4:]).round() for i, j in pairs]
        return runs

    @cached_property
    def correlations(self):
        centred = [run - run.mean(axis=0) for run in self.series]
        products = np.array([run.T @ run for run in centred])
        spreads = np.sqrt(np.diagonal(products, axis1=1, axis2=2))
        return products / spreads[:, None] / spreads[:, :, None]

    @cached_property
    def features(self):
        matrices = self.correlations.copy()
        if "missing_regions" in self.cohort.table:
            lacks = self.cohort.table["missing_regions"].to_numpy() > 0
            matrices[lacks, :2], matrices[lacks, :, :2] = 0, 0
            matrices[:, range(REGIONS), range(REGIONS)] = 1
        values, vectors = np.linalg.eigh(0.8 * matrices + 0.2 * np.eye(REGIONS))
        logarithms = vectors * np.log(values)[:, None] @ vectors.swapaxes(1, 2)
        return logarithms[:, *np.triu_indices(REGIONS)]

    @cached_property
    def groups(self):
        if not self.cohort.has_copies:
            return self.source
        scored = [(run - run.mean(axis=0)) / run.std(axis=0) for run in self.series]
        pairs = find_copies(list(map(sketch, self.correlations, scored)), range(self.size))
        links = coo_array((np.ones(len(pairs)), np.transpose(pairs)), (self.size, self.size))
        return connected_components(links)[1]

    def samples(self, scheme):
        table, columns = self.cohort.table, self.cohort.adjusted_for
        halves = np.where(np.arange(self.size) // 4 % 2, "train", "test")
        return Samples(
            self.labels,
            self.groups,
            tuple("abc"[: self.n_classes]),
            {"by": table["site"].to_numpy(str), "split": halves}.get(scheme.kind),
            people=self.groups if self.cohort.has_copies else None,
            adjusted=AdjustedTarget(table[columns]) if columns else None,
        )

    def runs(self, cv, repeats=1):
        """With `repeats=None`, random schemes get bidsnet's default number."""
        scheme = Scheme.parse(cv)
        samples = self.samples(scheme)
        repeats = repeats or default_repeats(scheme, samples)
        folds = folds_in_halves(scheme, samples, repeats, self.seed)
        evaluation = Evaluation(samples, scheme, folds, self.seed, "roc_auc", self.cohort.table)
        answers = self._answers(evaluation, self.labels[None])
        fits = [(f.repeat, f, Outcome(a[0], {}, [])) for f, a in zip(folds, answers, strict=True)]
        model = parse_pipeline("auto").model
        pipeline = Pipeline("auto", "", (), (), model, confounds=tuple(self.cohort.adjusted_for))
        return Runs(evaluation, pipeline, fits)

    def verdict(self, runs):
        """With permutations where bidsnet runs them by default: in the first repeat."""
        evaluation, null = runs.evaluation, None
        if self.size < DEFAULT_BELOW_PEOPLE:
            labels = self._shuffled
            first = replace(evaluation, folds=[f for f in evaluation.folds if f.repeat == 1])
            answers = self._answers(first, labels)
            fits = [(f.repeat, f, a) for f, a in zip(first.folds, answers, strict=True)]
            null = mean_metrics(held_out_sets(evaluation.samples, evaluation.scheme, fits, labels))
        added = added_values([runs], ConditionalTest(evaluation.samples, self.cohort.table))
        return judge([runs], run_guessing(evaluation), {runs: null}, added)

    def is_claimed(self, verdict):
        """Where a covariate shapes both scans and target, beating chance is no false claim."""
        is_confounded = np.any(self.cohort.cause) and not self.cohort.adjusted_for
        return verdict.adds_to_covariates if is_confounded else verdict.beats_chance

    def write(self, root):
        """As a dataset, in which bidsnet has to find families, copies and short scans itself."""
        table, people = self.cohort.table, [f"{number:04d}" for number in range(self.size)]
        lacking = table.get("missing_regions", np.zeros(self.size))
        for person, run, count in zip(people, self.series, lacking, strict=True):
            series = pd.DataFrame(run.round(3)).add_prefix("R")
            series.iloc[:, : int(count)] = np.nan
            write_table(series_path(root, person), series)
        table = table.drop(columns=["volumes_kept", "missing_regions"], errors="ignore")
        table = table.assign(participant_id=[f"sub-{p}" for p in people], y=self.labels)
        if self.cohort.family is not None:
            table["family_id"] = self.cohort.family
        write_table(root / "participants.tsv", table)
        return root

    @cached_property
    def _shuffled(self):
        people, sites = np.arange(self.size), self.cohort.table["site"].tolist()
        seeds = range(self.seed * PERMUTATIONS, (self.seed + 1) * PERMUTATIONS)
        return exchange_labels(self.labels, people, self.groups.tolist(), sites, seeds)

    def _answers(self, evaluation, labellings):
        """For each fold: labellings × held-out rows × (outputs + 1)."""
        X = self.features - self.features.mean(axis=0)
        gram, found = X.T @ X, []
        penalty = np.trace(gram) / len(X) * np.eye(len(gram))
        for fold in evaluation.folds:
            rest, rows = np.delete(X, fold.train, axis=0), len(fold.train)
            mean = -rest.sum(axis=0) / rows
            system = gram - rest.T @ rest - rows * np.outer(mean, mean) + penalty
            solved = cho_solve(cho_factor(system, check_finite=False), (X[fold.test] - mean).T)
            smoother = (X @ solved)[fold.train]
            labels = training_labels(evaluation, labellings, replace(fold, omitted=()))
            targets = labels[:, None]
            if self.n_classes:
                targets = targets == (np.arange(3)[:, None] if self.n_classes == 3 else 1)
            levels = targets.mean(axis=-1, keepdims=True)
            scores = ((targets - levels) @ smoother).swapaxes(1, 2)
            if self.n_classes == 3:
                predicted = scores.argmax(axis=-1)[..., None]
            else:
                predicted = scores > 0 if self.n_classes else scores + levels
            found.append(np.concatenate([scores, predicted], axis=-1))
        return found


def error_rates(scenario, size, n_classes, effect, schemes=SCHEMES, cohorts=200, repeats=1):
    """For each scheme: the share of cohorts with a claim, and each metric's mean and coverage.

    An interval covers if it holds the metric's mean over all the cohorts.
    """
    claims, rows = {cv: [] for cv in schemes}, []
    for seed in range(cohorts):
        study = Study(scenario, size, n_classes, effect, seed)
        for cv in schemes:
            try:
                runs = study.runs(cv, repeats)
            except DataError:  # a class is too small to train on, so bidsnet claims nothing
                continue
            verdict = study.verdict(runs)
            claims[cv].append(study.is_claimed(verdict))
            rows += [(cv, name, e.mean, *e.interval()) for name, e in runs.estimates.items()]
    table = pd.DataFrame(rows, columns=["cv", "metric", "mean", "low", "high"]).dropna()
    truth = table.groupby(["cv", "metric"])["mean"].transform("mean")
    table["covers"] = (table["low"] <= truth) & (truth <= table["high"])
    by_metric = table.groupby(["cv", "metric"])[["mean", "covers"]].mean()
    return {cv: (np.mean(claims[cv]), by_metric.loc[cv]) for cv in schemes}
