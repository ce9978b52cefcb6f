"""What a file's name says: which tool wrote it, and whether it is a scan to use."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from bidsnet.io.formats.entities import name_parts, parse_entities, without_entities

ScanKind = Literal["bold", "series", "matrix"]
_ENDINGS: dict[str, ScanKind] = {
    "_desc-preproc_bold.nii.gz": "bold",
    "_desc-preproc_bold.nii": "bold",
    "_bold.dtseries.nii": "bold",
    "_timeseries.tsv": "series",
    "_timeseries.1D": "series",
    "_relmat.tsv": "matrix",
    "_conmat.tsv": "matrix",
    "_desc-correlation_matrix.tsv": "matrix",
    "_correlations.tsv": "matrix",
}
_RESULT_KEYS = "atlas", "seg", "stat", "meas", "measure", "desc", "feature", "reg", "hash"
# From 0.6 on, and in 0.5, where it starts with the atlas's size.
_GIGA_DESC = r"denoise[^d]|.+(Simple|Scrubbing\.\d|Acompcor50|Icaaroma)(\+gsr)?$"
_SHRUNK = "shrunk (Ledoit-Wolf) correlations, not Pearson's. Give that tool's time series too."
# Why files like these are no scans, with the most telling first.
_NEAR_MISSES = {
    r"_bold_space-.*_preproc\.nii": "is from fMRIPrep 1.1 or older. Run version 1.2 or later.",
    r"_meas-PearsonCorrelation.*_relmat\.tsv": f"holds giga_connectome's {_SHRUNK}",
    r"_desc-PearsonNilearn.*_correlations\.tsv": f"holds C-PAC's {_SHRUNK}",
    r"\.(ptseries|pconn)\.nii$": "is parcellated CIFTI. Give the TSV files that came with it.",
    r"_desc-denoised.*_bold\.": "is denoised already. Run XCP-D with --atlases, for its series.",
    r"_bold\.func\.gii$": "is GIFTI. Run fMRIPrep with --cifti-output, or with an MNI space.",
    r"_desc-confounds_|_desc-(coreg|hmc)_boldref\.|_from-boldref_": (
        "has no preprocessed image. Run fMRIPrep with --level full."
    ),
    r"_bold\.nii(\.gz)?$": "is a raw image.",
}


@dataclass(frozen=True)
class Scan:
    """One run, as an image, region series or a Pearson matrix."""

    path: Path
    kind: ScanKind
    entities: dict[str, str]
    roots: tuple[Path, ...] = ()
    """The dataset that holds it, then the raw one: where its metadata are inherited from."""

    @cached_property
    def parts(self) -> dict[str, str]:
        return name_parts(self.path.name)

    @property
    def participant(self) -> str:
        return f"sub-{self.entities['subject']}"

    @property
    def session(self) -> str | None:
        return f"ses-{self.entities['session']}" if "session" in self.entities else None

    @property
    def atlas(self) -> str | None:
        return self.entities.get("atlas") or self.entities.get("segmentation")

    @property
    def is_on_surface(self) -> bool:
        return self.path.name.endswith(".dtseries.nii")

    @property
    def space(self) -> str:
        key = "den" if self.is_on_surface else "res"
        grid = f":{key}-{self.parts[key]}" if key in self.parts else ""
        return self.entities.get("space", "") + grid

    @property
    def source(self) -> str:
        """The entities that name the run, which its results' names start with."""
        return without_entities(self.path.name, *_RESULT_KEYS)

    @property
    def tool(self) -> Literal["halfpipe", "cpac", "giga_connectome"] | None:
        """Of stored series and matrices; None for XCP-D's layout."""
        if self.path.name.endswith((".1D", "_correlations.tsv")):
            return "cpac"
        if "feature" in self.parts:
            return "halfpipe"
        is_giga = "meas" in self.parts or re.match(_GIGA_DESC, self.parts.get("desc", ""))
        return "giga_connectome" if is_giga else None

    @property
    def variant(self) -> str | None:
        """The name that the tool gave to the denoising of stored series."""
        desc = self.parts.get("desc", "")
        if self.tool == "halfpipe":
            return self.parts["feature"]
        if self.tool == "cpac":  # it numbers the forks of a pipeline
            return self.parts.get("reg", "") + re.sub(r"\D", "", desc) or None
        return desc + self.parts.get("hash", "") or None


def as_scan(path: Path, roots: tuple[Path, ...]) -> Scan | None:
    kind = next((kind for ending, kind in _ENDINGS.items() if path.name.endswith(ending)), None)
    if kind is None or not path.name.startswith("sub-"):
        return None
    scan = Scan(path, kind, parse_entities(path.name), roots)
    return scan if _is_usable(scan) else None


def near_miss(paths: list[Path]) -> str:
    """A sentence on why one of these files is no scan; empty if none comes near."""
    reasons = (
        f"{path} {reason} "
        for pattern, reason in _NEAR_MISSES.items()
        for path in paths
        if re.search(pattern, path.name)
    )
    return next(reasons, "")


def _is_usable(scan: Scan) -> bool:
    parts, desc = scan.parts, scan.parts.get("desc", "")
    if scan.kind == "bold":  # C-PAC's, with reg-, and XCP-D's are denoised already
        is_denoised = "reg" in parts or desc not in ("", "preproc")
        return parts.get("part", "mag") == "mag" and not is_denoised
    if scan.atlas is None:
        return False
    if scan.tool == "cpac":
        return desc.startswith("Mean" if scan.kind == "series" else "PearsonAfni")
    if scan.kind == "series":
        return parts.get("stat", "mean") == "mean"
    if scan.tool == "halfpipe":
        return desc == "correlation"
    is_of_a_sample = re.fullmatch(r"\d+volumes", desc)
    return parts.get("stat", parts.get("measure")) == "pearsoncorrelation" and not is_of_a_sample
