"""Errors that a user can mend. Each message gives the cause and the remedy."""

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
