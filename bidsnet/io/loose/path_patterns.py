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
    """A file that the pattern matches, with what its path says about it."""

    path: Path
    entities: dict[str, str]
    """Its BIDS entities by their short keys, in the order of a name."""
    fields: dict[str, str]
    """Every field of the pattern, as it is written in the path."""

    @property
    def participant(self) -> str:
        """The id of the person whose scan it is, with `sub-`."""
        return f"sub-{self.entities['sub']}"

    @property
    def columns(self) -> dict[str, str]:
        """The fields that are no entities, and so describe the participant."""
        return {name: text for name, text in self.fields.items() if not _is_entity(name)}


def fields_of(template: str) -> list[str]:
    """List the names of a template's `{fields}`, each once and in order."""
    return list(dict.fromkeys(_FIELD.findall(template)))


def fill_template(template: str, values: Mapping[str, str]) -> str:
    """Put `values` in a template's `{fields}`, each less any leading `sub-`."""
    return _FIELD.sub(lambda field: _strip_key("sub", values[field[1]]), template)


def find_files(pattern: str, id_template: str | None, task: str, outside: Path) -> list[LooseFile]:
    """Find the files that a pattern matches, and whose scans they are.

    Parameters
    ----------
    pattern : str
        A path with `{fields}` and wildcards.
    id_template : str or None
        Makes a participant's label from fields. By default it is `{subject}`.
    task : str
        The task, unless a field gives it.
    outside : Path
        Files in this folder are passed over, since the import writes there.
    """
    pattern = Path(pattern).expanduser().as_posix()
    fields = fields_of(pattern)
    if not id_template:
        id_template = next(("{" + name + "}" for name in fields if _entity_key(name) == "sub"), "")
    if not fields_of(id_template):
        raise UsageError(
            f"{pattern} does not say whose scan a file is. Mark that part of the path, as in "
            "'data/{subject}_series.csv', in quotes; or name the fields with --id."
        )
    if unknown := min(set(fields_of(id_template)) - set(fields), default=None):
        hint = suggest(unknown, fields)
        raise UsageError(f"--id has {{{unknown}}}, which the pattern lacks. {hint}")

    files, unfit = [], []
    for path in _glob_paths(pattern):
        if not path.is_dir() and not path.resolve().is_relative_to(outside.resolve()):
            if values := _read_fields(pattern, path):
                label = fill_template(id_template, values)
                files.append(LooseFile(path, _make_entities(path, values, label, task), values))
            else:
                unfit.append(path)
    if not files:
        raise NothingMatchedError(f"No file matches {pattern}. Check the path, and quote it.")
    if unfit:
        logger.warning("Not imported, since their names do not fit: %s.", listing(unfit, 3))
    _check_distinct(files)
    return files


def _entity_key(field: str) -> str:
    return _ALIASES.get(field.casefold(), field.casefold())


def _is_entity(field: str) -> bool:
    return _entity_key(field) in _ENTITIES


def _strip_key(key: str, text: str) -> str:
    return text.removeprefix(f"{key}-")


def _glob_paths(pattern: str) -> Iterator[Path]:
    wild = re.sub(r"\*?(\{\w+\}\*?)+", "*", pattern).replace("[", "[[]")
    # Path.glob refuses an absolute pattern.
    return map(Path, sorted(glob.glob(wild, recursive=True)))  # noqa: PTH207


def _read_fields(pattern: str, path: Path) -> dict[str, str] | None:
    """Read the pattern's fields from a path; None if it does not fit.

    A label holds no underscore if the name can be read so. Two readings are refused.
    """
    names = fields_of(pattern)
    for label_character in ("[^/_]", "[^/]"):
        greedy = re.fullmatch(_to_regex(pattern, label_character, lazy=""), path.as_posix())
        lazy = re.fullmatch(_to_regex(pattern, label_character, lazy="?"), path.as_posix())
        if greedy and lazy:
            first = dict(zip(names, greedy.groups(), strict=True))
            second = dict(zip(names, lazy.groups(), strict=True))
            if first != second:
                raise UsageError(
                    f"{path} can be read as {first} or as {second}. Put more of the name in the "
                    "pattern, or use ? for single characters."
                )
            return first
    return None


def _to_regex(pattern: str, label_character: str, lazy: str) -> str:
    """Translate a pattern into a regular expression with a group for each field.

    `lazy` is "?" to match as little as possible, or "" to match as much. Two fields that touch are
    split where digits start or end.
    """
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
            character = label_character if _is_entity(token[1:-1]) else "[^/]"
            edge = r"(?:(?<=\D)(?=\d)|(?<=\d)(?=\D))" if _FIELD.fullmatch(before) else ""
            pieces.append(f"{edge}(?P<f{len(seen)}>{character}+{lazy})")
            seen.append(token)
    return "".join(pieces)


def _make_entities(path: Path, values: dict[str, str], label: str, task: str) -> dict[str, str]:
    by_key = {_entity_key(name): text for name, text in values.items()}
    texts = {"task": task, **by_key, "sub": label}
    entities = {key: as_label(_strip_key(key, texts[key])) for key in _ENTITIES if key in texts}
    for key, value in entities.items():
        is_number = key in ("run", "echo")
        if not value or (is_number and not value.isdecimal()):
            needed = "a number" if is_number else "letters or digits"
            raise DataError(
                f"{path} gives {texts[key]!r} for {key}-, which needs {needed}. Change the pattern."
            )
    return entities


def _check_distinct(files: list[LooseFile]) -> None:
    """Refuse two files for one scan, or two people under one label. They are never merged."""
    scans: dict[str, LooseFile] = {}
    people: dict[str, LooseFile] = {}
    for file in files:
        same_scan = scans.setdefault(str(file.entities).casefold(), file)
        same_person = people.setdefault(file.participant.casefold(), file)
        differing = [name for name in file.columns if same_person.fields[name] != file.fields[name]]
        if differing:
            field = "{" + differing[0] + "}"
            remedy = f"If they are two people, use --id '{field}{{subject}}'"
            remedy += f"; if not, write * for {field}."
        elif same_scan is not file or same_person.participant != file.participant:
            remedy = "Add a field that tells them apart, such as {session} or {run}, or use --id."
        else:
            continue
        other = same_person if same_scan is file else same_scan
        raise DataError(
            f"{other.path} and {file.path} have the duplicate id {file.participant}. {remedy}"
        )
