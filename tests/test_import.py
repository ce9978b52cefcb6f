import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import correlated, files_of, read_table
from hypothesis import given
from hypothesis import strategies as st
from nilearn.connectome import sym_matrix_to_vec
from scipy.io import savemat

from bidsnet import BidsnetError, load_cohort
from bidsnet.io.formats.arrays import read_array
from bidsnet.io.loose.orientation import Outline, settle_layout
from bidsnet.signals.atlas import aal

SERIES = correlated(0, 40, 12)
MATRIX = np.corrcoef(SERIES.T)
NAMES = [f"area {letter}" for letter in "abcdefghijkl"]
BY_VOLUME = "--orientation=volumes-by-regions"


@pytest.fixture(autouse=True)
def in_a_folder_without_atlases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr("bidsnet.io.atlases.catalogue.NamedAtlas.cached", lambda *_: None)


def imported(pattern="*"):
    (path,) = Path("bids").rglob(f"sub-{pattern}.tsv")
    return read_table(path, index_col="Node" if "relmat" in path.name else None)


def loose(*names, values=SERIES):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        np.savetxt(name, values)


def save_v73(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["signals"], file["tr"] = values.T, [[2.0]]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def test_the_abide_sample(cli, shared):
    sample = shared / "data/samples/abide-1d"
    command = "import", sample / "{site}_{subject}_rois_aal.1D", "bids"
    refused = cli(*command, "--atlas=aal90", code=65) + cli(*command, "--atlas=power264", code=65)
    assert refused.count("does not match") == 2 and not Path("bids").exists()
    cli(*command, "--phenotype", *sample.glob("*.csv"))
    series = imported("0050649_task-rest_atlas-AAL116_*")
    np.testing.assert_allclose(series, np.loadtxt(next(sample.glob("CMU*"))))
    assert series.columns[-1] == "Vermis_10"
    people = read_table("bids/participants.tsv", index_col=0)
    assert people.loc["sub-0050649", ["site", "SUB_ID", "DX_GROUP"]].tolist() == ["CMU_a", 50649, 1]
    cohort = load_cohort("bids", "DX_GROUP", classes=["hc=2", "asd=1"])
    assert cohort.class_sizes == {"hc": 4, "asd": 2}
    validator = Path(sys.executable).with_name("bids-validator-deno")
    assert subprocess.run([validator, "bids"], capture_output=True).returncode == 0


def test_files_with_aals_labels_get_its_coordinates_once_it_is_fetched(cli, monkeypatch):
    header = " ".join(map(str, aal(116).indices))
    np.savetxt("01.1D", correlated(0, 40, 116), header=header)
    command, level = ("import", "{subject}.1D", "bids"), ("bids", "out", "participant")
    assert "run `bidsnet atlas fetch aal116`, and then this again" in cli(*command)
    cli(*level, "--connectivity=pearson")

    fetched = replace(aal(116), coordinates=tuple((x, 0.0, 0.0) for x in np.arange(116.0)))
    monkeypatch.setattr(
        "bidsnet.io.atlases.catalogue.NamedAtlas.cached", lambda *_: Path("AAL.nii")
    )
    monkeypatch.setattr("bidsnet.io.atlases.catalogue.NamedAtlas.load", lambda *_: fetched)
    assert "fetch" not in cli(*command)
    cli(*level, "--connectivity=pearson")
    for root in ("bids", "out"):
        assert read_table(f"{root}/atlas-AAL116_dseg.tsv")["x"].tolist() == list(range(116))


def test_the_cni_sample(cli, shared):
    sample = shared / "data/samples/cni-csv"
    command = "import", "--phenotype", *sample.glob("*.csv"), sample / "{subject}/*.csv", "bids"
    assert "orientation is ambiguous" in cli(*command, code=64)
    cli(*command, "--atlas=aal116", "--tr=2.5", "--id_column=Subj")
    expected = np.loadtxt(sample / "sub-046/timeseries_aal.csv", delimiter=",").T
    np.testing.assert_allclose(imported("046*"), expected)
    assert read_table("bids/participants.tsv")["DX"].tolist() == ["ADHD", "Control"]
    cli("bids", "out", "participant", "--connectivity=pearson")
    sidecar = json.loads(next(Path("out").rglob("*timeseries.json")).read_text())
    assert sidecar["SamplingFrequency"] == 0.4


def frame(values):
    return pd.DataFrame(values)


WRITERS = {
    "plain.txt": np.savetxt,
    "matlab.txt": lambda path, x: np.savetxt(path, x, "%25.16e", "\t", "\t\r\n"),
    "commented.1D": lambda path, x: np.savetxt(path, x, header="made by a script\non Monday"),
    "pandas.csv": lambda path, x: frame(x).to_csv(path),
    "counted.tsv": lambda path, x: frame(x).to_csv(path, sep="\t", index=False),
    "european.csv": lambda path, x: frame(x).to_csv(path, sep=";", decimal=",", header=False),
    "r.txt": lambda path, x: (
        frame(x).rename(columns=lambda i: f"V{i + 1}").to_csv(path, sep=" ", index_label=False)
    ),
    "timed.csv": lambda path, x: (
        frame(x).set_axis(0.72 * np.arange(len(x))).to_csv(path, index_label="time")
    ),
    "array.npy": lambda path, x: np.save(path, x.astype(">f8")),
    "old.mat": lambda path, x: savemat(path, {"signals": x, "tr": 2, "note": "text"}),
    "new.mat": save_v73,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_in_either_orientation(cli, name):
    Path("regions.csv").write_text("\n".join(["name", *NAMES]))
    WRITERS[name](Path(f"a_{name}"), SERIES)
    WRITERS[name](Path(f"b_{name}"), SERIES.T)
    for label in "ab":
        Path(f"{label}_{name}").rename(f"{label}_{label}{Path(name).suffix}")
        cli("import", f"{label}_{{subject}}.*", "bids", "--atlas=regions.csv")
        assert list(imported(f"{label}_*")) == NAMES
        np.testing.assert_allclose(imported(f"{label}_*"), SERIES)


def test_labels_settle_the_orientation_and_the_order(cli):
    named = pd.DataFrame(SERIES, columns=NAMES)
    named.T.to_csv("1.csv")
    named.T[::-1].to_csv("2.csv")
    named.rename(columns={"area b": "elsewhere"}).T.to_csv("3.csv")
    assert "3.csv does not have" in cli("import", "{subject}.csv", "bids", code=65)
    np.testing.assert_allclose(imported("2_*")[NAMES], SERIES)
    assert read_table("bids/participants.tsv")["participant_id"].tolist() == ["sub-1", "sub-2"]


def test_an_empty_column_under_a_commented_header_is_a_missing_region():
    Path("1.tsv").write_text("#11\t#14\t#19\n\t1.5\t2\n\t2.5\t1\n\t0.5\t3\n")
    array = read_array(Path("1.tsv"))
    assert array.columns == ("11", "14", "19") and np.isnan(array.values[:, 0]).all()


def test_codes_are_matched_as_a_whole_set(cli):
    codes = [5, 3, 9, 20, 21, 22, 30, 31, 32, 40, 41, 42]
    pd.DataFrame({"index": codes, "name": NAMES}).to_csv("regions.csv", index=False)
    pd.DataFrame(SERIES, columns=[*codes[:-1], 43]).to_csv("s1.csv", index=False)
    command = "import", "s{subject}.csv", "bids", "--atlas=regions.csv"
    assert "does not have the atlas's 12 regions" in cli(*command, code=65)
    assert not Path("bids").exists()
    pd.DataFrame(SERIES, columns=codes).to_csv("s1.csv", index=False)
    cli(*command)
    np.testing.assert_allclose(imported()[NAMES], SERIES)


def test_lengths_that_differ_settle_the_orientation_but_a_lost_region_does_not(cli):
    loose("1.txt", values=SERIES.T)
    loose("2.txt", values=SERIES.T[:-1])
    assert "ambiguous" in cli("import", "{subject}.txt", "bids", code=64)
    loose("2.txt", values=SERIES[:30].T)
    cli("import", "{subject}.txt", "bids")
    np.testing.assert_allclose(imported("2_*"), SERIES[:30])


def test_dpabi_with_the_group_in_the_name_alone(cli):
    for i, name in enumerate(("HC001", "HC002", "MDD001")):
        savemat(f"ROISignals_{name}.mat", {"ROISignals": SERIES + i, "other": np.eye(3)})
    command = "import", "ROISignals_{group}{subject}.mat", "bids"
    assert "duplicate id sub-001. If they are two people, use --id" in cli(*command, code=65)
    Path("ages.csv").write_text("Group,ID,age\nMDD,1,50\nHC,2,40\nHC,1,30\n")
    cli(*command, "--id", "{group}{subject}", "--phenotype=ages.csv")
    people = read_table("bids/participants.tsv")[["participant_id", "group", "age"]]
    expected = [["sub-HC001", "HC", 30], ["sub-HC002", "HC", 40], ["sub-MDD001", "MDD", 50]]
    assert people.to_numpy().tolist() == expected
    np.testing.assert_allclose(imported("MDD001*"), SERIES + 2)


def test_fields_become_entities_and_a_second_import_adds(cli):
    loose("a/Sub_01_pre_run1.txt", "a/Sub_01_post_run2.txt", "b/Sub_02_pre_run1.txt")
    options = "bids", BY_VOLUME, "--task=nback", "--atlas=mine"
    cli("import", "a/Sub_{subject}_{session}_run{run}.txt", *options)
    before = files_of(Path("bids/sub-01"))
    cli("import", "{site}/Sub_{subject}_{session}_run{run}.txt", *options)
    assert files_of(Path("bids/sub-01")) == before
    name = "ses-post/func/sub-01_ses-post_task-nback_run-2_atlas-mine_stat-mean_timeseries.tsv"
    assert name in before and read_table("bids/participants.tsv")["site"].tolist() == ["a", "b"]
    loose("c/01_pre_1.txt", values=SERIES[::-1])
    assert "is there already" in cli("import", "c/{subject}_{session}_{run}.txt", *options, code=65)


VECTORS = {
    "matrix": MATRIX,
    "zero diagonal": MATRIX - np.eye(12),
    "upper": MATRIX[np.triu_indices(12, 1)],
    "lower": MATRIX[np.tril_indices(12, -1)][None],
    "with diagonal": MATRIX[np.triu_indices(12)],
    "nilearn": sym_matrix_to_vec(MATRIX),
}


@pytest.mark.parametrize("form", VECTORS)
def test_matrices_and_their_triangles(cli, form):
    loose("1.txt", values=VECTORS[form])
    cli("import", "{subject}.txt", "bids")
    np.testing.assert_allclose(imported(), MATRIX, atol=1e-6)
    cli("bids", "out", "participant")
    assert len(list(Path("out").rglob("*_hyperedges.tsv"))) == 1


@given(seed=st.integers(0, 999), regions=st.integers(4, 30), is_upper=st.booleans())
def test_a_triangle_is_read_rightly_or_refused(tmp_path_factory, seed, regions, is_upper):
    matrix = np.corrcoef(correlated(seed, 60, regions).T)
    path = tmp_path_factory.getbasetemp() / "triangle.npy"
    np.save(path, matrix[np.triu_indices(regions, 1) if is_upper else np.tril_indices(regions, -1)])
    array = read_array(path)
    try:
        layout = settle_layout([Outline.of(array, None)], None, None, None, None, None, None)
    except BidsnetError as error:
        assert "--triangle" in str(error)
        given = "upper" if is_upper else "lower"
        layout = settle_layout([Outline.of(array, None)], None, None, None, None, given, None)
    np.testing.assert_allclose(layout.values(array), matrix)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("1.txt", lambda p: np.savetxt(p, np.full(11, 0.5)), "not the upper or lower triangle"),
        ("1.txt", lambda p: p.write_text("1.5 2\n3 4.5\n2 5\n6\n"), "line 4 has 1 values"),
        ("1.csv", lambda p: p.write_text("1.5,2\n#DIV/0!,4.5\n2,5\n"), "line 2, column '1'"),
        ("1.txt", lambda p: p.write_text("# nothing\n"), "holds no numbers"),
        ("1.npy", lambda p: np.save(p, np.array([print, 1], object)), "not a whole .npy"),
        ("1.npy", lambda p: np.save(p, np.ones((3, 4, 5))), "a file of its own"),
        ("1.mat", lambda p: p.write_bytes(b"MATLAB"), "not a whole .mat"),
        ("1.mat", lambda p: savemat(p, {"a": SERIES, "b": SERIES}), "a, b. Name the one"),
    ],
)
def test_bad_files_are_named_and_nothing_is_written(cli, name, write, message):
    write(Path(name))
    assert message in cli("import", "{subject}.*", "bids", code=65)
    assert not Path("bids").exists()


