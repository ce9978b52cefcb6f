"""The participants table of an import: the pattern's fields, joined with phenotype tables."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bidsnet.errors import DataError, UsageError
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.tables import Table, fold_name, read_table
from bidsnet.io.loose.imported_table import People
from bidsnet.io.loose.path_patterns import LooseFile, fields_of, fill_template
from bidsnet.io.phenotypes.participants import loose_form, plain_label, value_key
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
_ID_COLUMN = re.compile(r"(participant|(src_)?subject|subj|sub|scan|file|record)?_?(id|key)?")


def describe_people(
    files: Sequence[LooseFile],
    paths: Sequence[Path],
    id_column: str | None,
    id_template: str | None,
) -> People:
    people = {file.participant: dict(file.columns) for file in files}
    unlisted = set(people) if paths else set()
    for path in paths:
        table = read_table(path, [fold_name(id_column)] if id_column else ())
        rows = _rows_of(table, list(people), id_column, id_template)
        unlisted -= rows.keys()
        logger.info("%s: %d of its %d rows have files.", path, len(rows), len(table.rows))
        for person, row in rows.items():
            for name, text in zip(table.header, row, strict=True):
                if name and fold_name(name) != "participant_id":
                    _add(people[person], name, " ".join(text.split()), f"{path} gives {person}")
    if unlisted:
        logger.warning("Imported without a row of phenotypes: %s.", listing(sorted(unlisted)))
    return _one_spelling(people)


def _add(columns: dict[str, str], name: str, text: str, who_says: str) -> None:
    name = next((known for known in columns if fold_name(known) == fold_name(name)), name)
    earlier = columns.get(name, "")
    if text.casefold() in MISSING:
        text = earlier
    if earlier and value_key(earlier) != value_key(text):
        raise DataError(
            f"{who_says} the {name} {text!r}, but a path or another column gives {earlier!r}. "
            "Rename the field or one of the columns."
        )
    columns[name] = text


def _one_spelling(people: People) -> People:
    """Tables of different people may spell a column in different case."""
    names: dict[str, str] = {}
    return {
        person: {names.setdefault(fold_name(name), name): text for name, text in columns.items()}
        for person, columns in people.items()
    }


def _rows_of(
    table: Table, people: list[str], id_column: str | None, id_template: str | None
) -> dict[str, list[str]]:
    """Without --id-column, every column that is named like an id has to agree."""
    names = [id_column] if id_column else [n for n in table.header if _is_named_like_an_id(n)]
    candidates = {name: table.texts(name) for name in names}
    fields = fields_of(id_template or "")
    if len(fields) > 1:  # the table may hold the parts of the id, with the last under its own name
        for name in names:
            columns = [field if table.position(field) is not None else name for field in fields]
            parts = zip(*map(table.texts, columns), strict=True)
            ids = [
                fill_template(id_template or "", dict(zip(fields, p, strict=True))) for p in parts
            ]
            candidates[" with ".join(columns)] = ids
    matches = {name: _matched(table, ids, people) for name, ids in candidates.items()}
    found = {name: rows for name, rows in matches.items() if rows}
    if not found:
        seen = "".join(f"; {name} has {listing(ids, 3)}" for name, ids in candidates.items())
        raise UsageError(
            f"{table.path} has no column with the files' ids, such as {listing(people, 3)}{seen}. "
            f"Name it with --id-column; the columns are {listing(filter(None, table.header))}."
        )
    best = max(found.values(), key=len)
    if any(rows.items() - best.items() for rows in found.values()):
        raise UsageError(
            f"{table.path} has ids in {listing(found)}, and they differ. Pick one with --id-column."
        )
    return {person: table.rows[row] for person, row in best.items()}


def _is_named_like_an_id(name: str) -> bool:
    return bool(name and _ID_COLUMN.fullmatch(fold_name(name)))


def _matched(table: Table, ids: list[str], people: list[str]) -> dict[str, int]:
    """Each person's row: by the exact label, else whatever its case and leading zeros."""
    exact, loose, namesakes = defaultdict(list), defaultdict(list), defaultdict(list)
    for row, text in enumerate(ids):
        label = plain_label(text)
        exact[f"sub-{label}"].append(row)
        loose[loose_form(label)].append(row)
    for person in people:
        namesakes[loose_form(person.removeprefix("sub-"))].append(person)
    rows: dict[str, int] = {}
    for form, persons in namesakes.items():
        for person in persons:
            found = exact[person] or (loose[form] if len(persons) == 1 else [])
            if len({tuple(table.rows[row]) for row in found}) > 1:
                raise DataError(
                    f"{table.path} has the duplicate id {person}, in the lines "
                    f"{listing(table.lines[row] for row in found)}. Keep one row each."
                )
            rows |= {person: found[0]} if found else {}
    return rows
