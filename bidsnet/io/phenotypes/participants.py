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
    column = next(name for name in ID_COLUMNS if table.position(name) is not None)
    labels = table.texts(column)
    for line, label in zip(table.lines, labels, strict=True):
        if label.casefold() in MISSING:
            raise DataError(f"{table.path}, line {line} has no {column}. Fill it in, or remove it.")
    return _match_to_folders(table, [participant_id(label) for label in labels], on_disk)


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
