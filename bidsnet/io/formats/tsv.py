"""Large numeric tables as TSV. orjson prints floats exactly, and 20 times as fast as Python."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import orjson

from bidsnet.networks import Hypergraph, MatrixNetwork


def text_rows(rows: Iterable[Sequence[object]]) -> bytes:
    """Format rows of any values as TSV, quoted where they have to be."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode()


def series_tsv(series: np.ndarray, regions: Sequence[str]) -> bytes:
    """Format volumes × regions with every digit, so that reading it back gives the same results."""
    return b"".join([_header(tuple(regions)), _format_numbers(series), b"\n"])


def plain_series(content: bytes, regions: Sequence[str]) -> np.ndarray | None:
    """Parse what `series_tsv` wrote, quicker than the general reader; None for any other text."""
    from bidsnet.numerics.decimals import parse_short_decimals  # which imports numba

    header = _header(tuple(regions))
    if not content.startswith(header):
        return None
    body = content[len(header) :]
    if (values := parse_short_decimals(body, len(regions))) is not None:
        return values
    body = body.rstrip(b"\n")
    if b"/" in body:  # one byte is found far sooner than three
        body = body.replace(b"n/a", b"null")
    if body.translate(None, b"0123456789.eE+-\t\nnul"):
        return None
    try:
        rows = orjson.loads(b"[[" + body.replace(b"\t", b",").replace(b"\n", b"],[") + b"]]")
        return np.array(rows, np.float64).reshape(len(rows), len(regions))
    except ValueError:
        return None


def matrix_tsv(network: MatrixNetwork) -> bytes:
    """Format a matrix in single precision, with its rows named in the column `Node`."""
    rows = _format_numbers(network.matrix.astype(np.float32)).split(b"\n")
    names = _format_cells(tuple(network.regions))
    lines = [name + row + b"\n" for name, row in zip(names, rows, strict=True)]
    return _header(("Node", *network.regions)) + b"".join(lines)


def hyperedges_tsv(network: Hypergraph) -> bytes:
    """Format a hypergraph with one row for each member of each hyper-edge."""
    header = b"centroid\tlevel\tmember\tweight"
    if not len(network.members):
        return header + b"\n"
    names = _format_cells(tuple(network.regions))
    levels = _format_cells(tuple(f"{level:g}" for level in network.levels))
    edges = [b"\n" + name + level for name in names for level in levels]
    pieces = np.empty((len(network.members), 3), object)
    pieces[:, 0] = np.array(edges, object)[network.edge_of_member]
    pieces[:, 1] = np.array(names, object)[network.members]
    pieces[:, 2] = _format_numbers(network.values.astype(np.float32)[None]).split(b"\t")
    return b"".join([header, *pieces.ravel().tolist(), b"\n"])


@lru_cache(maxsize=4)
def _header(regions: tuple[str, ...]) -> bytes:
    return text_rows([regions])


@lru_cache(maxsize=8)
def _format_cells(texts: tuple[str, ...]) -> list[bytes]:
    """Format each text as a cell with its tab, quoted where it has to be."""
    return [text_rows([[text, ""]])[:-1] for text in texts]


def _format_numbers(values: np.ndarray) -> bytes:
    """Format rows of numbers, with no end to the last line."""
    text = orjson.dumps(np.ascontiguousarray(values).ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
    # NumPy swaps the commas several times as fast as `bytes.replace` does.
    letters = np.frombuffer(text, np.uint8)[1:-1].copy()
    commas = np.flatnonzero(letters == ord(","))
    letters[commas] = ord("\t")
    letters[commas[values.shape[1] - 1 :: values.shape[1]]] = ord("\n")
    text = letters.tobytes()
    return text.replace(b"null", b"n/a") if b"n" in text else text
