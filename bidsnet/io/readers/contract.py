"""A scan, and the reader that knows the tool which wrote it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from bidsnet.contracts.steps import Step
from bidsnet.io.formats.arrays import read_array
from bidsnet.io.formats.entities import GRID_KEYS, name_parts, without_entities
from bidsnet.io.formats.series import read_matrix, read_region_names, read_volumes
from bidsnet.io.readers.facts import Facts
from bidsnet.io.readers.sidecars import as_number, inherited_metadata
from bidsnet.signals.atlas import Atlas

ScanKind = Literal["bold", "series", "matrix", "weights"]
# These describe how a tool processed a run, and not which run it is.
_RESULT_KEYS = "atlas", "seg", "stat", "meas", "measure", "desc", "feature", "reg", "hash"


@dataclass(frozen=True)
class Scan:
    """One run of one person: an image, region series, a Pearson matrix or a matrix of weights.

    Attributes
    ----------
    path : Path
    kind : {"bold", "series", "matrix", "weights"}
    name : str
        Its file's name, as `Reader.bids_name` gives it.
    entities : dict
        What pybids finds in that name, such as "subject" and "task".
    reader : Reader
    roots : tuple of Path
        The dataset that holds it, and then the raw one. Its metadata are inherited from there.

    Examples
    --------
    >>> import bidsnet, pathlib
    >>> name = "sub-01_task-rest_atlas-AAL_timeseries.tsv"
    >>> scan = bidsnet.Scan(pathlib.Path(name), "series", name, {"subject": "01"}, None)
    >>> scan.participant, scan.parts["atlas"], scan.source
    ('sub-01', 'AAL', 'sub-01_task-rest')
    """

    path: Path
    kind: ScanKind
    name: str
    entities: dict[str, str]
    reader: "Reader"
    roots: tuple[Path, ...] = ()

    @cached_property
    def parts(self) -> dict[str, str]:
        """Every ``key-value`` of its name, also those that BIDS lacks."""
        return name_parts(self.name)

    @property
    def participant(self) -> str:
        """Its person's id, such as "sub-01"."""
        return f"sub-{self.entities['subject']}"

    @property
    def session(self) -> str | None:
        """Its session's id, such as "ses-1"."""
        return f"ses-{self.entities['session']}" if "session" in self.entities else None

    @property
    def task(self) -> str:
        """Its task's label, which is empty if it names none."""
        return self.entities.get("task", "")

    @property
    def atlas(self) -> str | None:
        """The label of the regions of stored series or a matrix."""
        return self.entities.get("atlas") or self.entities.get("segmentation")

    @property
    def is_matrix(self) -> bool:
        """Whether it is regions × regions: correlations, or weights."""
        return self.kind in ("matrix", "weights")

    @property
    def is_on_surface(self) -> bool:
        """Whether it is a CIFTI image."""
        return self.name.endswith(".dtseries.nii")

    @property
    def space(self) -> str:
        """Its template with any resolution, as ``--space`` spells it."""
        key = "den" if self.is_on_surface else "res"
        grid = f":{key}-{self.parts[key]}" if key in self.parts else ""
        return self.entities.get("space", "") + grid

    @property
    def source(self) -> str:
        """The entities that name the run, which its results' names start with."""
        return without_entities(self.name, *_RESULT_KEYS)

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The content of its JSON sidecars, by BIDS's inheritance principle."""
        return inherited_metadata(self.roots[0], self.path.relative_to(self.roots[0]), self.name)


