"""What an explainer is given, and what it has to implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from bidsnet.contracts.steps import Columns, Step
from bidsnet.evaluation.estimates import Estimate, estimates
from bidsnet.evaluation.evaluator import Evaluator, Request
from bidsnet.evaluation.fitted import FittedPipeline
from bidsnet.evaluation.metrics import held_out_sets, mean_metrics, metric_names
from bidsnet.evaluation.probes import Probe
from bidsnet.evaluation.runs import Runs, run_pipelines
from bidsnet.evaluation.splits import Fold
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.results.finding import Finding
from bidsnet.signals.atlas import Atlas

Targets = Literal["two classes", "continuous", "any"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Context:
    """A finished analysis, as an explainer sees it.

    A person's sessions are not independent, so the attributes from `labels` to `map_networks` have
    one row for each person, unless someone's label differs between sessions. The evaluator, and
    what follows it, have the analysis's rows.

    Attributes
    ----------
    pipelines : sequence of Pipeline
        The pipelines that the explainer applies to.
    atlas : Atlas
    target : str
        The target's name.
    classes : sequence of str
        The negative class first. It is empty for a continuous target.
    labels : ndarray of shape (people,)
        Class numbers, or scores.
    families : ndarray of shape (people,)
        Equal for those who are not independent: relatives, and copies of one scan.
    confounders : callable
        ``confounders()`` is a DataFrame of the run's covariates and its site: floats, or text for
        categories.
    covariates : DataFrame
        It has columns if the explainer `uses_covariates`, or if some were named.
    motion : Series or None
        Mean framewise displacement, if the explainer `uses_motion`.
    features : callable
        ``features(pipeline)`` is people × the stateless features of its first view, with NaN for
        missing regions.
    map_networks : callable
        ``map_networks(pipeline, function)`` stacks a function of each person's network, averaged
        over their sessions.
    columns : callable
        ``columns(pipeline)`` lists each view's `Columns`, with regions as positions in `atlas`.
    name_view : callable
        ``name_view(view)`` gives its builder and features, and its task and atlas under --fuse.
    evaluator : Evaluator
        Under ``--pipeline none`` it has no folds.
    relabelled : callable
        ``relabelled(labels)`` is the evaluator, had each person had that label.
    identities : DataFrame
        The columns that name each of the evaluator's rows.
    row_confounders, subgroups : callable
        Each gives a DataFrame for the rows with a label: as `confounders`, and with a categorical
        column for each of ``--subgroups`` or, without that, for sex and age.
    training_groups : callable
        Gives a categorical Series for those rows. Its first category is of those who are trained
        on, and its name is that of the one column that ``--train-where`` reads, if there is one.
    answers : sequence of (Request, answer)
        Each of the explainer's `requests`, with its answer.
    runs : sequence of Runs
        Every pipeline's held-out results; see `runs_of`.

    Examples
    --------
    >>> from bidsnet.testing import toy_context
    >>> context = toy_context("pearson+edges+ridge")
    >>> context.classes, context.features(context.pipelines[0]).shape
    (('control', 'patient'), (30, 66))
    """

    pipelines: Sequence[Pipeline]
    atlas: Atlas
    target: str
    classes: Sequence[str]
    labels: np.ndarray
    families: np.ndarray
    confounders: Callable[[], pd.DataFrame]
    covariates: pd.DataFrame
    motion: pd.Series | None
    features: Callable[[Pipeline], np.ndarray]
    map_networks: Callable[[Pipeline, Callable[[Any], np.ndarray]], np.ndarray]
    columns: Callable[[Pipeline], list[Columns]]
    name_view: Callable[[View], str]
    evaluator: Evaluator
    relabelled: Callable[[np.ndarray], Evaluator]
    identities: pd.DataFrame
    row_confounders: Callable[[], pd.DataFrame]
    subgroups: Callable[[], pd.DataFrame]
    training_groups: Callable[[], pd.Series]
    answers: Sequence[tuple[Request, Any]] = ()
    runs: Sequence[Runs] = ()

    def groups(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each class's name, and which people are in it."""
        return ((name, self.labels == label) for label, name in enumerate(self.classes))

    def runs_of(self, pipeline: Pipeline) -> Runs:
        """Return how a pipeline did, if the explainer `explains_models`.

        ``runs.estimates[metric]`` has a ``mean``, an ``sd`` and an ``interval()``.
        ``runs.within(is_member)`` has the same for some rows, and ``runs.fits`` has each
        (repeat, fold, outcome).
        """
        return next(runs for runs in self.runs if runs.pipeline.label == pipeline.label)

    def score(self, answers_by_fold: Iterable[tuple[Fold, np.ndarray]]) -> np.ndarray:
        """Return the main metric of other answers for each fold's held-out rows.

        Answers are any axes × rows × (outputs + 1), and the result has those first axes.
        """
        samples, scheme = self.evaluator.samples, self.evaluator.scheme
        fits = ((fold.repeat, fold, answers) for fold, answers in answers_by_fold)
        scores = mean_metrics(held_out_sets(samples, scheme, fits))
        return scores[..., metric_names(samples).index(self.evaluator.main_metric)]

    def estimate(self, answers_by_fold: Iterable[tuple[Fold, Any]]) -> Mapping[str, Estimate]:
        """Return each metric of other answers, rows × (outputs + 1), with its interval."""
        samples, scheme = self.evaluator.samples, self.evaluator.scheme
        fits = ((fold.repeat, fold, np.asarray(answers)) for fold, answers in answers_by_fold)
        return estimates(held_out_sets(samples, scheme, fits), samples, scheme, self.evaluator.seed)

    def cross_validate(self, evaluator: Evaluator, label: str) -> list[Mapping[str, float]]:
        """Return each pipeline's metrics under another evaluator, with one draw of any builder."""
        all_runs = run_pipelines(evaluator, self.pipelines, label, most_draws=1)
        estimates = (runs.point_estimates for runs in all_runs)
        return [{name: score.mean for name, score in scores.items()} for scores in estimates]

    def fitted_folds(self, pipeline: Pipeline) -> Iterator[tuple[Fold, FittedPipeline]]:
        """Fit each fold again, in this process. A `ModelExplainer` needs no second fit."""
        inputs = self.evaluator.load_inputs(pipeline.candidates())
        for fold in self.evaluator.folds_of(pipeline):
            yield fold, self.evaluator.task(fold, inputs).fit(pipeline)


