"""Whether an atlas was made for the anatomy of the scans. Equal names of spaces do not prove it."""

import re
from collections.abc import Sequence
from pathlib import Path

from bidsnet.errors import DataError
from bidsnet.io.formats.entities import name_parts
from bidsnet.io.readers.contract import Scan
from bidsnet.util.text import listing

# Each person has one of these of their own.
_INDIVIDUAL_SPACES = {
    *("t1w", "t2w", "anat", "individual", "native", "orig", "acpc", "scanner"),
    *("fsnative", "func", "boldref", "sbref", "run", "session", "subject"),
}
_OWNER = re.compile(r"(?<![a-zA-Z])sub(?:-([a-zA-Z0-9]+)|(\d+))")
_REMEDY = "Run each person with their own atlas and output folder, or use a template space."


def check_earlier_jobs(output_dir: Path, label: str, scan: Scan) -> None:
    """Refuse an atlas in someone's own space that an earlier job has put on someone else."""
    space = scan.entities.get("space", "native")
    if scan.kind != "bold" or space.casefold() not in _INDIVIDUAL_SPACES:
        return
    for path in output_dir.glob(f"sub-*/**/*_atlas-{label}_*timeseries.tsv"):
        parts = name_parts(path.name)
        if parts.get("space", "native") == space and f"sub-{parts['sub']}" != scan.participant:
            raise DataError(
                f"In the space {space} each person has their own anatomy, and the atlas {label} "
                f"was used on that of sub-{parts['sub']}, in {output_dir}. {_REMEDY}"
            )


def check_anatomy(atlas: Path, scans: Sequence[Scan]) -> None:
    """Refuse one person's atlas for another, and one cohort of a template for another."""
    parts = name_parts(f"{atlas.name.partition('.')[0]}_")
    people = sorted({scan.participant for scan in scans})
    space = scans[0].entities.get("space", "native")
    is_individual = space.casefold() in _INDIVIDUAL_SPACES
    match = _OWNER.search("/".join(reversed(atlas.parts[-4:])))
    owner = f"sub-{match[1] or match[2]}" if match else None
    if owner and (others := [person for person in people if person != owner]):
        raise DataError(
            f"{atlas} was made for the anatomy of {owner}, "
            f"so it does not fit {listing(others, 3)}. "
            f"Give --participant-label {owner.removeprefix('sub-')}. {_REMEDY}"
        )
    if is_individual and len(people) > 1:
        raise DataError(
            f"In the space {space} each person has their own anatomy, so {atlas} cannot fit "
            f"{listing(people, 3)} alike. {_REMEDY}"
        )
    cohorts = sorted({scan.parts["cohort"] for scan in scans if "cohort" in scan.parts})
    atlas_cohorts = [parts["cohort"]] if parts.get("cohort") else []
    if len({*cohorts, *atlas_cohorts}) > 1:
        made_for = f"is of cohort-{parts['cohort']}" if "cohort" in parts else "is of one anatomy"
        raise DataError(
            f"{atlas} {made_for}, but the images are in the cohorts {listing(cohorts)} of {space}. "
            "Give the atlas of their cohort, and pick one cohort with --bids-filter-file."
        )
