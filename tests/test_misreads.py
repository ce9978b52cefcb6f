"""Files as people and programs really write them are read rightly, or refused with the cause."""

import gzip
import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
from helpers import correlated, edit_table, read_table, series_path, write_cohort, write_table
from hypothesis import given
from hypothesis import strategies as st
from runs import Run
from scipy.io import savemat

from bidsnet import BidsnetError, evaluate, load_cohort
from bidsnet.io.formats import tables
from bidsnet.io.formats.arrays import read_array
from bidsnet.io.formats.placeholders import doubtful_numbers, doubtful_texts

PEARSON = "participant", "--connectivity=pearson", "--no-scan-reports"
BY_ROWS = "--orientation=volumes-by-regions"


def with_column(data, **columns):
    edit_table(data / "participants.tsv", lambda table: table.assign(**columns))
    return data


def stored(root, pattern="*_timeseries.tsv", **options):
    return read_table(min(root.rglob(pattern)), **options)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*range(18, 31), -1, -4], {-1, -4}),
        ([*range(21), -1, -9], {-9}),
        ([*range(21), 77, 88, 99, 998], {77, 88, 99, 998}),
        ([1.5, 2.5, 3, -99.9, 1.7e308], {-99.9, 1.7e308}),
        ([*range(18, 31), -1, -2, -3, -4, -10], {-1, -2, -3, -4, -10}),
        ([*range(18, 31), 88, 995, 999, -666], {88, 995, 999, -666}),
        ([*range(20, 61), 99], {99}),
        ([*range(50), -9], {-9}),
        (range(85, 100), set()),
        ([*range(18, 31), 66, 95], set()),
        (range(-6, 7), set()),
        ([*range(60, 120), 77, 99], set()),
    ],
)
def test_codes_in_a_score_do_not_hide_each_other(values, codes):
    assert doubtful_numbers(np.array(values, float)) == codes


@pytest.mark.parametrize(
    ("keys", "codes"),
    [
        ("control patient - ? unknown", "- ? unknown"),
        ("1 2 -9", "-9"),
        ("1 2 -1", "-1"),
        ("0 1 9 99", "9 99"),
        ("+ -", ""),
        ("-1 1", ""),
        ("1 2 3 4 5 6 7 8 9", ""),
    ],
)
def test_what_may_be_a_placeholder_among_categories(keys, codes):
    assert doubtful_texts(set(keys.split())) == set(codes.split())


def test_a_placeholder_is_missing_if_certain_and_else_refused_until_declared(data):
    labels = [".", ".a", "#NULL!", "-", *["control", "patient"] * 16]
    with pytest.raises(BidsnetError, match=r"line 5 has - .*--missing=-"):
        load_cohort(with_column(data, diagnosis=labels), "diagnosis", n_cpus=1)
    for option in ({"missing": "-"}, {"classes": ["control", "patient"]}):
        cohort = load_cohort(data, "diagnosis", n_cpus=1, **option)
        assert cohort.class_sizes == {"control": 16, "patient": 16}


def test_a_dash_is_no_family_and_no_site(data):
    cohort = load_cohort(with_column(data, lab=["-", *"AB" * 17, "-"]), "diagnosis", n_cpus=1)
    for option in ({"keep_together": "lab"}, {"cv": "by:lab"}):
        with pytest.raises(BidsnetError, match="--missing=-"):
            evaluate(cohort, **option)


NOTES = st.sampled_from(['"', '"good" scan', "5' 11\"", "F84.0; F90.0", "café", "€5", "ok", '"a'])


