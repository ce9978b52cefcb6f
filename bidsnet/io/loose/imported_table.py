"""An import's participants.tsv, which a later import adds to without undoing anyone's edits."""

import logging
from dataclasses import dataclass
from pathlib import Path

from bidsnet.errors import OutputError
from bidsnet.io.formats import tsv
from bidsnet.io.formats.placeholders import MISSING
from bidsnet.io.formats.tables import fold_name, read_table
from bidsnet.io.phenotypes.participants import value_key
from bidsnet.util.storage import read_written_json, write_atomically, write_json
from bidsnet.util.text import listing

logger = logging.getLogger(__name__)
People = dict[str, dict[str, str]]
"""Each participant's columns."""


@dataclass(frozen=True)
class ImportedPeople:
    """The participants table of an imported dataset.

    Beside the table is a hidden record of what was imported. What differs from it is an edit.
    """

    root: Path

    def merge(self, new: People) -> tuple[People, list[str]]:
        """Return the table with `new` in it, and the edits that stay in place of what `new` says.

        Nothing is written. A new value that clashes with an edit is refused.
        """
        people = self._read_table()
        imported = self._read_record()
        kept_edits = []
        spelling = {fold_name(name): name for row in people.values() for name in row}
        for person, columns in new.items():
            recorded = {fold_name(name): text for name, text in imported.get(person, {}).items()}
            if people and person in imported and person not in people:
                kept_edits.append(f"{person} (removed)")
                continue
            row = people.setdefault(person, {})
            for name, text in columns.items():
                name = spelling.get(fold_name(name), name)
                in_table = _comparable(row.get(name, ""))
                in_record = _comparable(recorded.get(fold_name(name), ""))
                incoming = _comparable(text)
                is_edited = bool(spelling) and in_table not in (in_record, incoming)
                if is_edited and incoming not in (in_record, ""):
                    raise OutputError(
                        f"{self._path} gives {person} the {name} {row.get(name)!r}, which is not "
                        f"what an import wrote, and this import gives {text!r}. Make the two "
                        "agree, or import into a new folder."
                    )
                if is_edited:
                    kept_edits.append(f"{person} ({name})")
                elif in_table != incoming or name not in row:
                    row[name] = text
        return people, kept_edits

    def write(self, new: People) -> None:
        """Add `new` to the table and to the record. A table that gains nothing is left alone."""
        people, kept_edits = self.merge(new)
        imported = self._read_record()
        if kept_edits:
            logger.warning("The edits in %s stay as they are: %s.", self._path, listing(kept_edits))
        content = _format_table(people)
        if content != _format_table(self._read_table()) or not self._path.exists():
            write_atomically(self._path, content)
        imported |= {person: imported.get(person, {}) | row for person, row in new.items()}
        write_json(self.root / ".imported.json", {"FormatVersion": 1, "People": imported})

    @property
    def _path(self) -> Path:
        return self.root / "participants.tsv"

    def _read_record(self) -> People:
        return (read_written_json(self.root / ".imported.json") or {}).get("People", {})

    def _read_table(self) -> People:
        if not self._path.exists():
            return {}
        table = read_table(self._path, ["participant_id"])
        id_position = table.position("participant_id")
        columns = [(i, name) for i, name in enumerate(table.header) if i != id_position]
        people = table.texts("participant_id")
        if len(set(people)) < len(people):
            raise OutputError(
                f"{self._path} has several rows for one person, and an import would lose some. "
                "Keep one row each, or import into a new folder."
            )
        rows = zip(people, table.rows, strict=True)
        return {person: {name: row[i] for i, name in columns} for person, row in rows}


def _comparable(text: str) -> str:
    return "" if text.strip().casefold() in MISSING else value_key(text)


def _format_table(people: People) -> bytes:
    columns = list(dict.fromkeys(name for row in people.values() for name in row))
    rows = [["participant_id", *columns]]
    for person in sorted(people):
        rows.append([person, *(people[person].get(name) or "n/a" for name in columns)])
    return tsv.text_rows(rows)
