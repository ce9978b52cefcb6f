"""What a report says of an analysis beside its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bidsnet.errors import counted_in
from bidsnet.evaluation.saved import Acquisition
from bidsnet.evaluation.splits import Scheme
from bidsnet.evaluation.targets import Classes
from bidsnet.pipeline import Pipeline
from bidsnet.registry import StepInfo


@dataclass(frozen=True, eq=False)
class Overview:
    target: str
    classes: Classes
    class_sizes: Mapping[str, int]
    n_people: int
    n_rows: int
    acquisitions: Sequence[Acquisition]
    pipelines: Sequence[Pipeline]
    scheme: Scheme | None
    """None where a saved model is validated on another dataset."""
    n_folds: int
    settings: Mapping[str, Any]
    is_simulated: bool
    has_sessions: bool
    """Whether anyone has more than one."""
    versions: Mapping[str, str]
    quality: pd.DataFrame
    """A row for each measure of the scans' quality."""
    site: str | None = None
    covariates: Sequence[str] = ()
    explainers: Sequence[tuple[StepInfo, Mapping[str, Any]]] = ()
    cautions: Sequence[str] = field(default_factory=list)
    """Those that the tables do not show."""

    @property
    def who(self) -> str:
        sizes = [counted_in(n, name) for name, n in self.class_sizes.items()]
        sessions = f"{self.n_rows} sessions of " if self.n_rows != self.n_people else ""
        return f"{sessions}{self.n_people} people" + (f" ({', '.join(sizes)})" if sizes else "")

    @property
    def regions(self) -> str:
        atlases = {own.atlas: len(own.regions) for own in self.acquisitions}
        return in_words([f"{count} regions of {name}" for name, count in atlases.items()])

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (own.task for own in self.acquisitions))))

    @property
    def splitting(self) -> str:
        scheme, repeats = self.scheme, self.settings.get("repeats", 1)
        if scheme is None:
            return "a saved model was applied, unchanged, to another dataset"
        text = {
            "kfold": f"{self.n_folds // repeats} stratified folds were held out in turn",
            "loo": "each person or family was held out in turn",
            "holdout": f"a stratified random {100 * scheme.test_share:g}% were held out",
            "by": (
                f"each of the {self.n_folds // repeats} values of {scheme.column} was held out in "
                "turn"
            ),
            "split": f"the column {scheme.column} fixed the test set",
        }[scheme.kind]
        if scheme.validation_share:
            text += f" and {100 * scheme.validation_share:g}% were set aside for validation"
        return text + (f", {repeats} times over" if repeats > 1 else "")

    @property
    def is_bootstrapped(self) -> bool:
        return self.scheme is None or self.scheme.kind in ("loo", "split") or self.n_folds == 1


def in_words(items: Sequence[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
