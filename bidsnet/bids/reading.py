"""Opening a user's file, with errors that name it."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bidsnet.errors import DataError, MissingInputError


def require_file(path: Path) -> Path:
    if path.is_symlink() and not path.exists():
        raise MissingInputError(
            f"{path} is a link to a file that has not been fetched. Get it with `datalad get`."
        )
    if not path.is_file():
        raise MissingInputError(f"{path} does not exist, and it is needed.")
    if not os.access(path, os.R_OK):
        raise MissingInputError(f"{path} may not be read. Check its permissions.")
    return path


def first_present(paths: Iterable[Path]) -> Path | None:
    """A link counts even if its file has not been fetched."""
    return next((path for path in paths if os.path.lexists(path)), None)


def read_text(path: Path) -> str:
    try:
        return require_file(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it with that encoding.") from None


def read_json(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        content = json.loads(text)
    except ValueError as error:
        raise DataError(f"{path} is not valid JSON ({error}). Mend it.") from None
    if not isinstance(content, dict):
        raise DataError(f"{path} does not hold a JSON object, as BIDS asks. Mend it.")
    return content


def sidecar_of(path: Path) -> Path:
    return path.with_name(f"{path.name.removesuffix('.gz').rpartition('.')[0]}.json")


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put a file's name on the errors of code that knows only its arrays."""
    try:
        yield
    except DataError as error:
        error.args = (f"{path}: {error}",)
        raise
