"""The record of who and what an analysis took in. `results.record` has that of its folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from bidsnet.evaluation.saved import Acquisition
from bidsnet.evaluation.targets import Classes
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.results.record import Record
from bidsnet.results.table_files import Provenance
from bidsnet.util.text import class_count, in_words


class Volumes(NamedTuple):
    """The volumes in the runs of one task and atlas that were analysed."""

    kept: int
    discarded: int


@dataclass(frozen=True, eq=False)
class Overview:
    """What the verdict's words, the report and the methods text rest on, beside the tables."""

    record: Record
    target: str
    classes: Classes
    class_sizes: Mapping[str, int]
    n_people: int
    n_rows: int
    n_found: int
    """Everyone in the tables or on disk."""
    n_unlabelled: int
    n_with_sessions: int
    """People with more than one session."""
    excluded_people: Mapping[str, int]
    excluded_runs: Mapping[str, int]
    """The runs lost by people who were analysed. Runs and people are both counted by cause."""
    motion_limits: Sequence[str]
    """The cause that each limit on head motion would give, whether or not it excluded a run."""
    family_column: str | None
    parted_column: str | None
    """A column that is named like a family's id, but whose people were not kept together."""
    families: Sequence[Sequence[str]]
    """The members of each family of two or more."""
    copies: Sequence[Sequence[str]]
    acquisitions: Sequence[Acquisition]
    volumes: Sequence[Volumes]
    pipelines: Sequence[Pipeline]
    provenance: Provenance
    is_simulated: bool
    quality: pd.DataFrame
    """A row for each measure of the scans' quality."""
    site: str | None = None
    n_without_predictors: int = 0
    """The rows that lack over half of the predictors."""
    covariates: Sequence[str] = ()
    explainers: Sequence[tuple[StepInfo, Mapping[str, Any]]] = ()
    """The explainers that ran, with their parameters."""
    cautions: Sequence[str] = ()
    """The cautions that cannot be read from the tables."""
    is_repeatable: bool = True
    """Whether the command can repeat the analysis from its settings."""
    knows_training_guess: bool = True
    """False for a saved model that does not hold its training mean or commonest class."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings as they were resolved."""
        return self.provenance.settings

    @property
    def who(self) -> str:
        """The number of people, and of each class, in words."""
        sizes = [class_count(n, name) for name, n in self.class_sizes.items()]
        sessions = f"{self.n_rows} sessions of " if self.n_rows != self.n_people else ""
        return f"{sessions}{self.n_people} people" + (f" ({', '.join(sizes)})" if sizes else "")

    @property
    def regions(self) -> str:
        """The regions of each atlas, in words."""
        atlases = {source.atlas: len(source.regions) for source in self.acquisitions}
        return in_words([f"{count} regions of {name}" for name, count in atlases.items()])

    @property
    def linear_features(self) -> str:
        """What the linear baseline was fitted on."""
        return self.by_kind_of_scan("Pearson edges", "the stored weights")

    def by_kind_of_scan(self, functional: str, weights: str) -> str:
        """Join the words for functional scans and for weights, where the analysis has each."""
        kinds = sorted({source.from_weights for source in self.acquisitions})
        return in_words([weights if holds_weights else functional for holds_weights in kinds])

    @property
    def tasks(self) -> list[str]:
        """The tasks' labels."""
        return list(dict.fromkeys(filter(None, (source.task for source in self.acquisitions))))
