"""Path patterns with `{fields}`: the files that one matches, and whose scans they are."""

import glob
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from bidsnet.errors import DataError, NothingMatchedError, UsageError
from bidsnet.io.formats.entities import RUN_KEYS, SHORT_KEYS, as_label
from bidsnet.util.text import listing, suggest

logger = logging.getLogger(__name__)
_FIELD = re.compile(r"\{(\w+)\}")
_TOKEN = re.compile(r"(\{\w+\}|\*\*/|\*|\?)")
_ALIASES = SHORT_KEYS | {"participant": "sub", "participant_id": "sub", "id": "sub"}
_ENTITIES = *RUN_KEYS, "space", "atlas", "desc"


@dataclass(frozen=True)
class LooseFile:
    path: Path
    entities: dict[str, str]
    """By their short keys, in the order of a name."""
    fields: dict[str, str]
    """Every field of the pattern, as it is written in the path."""

    @property
    def participant(self) -> str:
        return f"sub-{self.entities['sub']}"

    @property
    def columns(self) -> dict[str, str]:
        """The fields that are no entities, and so describe the participant."""
        return {name: text for name, text in self.fields.items() if _key(name) not in _ENTITIES}


def fields_of(template: str) -> list[str]:
    return list(dict.fromkeys(_FIELD.findall(template)))


def fill_template(template: str, values: Mapping[str, str]) -> str:
    return _FIELD.sub(lambda field: _bare("sub", values[field[1]]), template)


def find_files(pattern: str, id_template: str | None, task: str, outside: Path) -> list[LooseFile]:
    """`id_template` makes a participant's label from fields; by default it is `{subject}`."""
    pattern = Path(pattern).expanduser().as_posix()
    fields = fields_of(pattern)
    id_template = id_template or next((f"{{{f}}}" for f in fields if _key(f) == "sub"), "")
    if not fields_of(id_template):
        raise UsageError(
            f"{pattern} does not say whose scan a file is. Mark that part of the path, as in "
            "'data/{subject}_series.csv', in quotes; or name the fields with --id."
        )
    for unknown in sorted(set(fields_of(id_template)) - set(fields)):
        raise UsageError(
            f"--id has {{{unknown}}}, which the pattern lacks. {suggest(unknown, fields)}"
        )

    files, unfit = [], []
    for path in _candidates(pattern):
        if not path.is_dir() and not path.resolve().is_relative_to(outside.resolve()):
            if values := _values(pattern, path):
                label = fill_template(id_template, values)
                files.append(LooseFile(path, _entities(path, values, label, task), values))
            else:
                unfit.append(path)
    if not files:
        raise NothingMatchedError(f"No file matches {pattern}. Check the path, and quote it.")
    if unfit:
        logger.warning("Not imported, since their names do not fit: %s.", listing(unfit, 3))
    _check_distinct(files)
    return files


def _key(field: str) -> str:
    return _ALIASES.get(field.casefold(), field.casefold())


def _bare(key: str, text: str) -> str:
    return text.removeprefix(f"{key}-")


def _candidates(pattern: str) -> Iterator[Path]:
    wild = re.sub(r"\*?(\{\w+\}\*?)+", "*", pattern).replace("[", "[[]")
    return map(Path, sorted(glob.glob(wild, recursive=True)))  # noqa: PTH207  # it may be absolute


def _values(pattern: str, path: Path) -> dict[str, str] | None:
    """A label holds no underscore if the name can be read so; two readings are refused."""
    names = fields_of(pattern)
    for label in ("[^/_]", "[^/]"):
        greedy, lazy = (re.fullmatch(_regex(pattern, label, x), path.as_posix()) for x in ("", "?"))
        if greedy and lazy:
            first, second = (dict(zip(names, m.groups(), strict=True)) for m in (greedy, lazy))
            if first != second:
                raise UsageError(
                    f"{path} can be read as {first} or as {second}. Put more of the name in the "
                    "pattern, or use ? for single characters."
                )
            return first
    return None


def _regex(pattern: str, label: str, lazy: str) -> str:
    """Two fields that touch are split where digits start or end."""
    wildcards = {"**/": f"(?:[^/]+/)*{lazy}", "*": f"[^/]*{lazy}", "?": "[^/]"}
    tokens = [token for token in _TOKEN.split(pattern) if token]
    seen: list[str] = []
    pieces = []
    for before, token in pairwise(["", *tokens]):
        if not _FIELD.fullmatch(token):
            pieces.append(wildcards.get(token, re.escape(token)))
        elif token in seen:
            pieces.append(f"(?P=f{seen.index(token)})")
        else:
            body = f"{label if _key(token[1:-1]) in _ENTITIES else '[^/]'}+{lazy}"
            edge = r"(?:(?<=\D)(?=\d)|(?<=\d)(?=\D))" if _FIELD.fullmatch(before) else ""
            pieces.append(f"{edge}(?P<f{len(seen)}>{body})")
            seen.append(token)
    return "".join(pieces)


def _entities(path: Path, values: dict[str, str], label: str, task: str) -> dict[str, str]:
    given = {"task": task} | {_key(name): text for name, text in values.items()} | {"sub": label}
    entities = {key: as_label(_bare(key, given[key])) for key in _ENTITIES if key in given}
    for key, value in entities.items():
        is_number = key in ("run", "echo")
        if not value or (is_number and not value.isdecimal()):
            raise DataError(
                f"{path} gives {given[key]!r} for {key}-, which needs "
                f"{'a number' if is_number else 'letters or digits'}. Change the pattern."
            )
    return entities


def _check_distinct(files: list[LooseFile]) -> None:
    """Two files for one scan, or two people under one label, are never merged."""
    scans: dict[str, LooseFile] = {}
    people: dict[str, LooseFile] = {}
    for file in files:
        same_scan = scans.setdefault(str(file.entities).casefold(), file)
        same_person = people.setdefault(file.participant.casefold(), file)
        differing = [k for k, text in file.columns.items() if same_person.columns[k] != text]
        if differing:
            remedy = f"If they are two people, use --id '{{{differing[0]}}}{{subject}}'"
            remedy += f"; if not, write * for {{{differing[0]}}}."
        elif same_scan is not file or same_person.participant != file.participant:
            remedy = "Add a field that tells them apart, such as {session} or {run}, or use --id."
        else:
            continue
        other = same_person if same_scan is file else same_scan
        raise DataError(
            f"{other.path} and {file.path} have the duplicate id {file.participant}. {remedy}"
        )
