"""The permutation test: labels are exchanged within site, and the folds stay as they were drawn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bidsnet.contracts.capabilities import Relabelling
from bidsnet.evaluation.answers import from_decisions, standardise_scores
from bidsnet.evaluation.evaluator import Evaluation, Evaluator, Request, Ticket
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.evaluation.metrics import held_out_sets, mean_metrics
from bidsnet.evaluation.probes import Probe
from bidsnet.evaluation.splits import Fold, TooFewError, surplus
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.statistics.scores import is_continuous
from bidsnet.util.keys import derive_seed, digest

DEFAULT_COUNT, DEFAULT_BELOW_PEOPLE = 1000, 100
_QUICK_AT_ONCE, _SLOW_AT_ONCE = 1000, 50


def is_quick(pipeline: Pipeline) -> bool:
    """Whether a pipeline's model can be trained on every permutation at once."""
    is_label_free = not pipeline.tuned and not pipeline.uses_labels_before_model
    return is_label_free and pipeline.model.implements(Relabelling)


def exchange_labels(
    labels: np.ndarray,
    people: Sequence[str],
    groups: Sequence[str],
    sites: Sequence[str],
    seeds: Sequence[int],
) -> np.ndarray:
    """For each seed, the labels moved between like groups and shuffled within each.

    A group is a family or a lone person. Groups are alike if they have as many members, at the
    same sites. A member is a person or, if anyone's label differs between sessions, a session.
    """
    by_person = len(set(zip(people, labels.tolist(), strict=True))) == len(set(people))
    names = np.array(people) if by_person else np.arange(len(labels))
    _, first_rows, member_of = np.unique(names, return_index=True, return_inverse=True)
    members = defaultdict(list)
    for member, row in enumerate(first_rows):
        members[groups[row]].append((sites[row], member))
    alike = defaultdict(list)
    for group in map(sorted, members.values()):
        alike[tuple(site for site, _ in group)].append([member for _, member in group])
    blocks = [
        (np.array(rows), np.unique(key, return_inverse=True)[1]) for key, rows in alike.items()
    ]
    sources = np.empty((len(seeds), len(first_rows)), int)
    for source, generator in zip(sources, map(np.random.default_rng, seeds), strict=True):
        for block, site_of in blocks:
            within = np.argsort(site_of + generator.random(block.shape), axis=1)
            source[block] = np.take_along_axis(generator.permutation(block), within, axis=1)
    return labels[first_rows][sources][:, member_of]


def training_labels(evaluation: Evaluation, labellings: np.ndarray, fold: Fold) -> np.ndarray:
    """Shuffles × the rows that a fold may train on, treated as the true labels were.

    Random folds of a score are drawn to have like means. Shuffles are given those same means,
    or their scores would spread less than the true one can, and p would be too small.
    """
    samples, rows = evaluation.samples, fold.unbalanced().train
    if evaluation.scheme.kind == "kfold" and not (samples.classes or evaluation.scheme.splitter):
        labellings = labellings.copy()
        for test in (other.test for other in evaluation.folds if other.repeat == fold.repeat):
            means = labellings[:, test].mean(axis=1, keepdims=True)
            labellings[:, test] += samples.labels[test].mean() - means
    labels = labellings[:, rows]
    return samples.adjusted.for_training(labels, rows) if samples.adjusted else labels


