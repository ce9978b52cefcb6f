"""What an explainer is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from bidsnet.contracts import Columns, Step
from bidsnet.evaluation.evaluator import Evaluator, Request
from bidsnet.evaluation.fitted import FittedPipeline
from bidsnet.evaluation.probes import Probe
from bidsnet.evaluation.splits import Fold
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.signals.atlas import Atlas


@dataclass(frozen=True, eq=False)
class Finding:
    """The table `<name>.tsv`, and a section of the report unless its title is empty."""

    name: str
    title: str
    caption: str
    table: pd.DataFrame
    columns: Mapping[str, str]
    """What each column holds, for the sidecar."""
    figures: Mapping[str, Any] = field(default_factory=dict)
    """matplotlib figures, by the name of their SVG file."""
    excerpt: pd.DataFrame | None = None
    """What the report shows of the table."""
    cautions: Sequence[str] = ()
    """Sentences for the top of the report."""


@dataclass(frozen=True, eq=False)
class Context:
    """A finished analysis. `labels`, `covariates` and the functions have one row per person."""

    pipelines: Sequence[Pipeline]
    """Those that the explainer applies to."""
    atlas: Atlas
    classes: Sequence[str]
    """Empty for a continuous target."""
    labels: np.ndarray
    covariates: pd.DataFrame
    features: Callable[[Pipeline], np.ndarray]
    """The stateless features of a pipeline's first view, with NaN for missing regions."""
    map_networks: Callable[[Pipeline, Callable[[Any], np.ndarray]], np.ndarray]
    """A function of each network of the first view, averaged over a person's sessions."""
    evaluator: Evaluator
    relabelled: Callable[[np.ndarray], Evaluator]
    """The evaluator, had each person had the given label."""
    identities: pd.DataFrame
    """The columns that name each of the evaluator's rows."""
    motion: pd.Series | None
    """Mean framewise displacement, where it is on record."""
    columns: Callable[[Pipeline], list[Columns]]
    """Of each of a pipeline's views, with regions as positions in `atlas`."""

    def groups(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each class's name, and which people are in it."""
        return ((name, self.labels == label) for label, name in enumerate(self.classes))

    def fitted_folds(self, pipeline: Pipeline) -> Iterator[tuple[Fold, FittedPipeline]]:
        """Fit each fold again. Fitting is seeded, so these are the models that were scored."""
        inputs = self.evaluator.load_inputs(pipeline.candidates())
        for fold in self.evaluator.folds_of(pipeline):
            yield fold, self.evaluator.task(fold, inputs).fit(pipeline)


class Explainer(Step, ABC):
    needs: ClassVar[str] = "any pipeline"
    """In words, for the message when it cannot run."""
    uses_covariates: ClassVar[bool] = False
    uses_motion: ClassVar[bool] = False
    targets: ClassVar[Literal["two classes", "any"]] = "two classes"
    explains_models: ClassVar[bool] = False
    """Under --fuse it gets the fused pipelines. Others get each task and atlas in turn."""
    is_default: ClassVar[bool] = False
    """The group level runs it unless --explain is given."""

    def applies_to(self, pipeline: Pipeline) -> bool:
        return True

    def can_run(self, pipelines: Sequence[Pipeline]) -> bool:
        """Whether the pipelines that it applies to are enough."""
        return bool(pipelines)

    def requests(self, context: Context) -> Sequence[Request]:
        """What it will fetch from the evaluator, so that the folds are fitted only once."""
        return ()

    def features_used(self, pipelines: Sequence[Pipeline]) -> Sequence[Pipeline]:
        """What else it will give `context.features`, so that the scans are read only once."""
        return ()

    @abstractmethod
    def explain(self, context: Context) -> Sequence[Finding]: ...


class ModelExplainer(Explainer):
    """One that asks each fold's fitted model one thing."""

    targets: ClassVar = "any"
    explains_models: ClassVar[bool] = True
    first_fold_only: ClassVar[bool] = False

    @abstractmethod
    def probe(self, context: Context, pipeline: Pipeline) -> Probe: ...

    def requests(self, context: Context) -> list[Request]:
        return [request for p in context.pipelines for request in self._requests(context, p)]

    def probed(self, context: Context, pipeline: Pipeline) -> list[tuple[Fold, np.ndarray]]:
        requests = self._requests(context, pipeline)
        found = context.evaluator.fetch(requests, type(self).__name__)
        return [(request.fold, values) for request, values in zip(requests, found, strict=True)]

    def _requests(self, context: Context, pipeline: Pipeline) -> list[Request]:
        requests = context.evaluator.requests(pipeline, self.probe(context, pipeline))
        return requests[:1] if self.first_fold_only else requests
