"""A saved model: a pipeline fitted on everyone, and what another dataset has to match."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import sklearn
from pydantic import BaseModel

from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.fitted import FittedPipeline
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.evaluation.predictors import Standardisation
from bidsnet.evaluation.probes import Probe
from bidsnet.evaluation.stages import Joined, Predictors, Source, Transformed
from bidsnet.pipelines.archive import (
    UnsavableError,
    open_archive,
    pack,
    restore,
    scikit_learn_estimators_in,
    scikit_learn_types,
    unpack,
)
from bidsnet.pipelines.builtin import DEFAULT_HARMONIZER
from bidsnet.pipelines.grammar import parse_pipeline
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo, unwrap
from bidsnet.transforms.adjustment import ConfoundRegression, Encoding, Harmonization
from bidsnet.transforms.combat import ComBat
from bidsnet.util.text import in_words

FORMAT_VERSION = 4
"""Every earlier version is still read.

Version 2 added `guess`, the outlines, and splines for confounds. Version 3 added `harmonizer`,
`estimators` and `scikit_learn`. Version 4 added `predictors` and `from_weights`.
"""
_ABOUT, _OUTLINES = "about.json", "outlines.zip"
_STAGE_TYPES = (
    *(Source, Predictors, Transformed, Joined),
    *(Harmonization, ConfoundRegression, Encoding, Standardisation),
)
_SAVED, _UNSAVABLE = b"+", b"-"


class Acquisition(BaseModel):
    """One task and atlas of the training cohort."""

    task: str
    atlas: str
    atlas_option: str
    atlas_key: str
    n_atlas_regions: int
    regions: list[str]
    """Those that were used, in their order."""
    absent_regions: list[str]
    """Those that nobody had."""
    denoise: str | None
    from_images: bool
    from_matrices: bool
    min_coverage: float
    from_weights: bool = False


class About(BaseModel):
    """What a model file says of its pipeline and its training cohort. It names nobody."""

    format_version: int = FORMAT_VERSION
    software: str
    name: str
    spec: str
    packages: dict[str, tuple[str, str]]
    """Each step's package, and that package's version."""
    acquisitions: list[Acquisition]
    confounds: list[str]
    harmonize: str | None
    numeric_columns: list[str]
    target: str
    classes: list[str]
    class_values: list[str]
    cuts: list[float]
    n_trained_on: int
    sessions: str
    seed: int
    signatures: list[str]
    """Sorted one-way digests of the training scans, by which `predict` knows them again."""
    guess: float | None = None
    """The training mean, or the number of the commonest class."""
    harmonizer: str | None = DEFAULT_HARMONIZER
    estimators: dict[str, tuple[str, str]] = {}
    """The kind and the class of each step that was given as an estimator, and not by name."""
    scikit_learn: str | None = None
    """The version that the steps were fitted with."""
    predictors: list[str] = []

    @property
    def holds_weights(self) -> list[bool]:
        """For each acquisition, whether its scans were matrices of weights."""
        return [source.from_weights for source in self.acquisitions]


class PackedSteps(Probe):
    """Gives bytes: a mark, and then the zip of the fitted steps or why there is none."""

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        fitted = task.fit(pipeline)
        parameters = {name: unwrap(x) for name, x in fitted.pipeline.all_parameters.items()}
        parts = {"stage": fitted.stage, "model": fitted.model, "parameters": parameters}
        try:
            content = _SAVED + pack(parts, list(pipeline.steps.values()), _STAGE_TYPES)
        except UnsavableError as error:
            content = _UNSAVABLE + str(error).encode()
        return np.frombuffer(content, np.uint8)


def model_file(packed: np.ndarray, about: About, outlines: Sequence[np.ndarray]) -> bytes:
    """Return a model file: the answer of `PackedSteps`, with `about.json` and the outlines."""
    mark, content = packed[:1].tobytes(), packed[1:].tobytes()
    if mark == _UNSAVABLE:
        raise UnsavableError(content.decode())
    buffer = io.BytesIO(content)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr(zipfile.ZipInfo(_ABOUT), about.model_dump_json(indent=1))
        archive.writestr(zipfile.ZipInfo(_OUTLINES), pack(list(outlines)))
    return buffer.getvalue()


@dataclass(frozen=True)
class SavedModel:
    """The content of a model file."""

    about: About
    fitted: FittedPipeline
    outlines: Sequence[np.ndarray]
    """Of each acquisition's training runs, by which `predict` knows trimmed copies of them."""

    @classmethod
    def read(cls, content: bytes) -> Self:
        """Load a file of any released format. None of its code is run."""
        about = _about(content)
        with open_archive(content) as archive:
            pipeline = _pipeline_of(about)
            outlines = unpack(archive.read(_OUTLINES)) if _OUTLINES in archive.namelist() else []
        parts = unpack(content, list(pipeline.steps.values()), _STAGE_TYPES, _MIGRATIONS)
        pipeline = pipeline.with_parameters(parts["parameters"])
        of_views = parts["stage"].sources[: len(pipeline.views)]  # any predictors follow them
        for source, view in zip(of_views, pipeline.views, strict=True):
            source.bind(pipeline.view_key(view))
        fitted = FittedPipeline(pipeline, parts["stage"], parts["model"], np.arange(0))
        return cls(about, fitted, outlines)

    @property
    def version_warning(self) -> str | None:
        """A sentence if it holds estimators that another version of scikit-learn has fitted."""
        saved_with = self.about.scikit_learn
        if saved_with in (None, sklearn.__version__):
            return None
        estimators = scikit_learn_estimators_in([self.fitted.stage, self.fitted.model])
        if not estimators:
            return None
        return (
            f"The model's {in_words(sorted(estimators))} was fitted with scikit-learn "
            f"{saved_with}, and this is {sklearn.__version__}, so its predictions may differ. "
            "Install that version, or train the model again."
        )


