"""Whether this process is the `bidsnet` command, and not a user's program that imports it."""

from contextvars import ContextVar

IS_THE_COMMAND = ContextVar("is_the_command", default=False)
