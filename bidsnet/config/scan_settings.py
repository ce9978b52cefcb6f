"""The settings that decide which scans are read, and how they become region series."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt


def several(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, Path) else item for item in values]


LIMITS = "max_mean_fd", "min_volumes", "min_dof", "min_coverage"
Texts = Annotated[tuple[str, ...], BeforeValidator(several)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class ScanSettings(Strict):
    participant_label: Texts = ()
    session_label: Texts = ()
    task: Texts = ()
    space: str | None = None
    derivatives: Path | None = None
    bids_filter_file: Path | None = None
    skip_bids_validation: bool = False
    atlas: Texts = ()
    regions: str | dict[str, str] | None = None
    denoise: str | None = None
    max_mean_fd: Annotated[float, Field(gt=0)] | None = None
    min_volumes: NonNegativeInt | None = None
    min_dof: NonNegativeInt | None = None
    min_coverage: Annotated[float, Field(ge=0, le=1)] | None = None
    connectivity: Texts = ("pearson", "enet")
    outputs: Literal["all", "minimal"] = "all"
    no_scan_reports: bool = False

    @property
    def limits(self) -> dict[str, float]:
        """The quality limits that were given."""
        return self.model_dump(include=set(LIMITS), exclude_none=True)
