from datetime import date

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bidsnet import BidsnetError, Signals
from bidsnet.io.formats.series import read_matrix, read_series, read_volumes
from bidsnet.io.formats.tables import read_table
from bidsnet.io.formats.tsv import plain_series, series_tsv

CELLS = [
    "1.5",
    "-2",
    "3e2",
    "n/a",
    "0.1",
    "",
    "1,5",
    "true",
    "01",
    "1e999",
    "12345678901234567890123",
]
CLEAN = "a\tb\tc\n1.5\tn/a\t-2\n0.25\tn/a\t3e2\n7\tn/a\t8\n"
VALUES = [[1.5, np.nan, -2], [0.25, np.nan, 300], [7, np.nan, 8]]
SPELLINGS = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ", "),
    "spaces": CLEAN.replace("\t", "  "),
    "European": CLEAN.replace("\t", ";").replace(".", ","),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\t\t\n"),
    "title": "Region means, version 2\t\t\n\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", "\t\t\n"),
    "upper case": CLEAN.upper(),
    "other order": "c\ta\tb\n-2\t1.5\t\n300\t.25\tNaN\n8\t7\tNA",
    "row numbers": "\ta\tb\tc\n0\t1.5\t\t-2\n1\t.25\t\t300\n2\t7\t\t8\n",
    "a censored volume": CLEAN + "n/a\tn/a\tn/a\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.tsv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_series(saved, spelling):
    np.testing.assert_array_equal(read_series(saved(SPELLINGS[spelling]), "abc"), VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"a\tb\x81\x8d\tc\n", "not text in UTF-8"),
        (CLEAN[6:].replace("n/a", "0.5").replace("-2", "2.5"), "starts with numbers"),
        (CLEAN.replace("c", "d", 1), "lacks c; it has the unknown d"),
        (CLEAN.replace("c", "a", 1), "repeats a"),
        (CLEAN + "1\t2\n", "line 5 has 2 values"),
        (CLEAN.replace("7", "seven"), "line 4, column 'a': 'seven'"),
        ("a;b;c\n1,250;2;3\n4;5;6\n", "'1,250' is not a plain number"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(saved, content, message):
    with pytest.raises(BidsnetError, match=rf"table\.tsv.*{message}"):
        read_series(saved(content), "abc")


def test_the_header_is_found_by_its_key(saved):
    path = saved("Study\tA\nExported\ttoday\nParticipant ID\tGroup\n01\tHC\n")
    table = read_table(path, ["participant_id"])
    assert (table.texts("participant_id"), table.texts("group")) == (["01"], ["HC"])


def test_a_workbook_reads_as_its_text_would(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "people.xlsx"
    rows = [["Our study"], [], ["ID", "Age", "Seen"], [50772, 9.5, date(2020, 1, 2)], [], ["007"]]
    for row in rows:
        book.active.append(row)
    book.create_sheet().append(["other"])
    book.save(path)
    table = read_table(path)
    assert table.header == ["ID", "Age", "Seen"] and table.lines == [4, 6]
    assert table.rows == [["50772", "9.5", "2020-01-02"], ["007", "", ""]]
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(BidsnetError, match="not a whole workbook"):
        read_table(path)


@given(values=arrays(float, (4, 3), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_written_series_read_back_exactly(tmp_path_factory, values):
    names = ['a "quoted", name', "<script>", "ü\tx"]
    path = tmp_path_factory.getbasetemp() / "round-trip.tsv"
    path.write_bytes(series_tsv(values, names))
    np.testing.assert_array_equal(read_volumes(path, names), values)


def test_matrix_rows_and_columns_are_matched_by_name(saved):
    path = saved("Node\tb\ta\tc\nc\t.3\t.2\t1\na\t.1\t1\t.2\nb\t1\t.1\t.3\n")
    assert read_matrix(path, "abc").tolist() == [[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]]


def test_rounded_matrices_are_repaired_and_averaged_as_fisher_z():
    generator = np.random.default_rng(0)
    names = list(map(str, range(30)))
    rounded = np.corrcoef(generator.normal(size=(30, 10))).round(3)
    assert np.linalg.eigvalsh(rounded)[0] < -1e-4
    repaired = Signals.from_matrices([rounded], names).correlation
    assert np.linalg.eigvalsh(repaired)[0] > -1e-12 and (repaired.diagonal() == 1).all()
    np.testing.assert_allclose(repaired, rounded, atol=2e-3)
    pair = [np.array([[1, r], [r, 1]]) for r in (0.2, 0.9)]
    expected = np.tanh(np.arctanh([0.2, 0.9]).mean())
    assert Signals.from_matrices(pair, "ab").correlation[0, 1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]], "eigenvalue"),
        ([[1, 0.5, 0.1], [0.2, 1, 0.1], [0.1, 0.1, 1]], "not symmetric"),
        ([[0, 1.5, 0.1], [1.5, 0, 0.1], [0.1, 0.1, 0]], "beyond ±1"),
    ],
)
def test_what_is_no_correlation_matrix_is_refused(matrix, message):
    with pytest.raises(BidsnetError, match=message):
        Signals.from_matrices([np.array(matrix)], "abc")


@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), max_size=4))
def test_the_quick_reader_agrees_with_the_general_one_or_declines(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("series") / "series.tsv"
    path.write_text("".join("\t".join(row) + "\n" for row in [["a", "b"], *rows]))
    if (found := plain_series(path.read_bytes(), ["a", "b"])) is not None:
        np.testing.assert_array_equal(found, read_table(path).numbers())
