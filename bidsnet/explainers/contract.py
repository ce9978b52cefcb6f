"""What an explainer is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bidsnet.contracts import Step
from bidsnet.evaluation.evaluator import Evaluator
from bidsnet.evaluation.fitting import FittedPipeline
from bidsnet.evaluation.splits import Fold
from bidsnet.pipeline import Pipeline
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


@dataclass(frozen=True, eq=False)
class Context:
    """A finished analysis. `labels`, `covariates` and the functions have one row per person."""

    pipelines: Sequence[Pipeline]
    """Those that the explainer applies to."""
    atlas: Atlas
    classes: Sequence[str]
    labels: np.ndarray
    covariates: pd.DataFrame
    features: Callable[[Pipeline], np.ndarray]
    """The stateless features of a pipeline's first view, with NaN for missing regions."""
    map_networks: Callable[[Pipeline, Callable[[Any], np.ndarray]], np.ndarray]
    """A function of each network of the first view, averaged over a person's sessions."""
    evaluator: Evaluator
    relabelled: Callable[[np.ndarray], Evaluator]
    """The evaluator, had each person had the given label."""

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

    def applies_to(self, pipeline: Pipeline) -> bool:
        return True

    def can_run(self, pipelines: Sequence[Pipeline]) -> bool:
        """Whether the pipelines that it applies to are enough."""
        return bool(pipelines)

    @abstractmethod
    def explain(self, context: Context) -> Sequence[Finding]: ...
