"""Large numeric tables as TSV. orjson prints floats exactly, and 20 times as fast as Python."""

import csv
import io
from collections.abc import Iterable, Sequence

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
    return text_rows([regions]) + b"\n".join(_format_numbers(series)) + b"\n"


def plain_series(content: bytes, regions: Sequence[str]) -> np.ndarray | None:
    """Parse what `series_tsv` wrote, quicker than the general reader; None for any other text."""
    header = text_rows([regions])
    body = content[len(header) :].rstrip(b"\n")
    if b"/" in body:  # one byte is found far sooner than three
        body = body.replace(b"n/a", b"null")
    if not content.startswith(header) or body.translate(None, b"0123456789.eE+-\t\nnul"):
        return None
    try:
        rows = orjson.loads(b"[[" + body.replace(b"\t", b",").replace(b"\n", b"],[") + b"]]")
        return np.array(rows, np.float64).reshape(len(rows), len(regions))
    except ValueError:
        return None


def matrix_tsv(network: MatrixNetwork) -> bytes:
    """Format a matrix in single precision, with its rows named in the column `Node`."""
    rows = _format_numbers(network.matrix.astype(np.float32))
    names = _format_cells(network.regions)
    lines = [name + row + b"\n" for name, row in zip(names, rows, strict=True)]
    return text_rows([["Node", *network.regions]]) + b"".join(lines)


def hyperedges_tsv(network: Hypergraph) -> bytes:
    """Format a hypergraph with one row for each member of each hyper-edge."""
    header = b"centroid\tlevel\tmember\tweight"
    if not len(network.members):
        return header + b"\n"
    names = _format_cells(network.regions)
    levels = _format_cells([f"{level:g}" for level in network.levels])
    edges = [b"\n" + name + level for name in names for level in levels]
    pieces = np.empty((len(network.members), 3), object)
    pieces[:, 0] = np.array(edges, object)[network.edge_of_member]
    pieces[:, 1] = np.array(names, object)[network.members]
    pieces[:, 2] = _format_numbers(network.values.astype(np.float32)[None])[0].split(b"\t")
    return b"".join([header, *pieces.ravel().tolist(), b"\n"])


def _format_cells(texts: Sequence[str]) -> list[bytes]:
    """Format each text as a cell with its tab, quoted where it has to be."""
    return [text_rows([[text, ""]])[:-1] for text in texts]


def _format_numbers(values: np.ndarray) -> list[bytes]:
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[2:-2].replace(b"null", b"n/a").replace(b",", b"\t").split(b"]\t[")