@given(
    st.lists(st.tuples(NOTES, NOTES), min_size=2, max_size=8),
    st.sampled_from("\t,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_no_row_vanishes_whatever_its_quotes_and_encoding(tmp_path_factory, notes, mark, encoding):
    path = tmp_path_factory.getbasetemp() / "notes.txt"
    rows = [[str(number), first, "x", second] for number, (first, second) in enumerate(notes)]
    lines = [mark.join(row) for row in [["id", "a", "b", "c"], *rows]]
    path.write_bytes("\r\n".join([*lines, ""]).encode(encoding))
    assert tables.read_table(path, ["id"]).rows == rows


def test_a_quoted_cell_may_hold_separators_and_lines(tmp_path):
    notes = ["one, two", 'a "b"', "first\nsecond, third", "one\ntwo, three, four", '"', ", x"]
    pd.DataFrame({"id": range(6), "n": 1, "note": notes}).to_csv(tmp_path / "t.csv", index=False)
    assert tables.read_table(tmp_path / "t.csv", ["id"]).texts("note") == notes


def test_text_that_looks_equal_is_one_class(data):
    labels = ["control", "d\u00e9p", "control", "de\u0301p", "control\u200b", "D\u00c9P"] * 6
    cohort = load_cohort(with_column(data, diagnosis=labels), "diagnosis", n_cpus=1)
    assert list(cohort.class_sizes.values()) == [18, 18]


@pytest.mark.parametrize("form", ["{}.00", "sub_{:03d}", "SUB-{}"])
def test_ids_as_other_programs_write_them(data, tmp_path, form):
    table = pd.DataFrame({"record_id": [form.format(n) for n in range(1, 37)], "n": range(36)})
    table.to_csv(tmp_path / "redcap.csv", index=False)
    cohort = load_cohort(data, "n", phenotype=tmp_path / "redcap.csv", n_cpus=1)
    assert cohort.labels.tolist() == list(range(36))


@pytest.mark.parametrize("place", ["raw/derivatives/fmriprep", "elsewhere"])
def test_a_derivative_finds_the_raw_datasets_participants(tmp_path, place):
    data, raw = write_cohort(tmp_path / place, 8), tmp_path / "raw"
    for folder in data.glob("sub-*"):
        (raw / folder.name).mkdir(parents=True)
    (data / "participants.tsv").rename(raw / "participants.tsv")
    if place == "elsewhere":
        links = {"Name": "fMRIPrep", "DatasetLinks": {"raw": str(raw)}}
        (data / "dataset_description.json").write_text(json.dumps(links))
    assert len(load_cohort(data, "diagnosis", n_cpus=1).labels) == 8


def test_eleven_classes(tmp_path):
    data = with_column(write_cohort(tmp_path, 66), kind=[f"kind {n % 11}" for n in range(66)])
    pipelines = ["auto", "pearson+edges+ks+logistic"]
    results = evaluate(load_cohort(data, "kind", n_cpus=1), pipelines, cv="kfold:2", permutations=0)
    assert len(results.confusion) == 2 * 11**2


SERIES = correlated(0, 60, 8)
COUNTED = {
    "an index from 5": lambda table: table.set_axis(range(5, 65)).reset_index(names=""),
    "a censored index": lambda table: table.set_axis(np.r_[3:30, 35:68]).reset_index(names=""),
    "two indices": lambda table: table.reset_index(names="Unnamed: 0").reset_index(names=""),
    "seconds, last": lambda table: table.assign(onset=10.4 + 0.8 * np.arange(60)),
}


@pytest.mark.parametrize("form", COUNTED)
def test_a_column_that_counts_is_no_region(cli, tmp_path, out, form):
    table = COUNTED[form](pd.DataFrame(SERIES).add_prefix("Area"))
    table.to_csv(tmp_path / "01.csv", index=False)
    cli("import", tmp_path / "{subject}.csv", tmp_path / "imported", "--n-cpus=1")
    write_table(series_path(tmp_path / "stored", "01"), table)
    cli(tmp_path / "stored", out, *PEARSON)
    for root in (tmp_path / "imported", out):
        np.testing.assert_allclose(stored(root), SERIES)


def test_numbers_on_both_axes_settle_no_orientation(cli, tmp_path, out):
    pd.DataFrame(SERIES)[5:].to_csv(tmp_path / "01.csv")
    command = "import", tmp_path / "{subject}.csv", out, "--n-cpus=1"
    assert "ambiguous" in cli(*command, code=64)
    cli(*command, BY_ROWS)
    np.testing.assert_allclose(stored(out), SERIES[5:])


def test_athenas_file(cli, shared, out):
    folder = shared / "data/samples/athena-1d"
    cli("import", folder / "sfnwmrda{subject}_session_1_rest_1_cc200_TCs.1D", out, "--n-cpus=1")
    expected = read_table(next(folder.glob("*.1D"))).iloc[:, 2:]
    np.testing.assert_allclose(stored(out), expected)
    assert stored(out).columns[:3].tolist() == ["1", "3", "4"]


@pytest.mark.parametrize("diagonal", [np.nan, np.inf, 0])
@pytest.mark.parametrize("half", [False, True])
def test_what_matrices_hold_is_settled_for_the_whole_set(cli, tmp_path, out, diagonal, half):
    weak = np.corrcoef(np.random.default_rng(0).normal(size=(8, 60)))
    for name, r in (("1", weak), ("2", np.corrcoef(SERIES.T))):
        z = np.arctanh(r - np.eye(8))
        z = np.triu(z) if half else z
        np.fill_diagonal(z, diagonal)
        savemat(tmp_path / f"{name}.mat", {"Z": z, "SE": np.ones(8)})
    command = "import", tmp_path / "{subject}.mat", out, "--n-cpus=1"
    assert "--values fisher-z" in cli(*command, code=64) and not out.exists()
    cli(*command, "--values=fisher-z")
    np.testing.assert_allclose(stored(out, "*_relmat.tsv", index_col=0), weak, atol=1e-6)


def test_only_real_distinct_volumes_count(cli, tmp_path, out):
    padded = np.vstack([SERIES[:30], np.zeros((9, 8)), SERIES[30:], SERIES[-1], SERIES[:5]])
    write_table(series_path(tmp_path / "data", "01"), pd.DataFrame(padded).add_prefix("R"))
    cli(tmp_path / "data", out, *PEARSON)
    sidecar = json.loads(min(out.rglob("*_timeseries.json")).read_text())
    assert sidecar["NumberOfVolumes"] == 60 and sidecar["DiscardedVolumes"][:2] == [31, 32]
    np.testing.assert_allclose(stored(out), SERIES)


def test_a_run_that_is_there_twice_counts_once(data):
    shutil.copy(series_path(data, "01"), series_path(data, "01", "task-rest_run-2"))
    series_path(data, "01").rename(series_path(data, "01", "task-rest_run-1"))
    cohort = load_cohort(data, "diagnosis", where="volumes_kept == 60", n_cpus=1)
    assert len(cohort.labels) == 36 and "is a copy of" in cohort.table["reason"][0]


@pytest.mark.parametrize("key", ["filt", "rec", "echo"])
def test_versions_of_one_acquisition_are_not_joined(cli, tmp_path, out, key):
    for value in "12":
        path = series_path(tmp_path / "data", "01", f"task-rest_{key}-{value}")
        write_table(path, pd.DataFrame(SERIES[: 30 * int(value)]).add_prefix("R"))
    assert f'{{"bold": {{"{key}": "1"}}}}' in cli(tmp_path / "data", out, *PEARSON, code=65)
    (tmp_path / "one.json").write_text(json.dumps({"bold": {key: "1"}}))
    cli(tmp_path / "data", out, *PEARSON, "--bids-filter-file", tmp_path / "one.json")
    assert len(stored(out)) == 30


def test_atlases_that_differ_in_case_stay_distinct(cli, tmp_path, out):
    for label, count in (("AAL", 5), ("aal", 8)):
        name = f"sub-01/func/sub-01_task-rest_atlas-{label}_timeseries.tsv"
        write_table(tmp_path / "data" / name, pd.DataFrame(SERIES[:, :count]).add_prefix("R"))
    for label, count in (("aal", 8), ("AAL", 5)):
        assert f"{count} regions of {label}" in cli(
            tmp_path / "data", out, *PEARSON, "--atlas", label
        )
    assert "could be AAL or aal" in cli(tmp_path / "data", out, *PEARSON, "--atlas=Aal", code=64)


def test_halfpipe_with_an_atlas_whose_values_have_gaps(cli, tmp_path, out):
    values, folder = np.array([1, 2, 5, 9]), tmp_path / "data/sub-01/func/task-rest"
    series = np.full((60, 9), np.nan)
    series[:, values - 1] = SERIES[:, :4]
    folder.mkdir(parents=True)
    path = folder / "sub-01_task-rest_feature-f_atlas-A_timeseries.tsv"
    np.savetxt(path, series, delimiter="\t")
    path.with_suffix(".json").write_text(json.dumps({"Coverage": [1, 1, 0, 0, 1, 0, 0, 0, 0.2]}))
    write_table(
        tmp_path / "data/atlas-A_dseg.tsv", pd.DataFrame({"index": values, "name": [*"abcd"]})
    )
    cli(tmp_path / "data", out, *PEARSON)
    np.testing.assert_allclose(stored(out), np.c_[SERIES[:, :3], np.full(60, np.nan)])


def test_giga_connectome_0_5(cli, tmp_path, out):
    stem = tmp_path / "data/sub-1/func/sub-1_task-a_space-MNI152NLin2009cAsym_res-2_atlas-A"
    write_table(
        stem.with_name(f"{stem.name}_desc-8ParcelsSimple_timeseries.tsv"), pd.DataFrame(SERIES)
    )
    write_table(tmp_path / "data/atlas-A_dseg.tsv", pd.DataFrame({"name": [*"abcdefgh"]}))
    cli(tmp_path / "data", out, *PEARSON)
    pd.testing.assert_frame_equal(stored(out), pd.DataFrame(SERIES, columns=[*"abcdefgh"]))


def test_templateflows_atlases_keep_their_desc_and_find_their_table(cli, tmp_path):
    run, atlases = Run(tmp_path), []
    for desc in ("A", "B"):
        name = f"tpl-MNI152NLin6Asym_res-01_atlas-Blocks_desc-{desc}_dseg"
        atlases.append(shutil.copy(run.atlas, tmp_path / f"{name}.nii.gz"))
        table = read_table(tmp_path / "atlas-Blocks_dseg.tsv")
        write_table(
            tmp_path / f"{name.replace('_res-01', '')}.tsv", table.assign(name=table["name"] + desc)
        )
    cli(run.root, run.out, *PEARSON, "--atlas", *atlases)
    for desc in ("A", "B"):
        assert stored(run.out, f"*atlas-Blocks{desc}_*timeseries.tsv").columns[0] == f"first{desc}"
        about = json.loads((run.out / f"atlas-Blocks{desc}_description.json").read_text())
        assert about.keys() == {"Name", "License"}


def test_an_atlas_is_used_only_on_the_anatomy_that_it_was_made_for(cli, tmp_path):
    run = Run(tmp_path)
    run.copy("MNI152NLin6Asym", "T1w")
    shutil.copytree(run.folder, other := run.root / "sub-02/func")
    for path in list(other.iterdir()):
        path.rename(path.with_name(path.name.replace("sub-01", "sub-02")))
    own = shutil.copy(run.atlas, tmp_path / "sub-01_space-T1w_dseg.nii.gz")
    command = run.root, run.out, *PEARSON, "--space=T1w", "--atlas"
    assert "each person has their own anatomy" in cli(*command, run.atlas, code=65)
    assert "anatomy of sub-01" in cli(*command, own, "--participant-label=02", code=65)
    cli(*command, own, "--participant-label=01")


def test_regressors_that_no_scan_has_are_refused(cli, tmp_path):
    run = Run(tmp_path)
    said = cli(*run.command("--denoise=motion=6+columns=w_comp_cor_0*"), code=64)
    assert "w_comp_cor_0* matches no column" in said and not run.out.exists()


def test_a_mask_that_fails_its_checksum_fails_the_scan(cli, tmp_path):
    run = Run(tmp_path)
    content = bytearray(gzip.compress(nibabel.load(run.mask).to_bytes() + bytes(2**17), 0))
    content[500] ^= 1
    run.mask.write_bytes(content)
    assert f"{run.mask} is not a whole NIfTI image" in cli(*run.command(), code=65)


def test_fmripreps_minimal_output_gets_its_hint(cli, tmp_path, out):
    path = tmp_path / "data/sub-01/func/sub-01_task-rest_desc-coreg_boldref.nii.gz"
    path.parent.mkdir(parents=True)
    path.touch()
    assert "--level full" in cli(tmp_path / "data", out, *PEARSON, code=66)


def test_a_value_within_the_declared_range_is_real(data):
    with_column(data, change=[-5, *np.arange(35) % 13])
    with pytest.raises(BidsnetError, match="Minimum and a Maximum"):
        load_cohort(data, "change", n_cpus=1)
    (data / "participants.json").write_text('{"change": {"Minimum": -12, "Maximum": 12}}')
    assert sum(load_cohort(data, "change", n_cpus=1).labels == -5) == 1


def test_sidecars_that_disagree_declare_no_range(data):
    with_column(data, change=[-5, *np.arange(35) % 13])
    for number, row in enumerate(read_table(data / "participants.tsv").itertuples()):
        path = data / row.participant_id / f"{row.participant_id}_sessions.tsv"
        path.write_text(f"session_id\tgain\nn/a\t{row.change}\n")
        lowest = -12 if number else 0
        path.with_suffix(".json").write_text(f'{{"gain": {{"Minimum": {lowest}, "Maximum": 12}}}}')
    with pytest.raises(BidsnetError, match="Minimum and a Maximum"):
        load_cohort(data, "gain", n_cpus=1)


@pytest.mark.parametrize("between", ["2\tx\ty\t\n", "# a comment\n2\tx\ty\n"])
def test_dittos_swallow_no_row_of_an_untidy_table(tmp_path, between):
    (tmp_path / "t.tsv").write_text(f'id\ta\tb\n1\t"\ty\n{between}3\t"\ty\n')
    assert tables.read_table(tmp_path / "t.tsv", ["id"]).texts("id") == ["1", "2", "3"]


@pytest.mark.parametrize(
    "count",
    [np.arange(60) % 30, np.sort(np.random.default_rng(0).permutation(120)[:60]) * 0.72],
    ids=["restarting", "censored"],
)
def test_a_count_that_restarts_or_has_many_gaps_is_no_region(tmp_path, count):
    table = pd.DataFrame(correlated(0, 60, 10)).add_prefix("area ").set_axis(count)
    table.rename_axis("volume").to_csv(tmp_path / "s.csv")
    assert read_array(tmp_path / "s.csv").values.shape == (60, 10)


def test_a_later_import_cannot_mix_fisher_z_with_r(cli, tmp_path, out):
    matrix = np.corrcoef(np.random.default_rng(0).normal(size=(6, 90)))
    np.savetxt(tmp_path / "1.txt", matrix)
    command = "import", tmp_path / "{subject}.txt", out, "--n-cpus=1"
    assert "ones on its diagonal" in cli(*command, "--values=fisher-z", code=64)
    np.savetxt(tmp_path / "1.txt", np.arctanh(matrix - np.diag(matrix.diagonal())))
    cli(*command, "--values=fisher-z")
    (tmp_path / "1.txt").rename(tmp_path / "2.txt")
    assert "imported from Fisher z" in cli(*command, code=64)
