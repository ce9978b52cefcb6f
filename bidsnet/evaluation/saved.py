"""A saved model: a pipeline fitted on everyone, and what another dataset has to match."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import BaseModel

from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.fitted import FittedPipeline
from bidsnet.evaluation.fitting import FoldTask
from bidsnet.evaluation.probes import Probe
from bidsnet.pipelines.archive import UnsavableError, open_archive, pack, unpack
from bidsnet.pipelines.pipeline import Pipeline, parse_pipeline
from bidsnet.pipelines.registry import registry

FORMAT_VERSION = 2
"""Version 2 added `guess`, the outlines, and splines for confounds. Version 1 is still read."""
_ABOUT, _OUTLINES = "about.json", "outlines.zip"
_ZIP = b"PK"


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


class About(BaseModel):
    """It names nobody."""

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


class Packed(Probe):
    """The bytes of the fitted steps or, if one cannot be saved, of the reason."""

    def __call__(self, task: FoldTask, pipeline: Pipeline) -> np.ndarray:
        fitted = task.fit(pipeline)
        parts = {"stage": fitted.stage, "model": fitted.model}
        try:
            content = pack(parts | {"parameters": fitted.pipeline.all_parameters})
        except UnsavableError as error:
            content = str(error).encode()
        return np.frombuffer(content, np.uint8)


def model_file(packed: np.ndarray, about: About, outlines: Sequence[np.ndarray]) -> bytes:
    """A zip of `about.json`, the outlines, and the steps as `evaluation.archive` writes them."""
    if packed[:2].tobytes() != _ZIP:
        raise UnsavableError(packed.tobytes().decode())
    buffer = io.BytesIO(packed.tobytes())
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr(zipfile.ZipInfo(_ABOUT), about.model_dump_json(indent=1))
        archive.writestr(zipfile.ZipInfo(_OUTLINES), pack(list(outlines)))
    return buffer.getvalue()


@dataclass(frozen=True)
class SavedModel:
    about: About
    fitted: FittedPipeline
    outlines: Sequence[np.ndarray]
    """Of each acquisition's training runs, by which `predict` knows trimmed copies of them."""

    @classmethod
    def read(cls, content: bytes) -> Self:
        about = _about(content)
        for name, (package, version) in about.packages.items():
            try:
                registry().find(name)
            except UsageError:
                raise DataError(
                    f"It needs the step {name!r}. Install {package} {version}."
                ) from None
        parts = unpack(content)
        pipeline = parse_pipeline(about.spec, about.name).with_parameters(parts["parameters"])
        pipeline = replace(pipeline, confounds=tuple(about.confounds), harmonize=about.harmonize)
        pipeline = pipeline.on_parts(range(len(about.acquisitions)), {})
        for source, view in zip(parts["stage"].sources, pipeline.views, strict=True):
            source.bind(pipeline.view_key(view))
        fitted = FittedPipeline(pipeline, parts["stage"], parts["model"], np.arange(0))
        with open_archive(content) as archive:
            outlines = unpack(archive.read(_OUTLINES)) if _OUTLINES in archive.namelist() else []
        return cls(about, fitted, outlines)


def _about(content: bytes) -> About:
    with open_archive(content) as archive:
        stored = json.loads(archive.read(_ABOUT))
        if stored["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise DataError(
                f"It has format version {stored['format_version']}, and this bidsnet reads "
                f"up to {FORMAT_VERSION}. Upgrade bidsnet."
            )
        return About.model_validate(stored)