@dataclass(frozen=True, eq=False)
class _Relabelled(Probe):
    """Gives the answers under other labels: permutations × held-out rows × answers."""

    name: str
    number: int
    labels: np.ndarray = field(compare=False)
    """Of the training rows and those that leave-one-out omits, in their order."""
    groups: np.ndarray = field(compare=False)

    @property
    def job(self) -> int:
        """Slow permutations are spread over jobs of their own."""
        return self.number

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        if not is_quick(pipeline):
            return np.array([self._refit(task, pipeline, labels) for labels in self.labels])
        task = task.quickest(pipeline)
        fitted = task.fit(pipeline)
        stage, splits, _ = task.prepare(pipeline)
        labels = self.labels[:, np.isin(task.fold.unbalanced().train, task.fold.train)]
        (X, blocks), new = stage.output, stage.apply(task.inputs, task.fold.test)
        is_standardised = fitted.training_scores is not None
        rows = np.vstack([new, X]) if is_standardised else new
        decisions = fitted.model.decide_for_labellings(X, labels, rows, splits, blocks)
        answers = from_decisions(fitted.model, decisions[:, : len(new)])
        return (
            standardise_scores(answers, decisions[:, len(new) :, 0]) if is_standardised else answers
        )

    def _refit(self, task: FoldTask, pipeline: Pipeline, labels: np.ndarray) -> np.ndarray:
        fold, groups = task.fold.unbalanced(), self.groups
        if task.fold.omitted:  # thin this labelling as the true one was thinned
            spare = surplus(labels, np.bincount(task.labels), task.seed)
            fold = replace(fold, train=np.delete(fold.train, spare))
            labels, groups = np.delete(labels, spare), np.delete(groups, spare)
        n_classes = 0 if is_continuous(labels) else task.labels.max() + 1
        uninformed = np.zeros((len(fold.test), n_classes + 1 if n_classes > 2 else 2))
        if n_classes and np.bincount(labels, minlength=n_classes).min() < 2:
            return uninformed
        other = replace(task, fold=fold, labels=labels, groups=groups, key=None)
        try:
            return other.fit(pipeline).answers(task.inputs, fold.test)
        except TooFewError:  # a class has ended up in one family
            return uninformed


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """Asks for each pipeline's answers under shuffled labels, and scores them."""

    evaluator: Evaluator
    people: Sequence[str]
    sites: Sequence[str]
    asked: int | None
    """The number of permutations. With None, quick pipelines get a test in a small cohort."""

    def count(self, pipeline: Pipeline) -> int:
        """How many permutations a pipeline gets."""
        if self.asked is not None:
            return self.asked
        is_small = len(set(self.people)) < DEFAULT_BELOW_PEOPLE
        return DEFAULT_COUNT if is_small and is_quick(pipeline) else 0

    def requests(self, pipeline: Pipeline) -> list[Request]:
        """Ask for each fold and batch of permutations. Of random clusterings, the first is used."""
        count = self.count(pipeline)
        if not count:
            return []
        size = _QUICK_AT_ONCE if is_quick(pipeline) else _SLOW_AT_ONCE
        requests, samples = [], self.evaluator.samples
        for fold in self.evaluator.folds_of(pipeline):
            rows = fold.unbalanced().train
            for start in range(0, count, size):
                shuffles = self._labellings[start : start + size]
                labels = training_labels(self.evaluator, shuffles, fold)
                name = digest(self._key, start, len(labels))
                number = 0 if is_quick(pipeline) else 1 + start
                probe = _Relabelled(name, number, labels, samples.groups[rows])
                requests.append(Request(pipeline, fold, probe))
        return requests

    def null(self, ticket: Ticket) -> np.ndarray | None:
        """Score the answers to `requests`: permutations × metrics, or None without any."""
        by_fold = defaultdict(list)
        for request, answers in ticket:
            by_fold[request.fold].append(answers)
        fits = [(fold.repeat, fold, np.concatenate(batches)) for fold, batches in by_fold.items()]
        if not fits:
            return None
        labels, evaluator = self._labellings[: len(fits[0][2])], self.evaluator
        return mean_metrics(held_out_sets(evaluator.samples, evaluator.scheme, fits, labels))

    @cached_property
    def _key(self) -> str:
        return digest(list(self.people), list(self.sites))

    @cached_property
    def _labellings(self) -> np.ndarray:
        samples, count = self.evaluator.samples, self.asked or DEFAULT_COUNT
        seeds = [derive_seed(self.evaluator.seed, "permutation", number) for number in range(count)]
        labels = exchange_labels(
            samples.labels, self.people, samples.groups.tolist(), self.sites, seeds
        )
        return labels if is_continuous(labels) else labels.astype(np.int8)