class Explainer(Step, ABC):
    """A step that adds tables and figures to a finished analysis. It never feeds a model.

    Attributes
    ----------
    needs : str
        What it applies to, in words, for the message when it cannot run.
    targets : {"two classes", "continuous", "any"}
    uses_covariates, uses_motion : bool
        Whether its context has to have those.
    explains_models : bool
        Whether it needs the folds. It is then left out under ``--pipeline none``, and under
        ``--fuse`` it gets the fused pipelines. Others get each task and atlas in turn.
    uses_all_repeats : bool
        With False, its captions say that its numbers come from the first repeats alone.
    is_default : bool
        Whether the group level runs it without being asked.
    runs_with : {"train_where", "subgroups"} or None
        An option that asks for it, whatever ``--explain`` says.

    Examples
    --------
    >>> import bidsnet, pandas as pd
    >>> from bidsnet.testing import toy_context
    >>> class Sizes(bidsnet.Explainer):
    ...     def explain(self, context):
    ...         rows = [(name, members.sum()) for name, members in context.groups()]
    ...         table = pd.DataFrame(rows, columns=["group", "n"])
    ...         return [bidsnet.Finding("sizes", "Sizes", "People by class.", table, {})]
    >>> Sizes().explain(toy_context("auto"))[0].table["n"].tolist()
    [15, 15]
    """

    needs: ClassVar[str] = "any pipeline"
    targets: ClassVar[Targets] = "two classes"
    uses_covariates: ClassVar[bool] = False
    uses_motion: ClassVar[bool] = False
    explains_models: ClassVar[bool] = False
    uses_all_repeats: ClassVar[bool] = False
    is_default: ClassVar[bool] = False
    runs_with: ClassVar[Literal["train_where", "subgroups"] | None] = None

    @abstractmethod
    def explain(self, context: Context) -> Sequence[Finding]:
        """Return its findings."""

    def applies_to(self, pipeline: Pipeline) -> bool:
        """Say whether a pipeline belongs in its context."""
        return True

    def can_run(self, pipelines: Sequence[Pipeline]) -> bool:
        """Say whether the pipelines that it applies to are enough."""
        return bool(pipelines)

    def requests(self, context: Context) -> Sequence[Request]:
        """List what it wants of the folds. The fits that are scored then answer that too."""
        return ()

    def features_used(self, pipelines: Sequence[Pipeline]) -> Sequence[Pipeline]:
        """List any other pipelines that it will give ``context.features``, to read scans once."""
        return ()


class ModelExplainer(Explainer):
    """An explainer that asks each fold's fitted model one thing, through a `Probe`.

    Attributes
    ----------
    first_fold_only : bool
        Whether one fold is enough.

    Examples
    --------
    >>> import bidsnet, numpy as np, pandas as pd
    >>> from bidsnet.testing import toy_context
    >>> class TrainingSize(bidsnet.Probe):
    ...     def __call__(self, task, pipeline):
    ...         return np.array(len(task.fit(pipeline).visible))
    >>> class Sizes(bidsnet.ModelExplainer):
    ...     def probe(self, context, pipeline):
    ...         return TrainingSize()
    ...     def explain(self, context):
    ...         sizes = [int(n) for _, n in self.probed(context, context.pipelines[0])]
    ...         return [bidsnet.Finding("sizes", "", "By fold.", pd.DataFrame({"n": sizes}), {})]
    >>> Sizes().explain(toy_context("auto", Sizes()))[0].table["n"].tolist()
    [20, 20, 20]
    """

    targets: ClassVar[Targets] = "any"
    explains_models: ClassVar[bool] = True
    first_fold_only: ClassVar[bool] = False

    @abstractmethod
    def probe(self, context: Context, pipeline: Pipeline) -> Probe:
        """Return what to ask of a pipeline."""

    def requests(self, context: Context) -> list[Request]:
        """Ask each pipeline in each fold."""
        requests = []
        for pipeline in context.pipelines:
            of_pipeline = context.evaluator.requests(pipeline, self.probe(context, pipeline))
            requests += of_pipeline[:1] if self.first_fold_only else of_pipeline
        return requests

    def probed(self, context: Context, pipeline: Pipeline) -> list[tuple[Fold, Any]]:
        """Return each fold of a pipeline, with its answer to the probe."""
        answers, name = context.answers, pipeline.name
        return [(asked.fold, answer) for asked, answer in answers if asked.pipeline.name == name]
