"""Whose row is whose in a table about people."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from bidsnet.errors import DataError
from bidsnet.io.formats.entities import as_label
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.tables import Table, fold_name
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
ID_COLUMNS = (
    "participant_id",
    "subject_id",
    "sub_id",
    "subject",
    "participant",
    "subj",
    "sub",
    "id",
    "src_subject_id",
    "subjectkey",
    "record_id",
)
FREESURFER_CORNER = r"measure:\w+|[lr]h\.\S+\.\w+"
"""What heads the ids in the tables of asegstats2table and of aparcstats2table."""
# As BIDS names it; before a session; or after a site, as ABIDE's Caltech_0051456 is.
_ID_IN_A_FOLDER = re.compile(r"(sub-[^_.]+)[_.].*|(.+?)_ses-.*|[A-Za-z]\w*_(\d{5,})")
_SESSION_IN_A_FOLDER = re.compile(r"_ses-([^_./]+)")


def participant_id(label: str) -> str:
    """Return a label with `sub-` before it, whether or not it had that."""
    return f"sub-{label.removeprefix('sub-')}"


def value_key(text: str) -> str:
    """Return one key for all spellings of a value: `Control` and `control `, or `1` and `1.0`."""
    try:
        number = float(text)
    except ValueError:
        return fold_name(text)
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 else fold_name(text)


def row_owners(table: Table, on_disk: Sequence[str]) -> list[str]:
    """Return each row's participant, spelt as their folder among `on_disk` is."""
    column = id_column(table)
    labels = table.texts(column)
    for line, label in zip(table.lines, labels, strict=True):
        if label.casefold() in MISSING:
            raise DataError(f"{table.path}, line {line} has no {column}. Fill it in, or remove it.")
    if column not in ID_COLUMNS:
        labels = _of_freesurfer_folders(table, labels, on_disk)
    return _match_to_folders(table, [participant_id(label) for label in labels], on_disk)


def sessions_in_ids(table: Table) -> list[str]:
    """Return each row's session, if FreeSurfer's folders are named as in sub-01_ses-02."""
    column = id_column(table)
    if not column or column in ID_COLUMNS:
        return []
    matches = [_SESSION_IN_A_FOLDER.search(label) for label in table.texts(column)]
    return [match[1] if match else "" for match in matches]


def id_column(table: Table) -> str:
    """Name a table's column of ids. That is empty if it has none."""
    named = (name for name in ID_COLUMNS if table.position(name) is not None)
    corners = (name for name in table.header if re.fullmatch(FREESURFER_CORNER, fold_name(name)))
    return next(named, None) or next(corners, "")


def _of_freesurfer_folders(table: Table, folders: list[str], on_disk: Sequence[str]) -> list[str]:
    """Cut the paths of FreeSurfer's folders down to ids. Refuse a table that fits nobody."""
    known = _group_by_loose_form(on_disk)
    names = [folder.rstrip("/").rpartition("/")[2] for folder in folders]
    labels = []
    for name in names:
        match = None if loose_form(name) in known else _ID_IN_A_FOLDER.fullmatch(name)
        labels.append(match[match.lastindex or 0] if match else name)
    if on_disk and labels and not any(loose_form(label) in known for label in labels):
        raise DataError(
            f"None of the ids in {table.path}, such as {folders[0]}, is that of a participant, "
            f"such as {on_disk[0]}. Write them so in its first column."
        )
    if cut := [pair for pair in zip(names, labels, strict=True) if pair[0] != pair[1]]:
        logger.info("Ids in %s are read as in this: %s is %s.", table.path.name, *cut[0])
    return labels


def _match_to_folders(table: Table, ids: list[str], on_disk: Sequence[str]) -> list[str]:
    """Respell ids as their folders are named.

    Spreadsheets drop leading zeros and change case, so both are ignored where that is safe.
    """
    rows, folders = _group_by_loose_form(ids), _group_by_loose_form(on_disk)
    renamed = {}
    for form, names in rows.items():
        unmatched = sorted(names - folders[form])
        if not unmatched or not folders[form]:
            continue
        if len(names) > 1 or len(folders[form]) > 1:
            raise DataError(
                f"{table.path} has {listing(sorted(names))}, and the folders are "
                f"{listing(sorted(folders[form]))}, so it is unclear who is who. Write each "
                "participant_id as its folder is named."
            )
        (renamed[unmatched[0]],) = folders[form]
    if renamed:
        example = " is ".join(next(iter(renamed.items())))
        message = "Matched %d rows of %s to folders loosely: %s."
        logger.info(message, len(renamed), table.path, example)
    return [renamed.get(name, name) for name in ids]


def plain_label(text: str) -> str:
    """Make an id fit to name a folder: letters and digits, without a number's `.00`."""
    return as_label(re.sub(r"(?<=\d)[.,]0+$", "", text).removeprefix("sub-"))


def loose_form(text: str) -> str:
    """Return one key for an id, whatever its case, punctuation and leading zeros."""
    label = plain_label(text.casefold()).removeprefix("sub")
    return re.sub(r"(?<!\d)0+(?=\d)", "", label) or text


def _group_by_loose_form(ids: Iterable[str]) -> defaultdict[str, set[str]]:
    forms = defaultdict(set)
    for name in ids:
        forms[loose_form(name.removeprefix("sub-"))].add(name)
    return forms
