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
    """A mistake in the input. The command line prints its message without a traceback.

    Examples
    --------
    >>> import bidsnet
    >>> try:
    ...     bidsnet.make_step("ridge", alhpa=1)
    ... except bidsnet.BidsnetError as error:
    ...     print(error)
    ridge has no parameter 'alhpa'. Did you mean 'alpha'?
    """

    exit_code = ExitCode.FAILURE


class UsageError(BidsnetError):
    """An option or an argument is wrong."""

    exit_code = ExitCode.USAGE


class UnknownLevelError(BidsnetError):
    """The analysis level is neither participant nor group."""

    exit_code = ExitCode.UNKNOWN_LEVEL


class InvalidBidsError(BidsnetError):
    """The dataset's layout cannot be read."""

    exit_code = ExitCode.INVALID_BIDS


class NothingMatchedError(BidsnetError):
    """The filters leave no scan."""

    exit_code = ExitCode.NOTHING_MATCHED


class DataError(BidsnetError):
    """A file or an array holds what cannot be used."""

    exit_code = ExitCode.BAD_DATA


class UnusableScanError(DataError):
    """The files are sound, but too little of the scan is left to analyse."""

    def __init__(self, message: str, cause: str = "too little usable signal") -> None:
        super().__init__(message)
        self.cause = cause
        """Words that follow "excluded for", alike for all scans that are excluded in this way."""


class MissingInputError(BidsnetError):
    """A file that is needed is not there."""

    exit_code = ExitCode.MISSING_INPUT


class OutputError(BidsnetError):
    """A result cannot be written without harm to what is there."""

    exit_code = ExitCode.CANNOT_CREATE
