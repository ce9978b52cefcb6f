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
    """Gather each participant's columns, from the fields of their paths and from tables.

    Parameters
    ----------
    files : sequence of LooseFile
    paths : sequence of Path
        The phenotype tables.
    id_column : str or None
        The tables' column of ids; None to look for it.
    id_template : str or None
        How `--id` makes a label from fields, which may also be columns of the tables.
    """
    people = {file.participant: dict(file.columns) for file in files}
    unlisted = set(people) if paths else set()
    for path in paths:
        table = read_table(path, [fold_name(id_column)] if id_column else ())
        rows = _find_rows(table, list(people), id_column, id_template)
        unlisted -= rows.keys()
        logger.info("%s: %d of its %d rows have files.", path, len(rows), len(table.rows))
        for person, row in rows.items():
            for name, cell in zip(table.header, row, strict=True):
                if name and fold_name(name) != "participant_id":
                    _add_value(people[person], name, cell, f"{path} gives {person}")
    if unlisted:
        logger.warning("Imported without a row of phenotypes: %s.", listing(sorted(unlisted)))
    return _unify_spelling(people)


def _add_value(columns: dict[str, str], name: str, cell: str, error_opening: str) -> None:
    text = " ".join(cell.split())
    name = next((known for known in columns if fold_name(known) == fold_name(name)), name)
    earlier = columns.get(name, "")
    if text.casefold() in MISSING:
        text = earlier
    if earlier and value_key(earlier) != value_key(text):
        raise DataError(
            f"{error_opening} the {name} {text!r}, but a path or another column gives "
            f"{earlier!r}. Rename the field or one of the columns."
        )
    columns[name] = text


def _unify_spelling(people: People) -> People:
    """Give each column one name. Tables of different people may spell it in different case."""
    names: dict[str, str] = {}
    return {
        person: {names.setdefault(fold_name(name), name): text for name, text in columns.items()}
        for person, columns in people.items()
    }


def _find_rows(
    table: Table, people: list[str], id_column: str | None, id_template: str | None
) -> dict[str, list[str]]:
    """Find each person's row. Without --id-column, all columns named like an id have to agree."""
    names = [id_column] if id_column else list(filter(_is_named_like_an_id, table.header))
    candidates = {name: table.texts(name) for name in names}
    template = id_template or ""
    fields = fields_of(template)
    if len(fields) > 1:  # the table may hold the parts of the id, with the last under its own name
        for name in names:
            columns = [field if table.position(field) is not None else name for field in fields]
            id_parts = zip(*map(table.texts, columns), strict=True)
            ids = [fill_template(template, dict(zip(fields, row, strict=True))) for row in id_parts]
            candidates[" with ".join(columns)] = ids
    matches = {name: _match_ids(table, ids, people) for name, ids in candidates.items()}
    matches = {name: rows for name, rows in matches.items() if rows}
    if not matches:
        seen = "".join(f"; {name} has {listing(ids, 3)}" for name, ids in candidates.items())
        raise UsageError(
            f"{table.path} has no column with the files' ids, such as {listing(people, 3)}{seen}. "
            f"Name it with --id-column; the columns are {listing(filter(None, table.header))}."
        )
    best = max(matches.values(), key=len)
    if any(rows.items() - best.items() for rows in matches.values()):
        raise UsageError(
            f"{table.path} has ids in {listing(matches)}, and they differ. "
            "Pick one with --id-column."
        )
    return {person: table.rows[row] for person, row in best.items()}


def _is_named_like_an_id(name: str) -> bool:
    return bool(name and _ID_COLUMN.fullmatch(fold_name(name)))


def _match_ids(table: Table, ids: list[str], people: list[str]) -> dict[str, int]:
    """Find each person's row by their exact label, or else whatever its case and leading zeros."""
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
            person_rows = exact[person]
            if not person_rows and len(persons) == 1:
                person_rows = loose[form]
            if len({tuple(table.rows[row]) for row in person_rows}) > 1:
                raise DataError(
                    f"{table.path} has the duplicate id {person}, in the lines "
                    f"{listing(table.lines[row] for row in person_rows)}. Keep one row each."
                )
            if person_rows:
                rows[person] = person_rows[0]
    return rows
