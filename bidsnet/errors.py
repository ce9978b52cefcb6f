"""Errors that a user can mend. Each message gives the cause and the remedy."""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class ExitCode(IntEnum):
    """The codes that the BIDS Apps execution specification recommends."""

    OK = 0
    FAILURE = 1
    INVALID_BIDS = 16
    UNKNOWN_LEVEL = 17
    NOTHING_MATCHED = 18
    USAGE = 64
    BAD_DATA = 65
    MISSING_INPUT = 66
    CANNOT_CREATE = 73
    IO = 74
    INTERRUPTED = 130


class BidsnetError(ValueError):
    """The base of all errors that the command line prints without a traceback."""

    exit_code = ExitCode.FAILURE


class UsageError(BidsnetError):
    exit_code = ExitCode.USAGE


class UnknownLevelError(BidsnetError):
    exit_code = ExitCode.UNKNOWN_LEVEL


class InvalidBidsError(BidsnetError):
    exit_code = ExitCode.INVALID_BIDS


class NothingMatchedError(BidsnetError):
    exit_code = ExitCode.NOTHING_MATCHED


class DataError(BidsnetError):
    exit_code = ExitCode.BAD_DATA


class UnusableScanError(DataError):
    """The files are sound, but too little of the scan is left to analyse."""

    def __init__(self, message: str, cause: str = "too little usable signal") -> None:
        super().__init__(message)
        self.cause = cause
        """Words that follow "excluded for", alike for all scans that are excluded in this way."""


class MissingInputError(BidsnetError):
    exit_code = ExitCode.MISSING_INPUT


class OutputError(BidsnetError):
    exit_code = ExitCode.CANNOT_CREATE


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Join values with commas, and count those past the limit."""
    texts = [str(value) for value in values]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def suggest(given: str, choices: Iterable[str]) -> str:
    """A sentence with the choices nearest to a misspelt name, or with all if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(given.casefold(), by_folded)
    if near:
        return f"Did you mean {' or '.join(repr(by_folded[name]) for name in near)}?"
    return f"The choices are: {listing(by_folded.values(), 30) or 'none'}."


def counted_in(count: int, name: str) -> str:
    """A class's size, in words that a numeric name does not blur."""
    return f"{count} in class {name}" if name[:1] in "0123456789-" else f"{count} {name}"