def _pipeline_of(about: About) -> Pipeline:
    """The pipeline that a file describes, still without its parameters."""
    estimators = {}
    for name, (package, version) in about.packages.items():
        if name in about.estimators:
            kind, class_name = about.estimators[name]
            estimators[name] = StepInfo(
                name, kind, scikit_learn_types()[class_name], package, version
            )
            continue
        try:
            registry().find(name)
        except UsageError:
            raise DataError(f"It needs the step {name!r}. Install {package} {version}.") from None
    pipeline = replace(
        parse_pipeline(about.spec, about.name, estimators),
        confounds=tuple(about.confounds),
        predictors=tuple(about.predictors),
        harmonize=about.harmonize,
        harmonizer=registry().find(str(about.harmonizer)) if about.harmonize else None,
    )
    return pipeline.on_parts(range(len(about.acquisitions)), {}, about.holds_weights)


def _migrate_encoding(state: dict[str, Any]) -> Encoding:
    """Format 1 fitted confounds by straight lines, which are splines without knots."""
    return restore(Encoding, {"knots": {name: np.empty(0) for name in state["levels"]}} | state)


def _migrate_combat(state: dict[str, Any]) -> Harmonization:
    """Up to format 2, ComBat was no step and held its column. A single site adjusted nobody."""
    count = len(state["sites"]) if len(state["sites"]) > 1 else 0
    fitted = {f"{name}_": state[name][:count] for name in ("sites", "scales", "shifts")}
    return restore(Harmonization, {"column": state["column"], "step": restore(ComBat, fitted)})


_MIGRATIONS = {"Encoding": _migrate_encoding, "ComBat": _migrate_combat}


def _about(content: bytes) -> About:
    with open_archive(content) as archive:
        stored = json.loads(archive.read(_ABOUT))
        if stored["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise DataError(
                f"It has format version {stored['format_version']}, and this bidsnet reads "
                f"up to {FORMAT_VERSION}. Upgrade bidsnet."
            )
        return About.model_validate(stored)
