"""Opening a user's file, with errors that name it."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bidsnet.errors import DataError, MissingInputError

_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


def require_file(path: Path) -> Path:
    """Return `path` if it is a readable file, or else raise an error that says why it is not."""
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
    """Return the first path that exists. A link counts even if its file has not been fetched."""
    return next((path for path in paths if os.path.lexists(path)), None)


def read_text(path: Path) -> str:
    """Read text in UTF-8, or as Excel saves it: in Windows-1252 or UTF-16.

    Every kind of line ending becomes \\n.
    """
    from charset_normalizer import from_bytes

    content = require_file(path).read_bytes()
    # Codes and numbers read like noise, so any encoding that fits counts, in our order.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    best = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if best is None:
        raise DataError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(best).replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    text = read_text(path)
    try:
        content = json.loads(text)
    except ValueError as error:
        raise DataError(f"{path} is not valid JSON ({error}). Mend it.") from None
    if not isinstance(content, dict):
        raise DataError(f"{path} does not hold a JSON object, as BIDS asks. Mend it.")
    return content


def sidecar_of(path: Path) -> Path:
    """Return the path of a file's JSON sidecar, whether or not that exists."""
    return path.with_name(f"{path.name.removesuffix('.gz').rpartition('.')[0]}.json")


@contextmanager
def naming_in_errors(path: Path) -> Iterator[None]:
    """Put a file's name on the errors of code that knows only its arrays."""
    try:
        yield
    except DataError as error:
        error.args = (f"{path}: {error}",)
        raise