class Reader(Step, ABC):
    """Knows the files that one tool writes into a dataset's ``sub-*`` folders.

    A subclass implements `kind_of`. The other methods suit BIDS names, and tables whose header
    names the regions. A plugin's readers are asked before the built-in ones.

    Attributes
    ----------
    tool : str
        The tool's name in messages.
    dataset_folders : tuple of str
        Patterns for where it puts its dataset, within the output folder that it is given.
    scan_folders : tuple of str
        Patterns for where its scans are, within a person's or a session's folder.
    has_header : bool
        With False, a file is any array that ``bidsnet import`` reads: text, .npy or .mat.
    counts_regions : bool
        Whether its files only number their regions. The user is then told how to name them.
    near_misses : mapping
        For patterns in the names of its files that are no scans, why not. They explain a dataset
        without scans, and follow a file's path, as in "is a raw image.".

    Examples
    --------
    >>> import bidsnet, pathlib
    >>> class LabFiles(bidsnet.Reader):
    ...     scan_folders = ("rois",)
    ...     has_header = False
    ...     def kind_of(self, path):
    ...         return "series" if path.suffix == ".npy" else None
    ...     def bids_name(self, path):
    ...         return f"{path.parents[1].name}_task-{path.stem}_atlas-Lab_timeseries.npy"
    >>> LabFiles().bids_name(pathlib.Path("sub-01/rois/rest.npy"))
    'sub-01_task-rest_atlas-Lab_timeseries.npy'
    """

    tool: ClassVar[str] = ""
    dataset_folders: ClassVar[tuple[str, ...]] = ()
    scan_folders: ClassVar[tuple[str, ...]] = ("func",)
    has_header: ClassVar[bool] = True
    counts_regions: ClassVar[bool] = False
    near_misses: ClassVar[Mapping[str, str]] = {}
    identity_: Any = None
    """Set by bidsnet: what changes with the reader's code, so that files are then read again."""

    @abstractmethod
    def kind_of(self, path: Path) -> ScanKind | None:
        """Say from its path whether a file is this tool's "series", "matrix" or "weights".

        A "matrix" has to hold plain Pearson correlations. "weights" are a symmetric matrix of any
        non-negative measure. Return None for any other file.
        """

    def bids_name(self, path: Path) -> str:
        """Return the name that a scan would have in BIDS: ``sub-``, ``atlas-`` and a suffix."""
        return path.name

    def variant(self, scan: Scan) -> str | None:
        """Return the tool's name for a scan's denoising, by which ``--denoise`` picks."""
        return scan.parts.get("desc")

    def regions(self, scan: Scan) -> list[str]:
        """Return the names of a scan's regions or, where it has none, their numbers from 1."""
        if self.has_header:
            return read_region_names(scan.path)
        array = read_array(scan.path)
        return list(array.columns or map(str, range(1, array.values.shape[1] + 1)))

    def describe_regions(self, atlas: Atlas, root: Path) -> Atlas:
        """Add any networks and coordinates that the tool keeps in its dataset at `root`."""
        return atlas

    def read(self, scan: Scan, atlas: Atlas) -> np.ndarray:
        """Return volumes × regions, or regions × regions, in the order of ``atlas.names``.

        A missing region is NaN, and a censored volume is a row of NaN.
        """
        if not self.has_header:
            return read_unnamed(scan, atlas)
        return (read_matrix if scan.is_matrix else read_volumes)(scan.path, atlas.names)

    def declared(self, scan: Scan, atlas: Atlas) -> Facts:
        """Return what a scan's sidecars say of its quality. This has to be quick.

        bidsnet uses ``MeanFramewiseDisplacement``, ``ConfoundRegressors`` (a list of names) and
        ``Coverage`` (a share for each region).
        """
        metadata = {key.casefold(): value for key, value in scan.metadata.items()}
        mean_fd = metadata.get("meanframewisedisplacement")
        return quality_facts(mean_fd, metadata.get("coverage"), atlas)

    def companions(self, scan: Scan) -> list[Path]:
        """List the other files that `read_with_facts` reads, so that changes are noticed."""
        return []

    def read_with_facts(self, scan: Scan, atlas: Atlas) -> tuple[np.ndarray, Facts]:
        """Return what `read` gives, and any facts of the run that only its companions hold."""
        return self.read(scan, atlas), {}

    def repetition_time(self, scan: Scan) -> float | None:
        """Return the seconds between volumes, from sidecars: an image's header is not trusted.

        The scan's come first, then those of the image that it was made from, then the raw one's.
        """
        metadata = scan.metadata
        if interval := as_number(metadata.get("RepetitionTime")):
            return interval
        if rate := as_number(metadata.get("SamplingFrequency")):
            return 1 / rate
        relative = scan.path.relative_to(scan.roots[0])
        image = f"{without_entities(scan.name)}_bold"
        for root in scan.roots:
            is_raw = root != scan.roots[0]
            metadata = inherited_metadata(root, relative, image, ("desc", *GRID_KEYS), is_raw)
            if interval := as_number(metadata.get("RepetitionTime")):
                return interval
        return None


def read_unnamed(scan: Scan, atlas: Atlas) -> np.ndarray:
    """Read a scan whose columns are matched by their codes or positions."""
    array = read_array(scan.path)
    return array.series(atlas) if scan.kind == "series" else array.matrix(atlas)


def quality_facts(mean_fd: Any, coverage: Any, atlas: Atlas) -> Facts:
    """Return the facts of a sidecar's values, without any that is not of the right form."""
    facts: Facts = {}
    if as_number(mean_fd) is not None:
        facts["MeanFramewiseDisplacement"] = as_number(mean_fd)
    if isinstance(coverage, list) and len(coverage) == len(atlas.names):
        facts["Coverage"] = [as_number(share) or 0.0 for share in coverage]
    return facts


def is_mean_series(name: str) -> bool:
    """Whether a name is that of a table of regions' mean signals, as BIDS proposes it."""
    is_mean = name_parts(name).get("stat", "mean") == "mean"
    return name.endswith("_timeseries.tsv") and has_atlas(name) and is_mean


def has_atlas(name: str) -> bool:
    """Whether a name says which regions its file has."""
    return not name_parts(name).keys().isdisjoint({"atlas", "seg"})
