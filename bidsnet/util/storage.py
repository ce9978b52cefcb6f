"""The one write rule, the one cache rule, and how an input file is recognised again."""

import hashlib
import io
import os
import secrets
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from isal import isal_zlib

_LARGEST_HASHED_FILE = 16 * 2**20
_CHECKSUM_BYTES = 8


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in any `OSError` that the block raises.

    The error of a full disk names no file, and so does not say which disk is full.
    """
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write to a temporary name, then rename, so that `path` is whole or absent."""
    folder = path.parent
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    prefix = f".{hashlib.sha256(path.name.encode()).hexdigest()[:16]}."
    while True:
        temporary = path.with_name(f"{prefix}{secrets.token_hex(6)}.partial")
        try:
            with writing(path):
                temporary.write_bytes(content.encode() if isinstance(content, str) else content)
            with suppress(FileNotFoundError):  # swept by a job that has just written `path` too
                temporary.replace(path)
                break
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(prefix):  # left by a run that was killed
                Path(entry).unlink(missing_ok=True)


def json_bytes(value: Any) -> bytes:
    """Encode a value as indented JSON. What JSON cannot hold is written as its `repr`."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps(value, default=repr, option=options)


def write_json(path: Path, value: Any) -> None:
    """Write a value as indented JSON, so that `path` is whole or absent."""
    write_atomically(path, json_bytes(value))


def read_written_json(path: Path) -> Any:
    """Read a JSON file that bidsnet wrote.

    The result is None if the file is absent or damaged, and so has to be made again.
    """
    with suppress(OSError, ValueError):
        return orjson.loads(path.read_bytes())
    return None


def fingerprint(path: Path) -> str:
    """Identify a file by a digest of its content or, for a large image, by its size and time."""
    status = path.stat()
    if status.st_size > _LARGEST_HASHED_FILE:
        return f"{status.st_size}-{status.st_mtime_ns}"
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass(frozen=True)
class Cache:
    """A folder of results by key, as plain arrays and JSON. Loading one never runs code.

    Each file ends in a checksum. One that fails it counts as absent, and so is made again.
    """

    folder: Path

    @classmethod
    def of_run(cls, output_dir: Path, work_dir: Path | None) -> Self:
        """The cache of a run: `--work-dir`, or else a hidden folder among the outputs."""
        return cls(work_dir or output_dir / ".cache")

    def load_array(self, key: str) -> np.ndarray | None:
        """Return the array that is stored under `key`, or None."""
        content = self._read(key, "npy")
        with suppress(ValueError, EOFError):
            return None if content is None else np.load(io.BytesIO(content), allow_pickle=False)
        return None

    def has_array(self, key: str) -> bool:
        """Tell whether an undamaged array is stored under `key`."""
        return self._read(key, "npy") is not None

    def save_array(self, key: str, array: np.ndarray) -> None:
        """Store an array under `key`."""
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        self._write(key, "npy", buffer.getvalue())

    def load(self, key: str) -> Any:
        """Return the JSON value that is stored under `key`, or None."""
        content = self._read(key, "json")
        return None if content is None else orjson.loads(content[:-_CHECKSUM_BYTES])

    def save(self, key: str, value: Any) -> None:
        """Store a value under `key`, as JSON."""
        self._write(key, "json", json_bytes(value))

    def _read(self, key: str, extension: str) -> bytes | None:
        """Read a file, if it is whole. The content ends in the checksum, which NumPy ignores."""
        try:
            content = self._path(key, extension).read_bytes()
        except FileNotFoundError:
            return None
        body = memoryview(content)[:-_CHECKSUM_BYTES]
        is_whole = content[-_CHECKSUM_BYTES:] == _checksum(key, body)
        return content if is_whole else None

    def _write(self, key: str, extension: str, content: bytes) -> None:
        write_atomically(self._path(key, extension), content + _checksum(key, content))

    def _path(self, key: str, extension: str) -> Path:
        return self.folder / key[:2] / f"{key}.{extension}"


class ScratchRows:
    """The rows of a large table, in a file that is gone as soon as this object or process is."""

    def __init__(self, blocks: Iterable[np.ndarray], folder: Path) -> None:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for block in blocks:
                self._file.write(np.ascontiguousarray(block).data)
            self._file.flush()
        self._n_columns, self._dtype = block.shape[1], block.dtype

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        gathered = np.empty((len(rows), self._n_columns), self._dtype)
        for row, values in zip(rows.tolist(), gathered, strict=True):
            self._file.seek(row * values.nbytes)
            self._file.readinto(values)
        return gathered


def _checksum(key: str, content: bytes | memoryview) -> bytes:
    return b"%08x" % isal_zlib.crc32(content, isal_zlib.crc32(key.encode()))
