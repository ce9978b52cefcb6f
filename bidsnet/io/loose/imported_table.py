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
    """Beside the table is a hidden record of what was imported. What differs from it is an edit."""

    root: Path

    def merged(self, new: People) -> tuple[People, list[str]]:
        """The table with `new` in it, and the edits that stay in place of what `new` says."""
        people, imported, kept = self._current(), self._imported(), []
        spelling = {fold_name(name): name for row in people.values() for name in row}
        for person, columns in new.items():
            before = {fold_name(name): text for name, text in imported.get(person, {}).items()}
            if people and person in imported and person not in people:
                kept.append(f"{person} (removed)")
                continue
            row = people.setdefault(person, {})
            for name, text in columns.items():
                name = spelling.get(fold_name(name), name)
                now, earlier = _key(row.get(name, "")), _key(before.get(fold_name(name), ""))
                is_edited = bool(spelling) and now != earlier and now != _key(text)
                if is_edited and _key(text) not in (earlier, ""):
                    raise OutputError(
                        f"{self._path} gives {person} the {name} {row.get(name)!r}, which is not "
                        f"what an import wrote, and this import gives {text!r}. Make the two "
                        "agree, or import into a new folder."
                    )
                if is_edited:
                    kept.append(f"{person} ({name})")
                elif now != _key(text) or name not in row:
                    row[name] = text
        return people, kept

    def write(self, new: People) -> None:
        (people, kept), imported = self.merged(new), self._imported()
        if kept:
            logger.warning("The edits in %s stay as they are: %s.", self._path, listing(kept))
        if _table(people) != _table(self._current()) or not self._path.exists():
            write_atomically(self._path, _table(people))
        imported |= {person: imported.get(person, {}) | row for person, row in new.items()}
        write_json(self.root / ".imported.json", {"FormatVersion": 1, "People": imported})

    @property
    def _path(self) -> Path:
        return self.root / "participants.tsv"

    def _imported(self) -> People:
        return (read_written_json(self.root / ".imported.json") or {}).get("People", {})

    def _current(self) -> People:
        if not self._path.exists():
            return {}
        table = read_table(self._path, ["participant_id"])
        key = table.position("participant_id")
        columns = [(i, name) for i, name in enumerate(table.header) if i != key]
        people = table.texts("participant_id")
        if len(set(people)) < len(people):
            raise OutputError(
                f"{self._path} has several rows for one person, and an import would lose some. "
                "Keep one row each, or import into a new folder."
            )
        rows = zip(people, table.rows, strict=True)
        return {person: {name: row[i] for i, name in columns} for person, row in rows}


def _key(text: str) -> str:
    return "" if text.strip().casefold() in MISSING else value_key(text)


def _table(people: People) -> bytes:
    columns = list(dict.fromkeys(name for row in people.values() for name in row))
    rows = [[p, *(people[p].get(name) or "n/a" for name in columns)] for p in sorted(people)]
    return tsv.text_rows([["participant_id", *columns], *rows])