def test_covariances_are_refused(cli):
    np.savetxt("1.txt", 3 * MATRIX)
    assert "Covariances cannot be imported" in cli("import", "{subject}.*", "bids", code=64)
    assert not Path("bids").exists()


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("*.txt bids", 64, "whose scan"),
        ("{subject}.csv bids", 18, "No file matches"),
        ("{a}_{subject}_1.txt bids --id={b}", 64, "the pattern lacks"),
        ("{subject}_*.txt bids", 65, "duplicate id sub-x"),
        ("{a}_{b}.txt bids --id={a}", 64, "can be read as"),
        ("x_{subject}_1.txt .", 73, "holds other data"),
        ("x_{subject}_1.txt bids --tr=2000", 64, "in seconds"),
        ("x_{subject}_1.txt bids --atlas=absent.tsv", 66, "neither a file"),
    ],
)
def test_mistakes_in_the_command(cli, line, code, message):
    loose("x_1_1.txt", "x_1_2.txt")
    assert message in cli("import", *line.split(), code=code)
    assert not Path("bids").exists()


def test_phenotype_tables_are_joined_by_id(cli):
    loose("007.txt", "008.txt", "009.txt")
    pd.DataFrame({"Subject": [8, 7, 5], "dx": ["hc", "<b>", "hc"]}).to_excel("a.xlsx", index=False)
    Path("b.tsv").write_text("participant_id\tDX\tage\nsub-007\t\t9\nsub-008\tHC\t\n")
    command = "import", "{subject}.txt", "bids", BY_VOLUME, "--phenotype", "a.xlsx"
    assert "without a row of phenotypes: sub-009" in cli(*command, "b.tsv")
    table = read_table("bids/participants.tsv", keep_default_na=False, dtype=str)
    assert table[["dx", "age"]].to_numpy().tolist() == [["<b>", "9"], ["HC", "n/a"], ["n/a", "n/a"]]
    for content, code, message in (
        ("id,dx\n7,mdd\n", 65, "'mdd', but a path or another column gives '<b>'"),
        ("id,iq\n7,100\n7,101\n", 65, "duplicate id sub-007, in the lines 2, 3"),
        ("code,iq\n7,100\n", 64, "--id-column"),
        ("id,subject\n7,8\n8,7\n", 64, "they differ"),
    ):
        Path("c.csv").write_text(content)
        assert message in cli(*command, "c.csv", code=code)
