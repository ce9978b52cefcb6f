"""The participants table: its columns, and whose row is whose."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bidsnet.bids.discovery import Dataset
from bidsnet.bids.tables import MISSING, Table, folded, read_table
from bidsnet.errors import DataError, MissingInputError, listing

logger = logging.getLogger(__name__)


def participant_id(label: str) -> str:
    return f"sub-{label.removeprefix('sub-')}"


def value_key(text: str) -> str:
    """Equal for spellings of one value: `Control` and `control `, or `1` and `1.0`."""
    try:
        number = float(text)
    except ValueError:
        return folded(text)
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 else folded(text)


@dataclass(frozen=True)
class Participants:
    table: Table
    ids: list[str]
    """Each row's participant, spelt as on disk."""
    missing: frozenset[str]

    def name_of(self, column: str) -> str:
        return self.table.header[self.table.require(column)]

    def values(self, column: str) -> dict[str, str]:
        """The text of everyone who has a value, with each value in its commonest spelling."""
        texts = dict(zip(self.ids, self.table.texts(column), strict=True))
        spelling: dict[str, str] = {}
        for text, _ in sorted(
            Counter(texts.values()).items(), key=lambda pair: (-pair[1], pair[0])
        ):
            spelling.setdefault(value_key(text), text)
        return {
            participant: spelling[value_key(text)]
            for participant, text in texts.items()
            if value_key(text) not in self.missing
        }


def read_participants(dataset: Dataset, missing: Sequence[str]) -> Participants:
    paths = [root / "participants.tsv" for root in (dataset.bids_dir, dataset.root)]
    path = next((path for path in paths if path.exists() or path.is_symlink()), None)
    if path is None:
        raise MissingInputError(
            f"{paths[0]} does not exist. Make it, with the column participant_id and the target."
        )
    table = read_table(path, ["participant_id"])
    labels = table.texts("participant_id")
    for line, label in zip(table.lines, labels, strict=True):
        if label.casefold() in MISSING:
            raise DataError(f"{path}, line {line} has no participant_id. Fill it in, or remove it.")
    ids = _matched_to_disk(table, [participant_id(label) for label in labels], dataset.subjects)
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise DataError(f"{path} has several rows for {listing(repeated)}. Keep one row each.")
    return Participants(table, ids, MISSING | {value_key(value) for value in missing})


def _matched_to_disk(table: Table, ids: list[str], on_disk: Sequence[str]) -> list[str]:
    """Spreadsheets drop leading zeros and change case, so ignore both where that is safe."""
    rows, folders = _by_loose_form(ids), _by_loose_form(on_disk)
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
        logger.info(
            "Matched %d rows of %s to folders loosely: %s.", len(renamed), table.path, example
        )
    return [renamed.get(name, name) for name in ids]


def _by_loose_form(ids: Iterable[str]) -> defaultdict[str, set[str]]:
    forms = defaultdict(set)
    for name in ids:
        label = name.casefold().removeprefix("sub-").removeprefix("sub-").removesuffix(".0")
        forms[label.lstrip("0") if label.isdecimal() else label].add(name)
    return forms
