"""Standard streams that may be closed, or piped to a program that stops reading."""

import io
import os
from typing import Any, TextIO


def make_unbreakable(stream: TextIO | None, descriptor: int) -> TextIO:
    """Return a stream that drops what nobody reads, so that the run still writes its results."""
    if stream is None:
        _discard(descriptor)
    file = io.BufferedWriter(_Unbreakable(descriptor, "w", closefd=False))
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(file, encoding, "backslashreplace", line_buffering=True)


class _Unbreakable(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            _discard(self.fileno())
            return len(content)


def _discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    os.set_inheritable(descriptor, True)
