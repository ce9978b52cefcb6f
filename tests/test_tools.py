"""Series and matrices as other tools store them, and finding them."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import read_table, series_path, toy_series, write_table

from bidsnet.config.loading import load_settings
from bidsnet.io.datasets.discovery import find_dataset
from bidsnet.parallel import Workers
from bidsnet.scans.sources import Sources

PEARSON = "participant", "--connectivity=pearson"
SERIES = toy_series(np.random.default_rng(0), 1, 80, 5)
XCPD_NAMES = {
    "0.5": ("atlas-A_timeseries", "atlas-A_measure-pearsoncorrelation_conmat"),
    "0.7": ("seg-A_stat-mean_timeseries", "seg-A_stat-pearsoncorrelation_relmat"),
    "26": ("atlas-A_stat-mean_timeseries", "atlas-A_stat-pearsoncorrelation_relmat"),
}


def matrix_in(out, pattern=""):
    (path,) = out.rglob(f"{pattern}*_relmat.tsv")
    return read_table(path, index_col="Node")


def prepared(root, out, **options):
    ((store, scans),) = Sources.find(root, out, load_settings(options)).each_atlas()
    return store, store.prepare_all(scans, [], "all", Workers(1))


def touch(root, names):
    for path in (root / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize("version", XCPD_NAMES)
@pytest.mark.parametrize("stored", ["interpolated", "censored", "matrix"])
def test_xcpd_with_its_outliers_motion_and_coverage(cli, tmp_path, out, version, stored):
    run = tmp_path / "xcpd" / ("xcp_d" if version == "0.5" else "") / "sub-01/func/sub-01_task-rest"
    series, matrix = (f"{run}_space-fsLR_{name}.tsv" for name in XCPD_NAMES[version])
    is_outlier = np.arange(80) % 9 == 0
    motion = "desc-filtered_motion" if version == "0.5" else "motion"
    for suffix, values in (("outliers", is_outlier.astype(int)), (motion, 0.1 + is_outlier)):
        write_table(
            tmp_path / f"{run}_{suffix}.tsv", pd.DataFrame({"framewise_displacement": values})
        )
    suffix = "coverage" if version == "0.5" else "stat-coverage_bold"
    coverage = pd.DataFrame({"Node": SERIES.columns, "coverage": [1, 1, 1, 0.8, 0.2]})[::-1]
    coverage = coverage.set_index("Node").T if version == "26" else coverage
    write_table(
        tmp_path / f"{run}_space-fsLR_{XCPD_NAMES[version][0].split('_')[0]}_{suffix}.tsv", coverage
    )
    (tmp_path / f"{run}_space-fsLR_den-91k_desc-denoised_bold.json").write_text(
        '{"RepetitionTime": 2}'
    )
    expected = SERIES[~is_outlier].assign(R5=np.nan).corr()
    SERIES[~is_outlier].corr().to_csv(matrix, sep="\t", index_label="Node")
    SERIES[:26].corr().to_csv("_desc-26volumes_".join(matrix.rsplit("_", 1)), sep="\t")
    if stored != "matrix":
        write_table(tmp_path / series, SERIES if stored == "interpolated" else SERIES[~is_outlier])

    cli(tmp_path / "xcpd", out, *PEARSON)
    np.testing.assert_allclose(matrix_in(out), expected, atol=1e-6)
    quality = {"mean_fd": 0.1 + 9 / 80, "volumes_kept": 71, "volumes_discarded": 9, "coverage": 0.8}
    assert prepared(tmp_path / "xcpd", out)[1][0].quality == pytest.approx(quality)
    if stored != "matrix":
        assert json.loads(next(out.rglob("*series.json")).read_text())["SamplingFrequency"] == 0.5
        write_table(tmp_path / series, SERIES[:75])
        assert "has 80 and keeps 71" in cli(tmp_path / "xcpd", out, *PEARSON, code=65)


@pytest.mark.parametrize(
    ("listing", "label", "runs"),
    [
        ("0.5.0/test_ds001419_nifti", "Schaefer117", 3),
        ("0.5.0/test_ds001419_cifti", "Gordon", 2),
        ("0.14.0/test_ds001419_cifti", "4S156Parcels", 2),
        ("26.x/test_ds001419_cifti", "4S156Parcels", 2),
    ],
)
def test_xcpds_own_listings_give_each_run_once(shared, tmp_path, out, listing, label, runs):
    samples = shared / "data/samples/xcpd-filenames"
    names = [
        n for n in (samples / f"{listing}_outputs.txt").read_text().split() if n[-4:] == ".tsv"
    ]
    touch(root := tmp_path / "xcpd", names)
    table = next(samples.glob("atlas-table/*.tsv"))
    for path in root.rglob(f"*{label}_*.tsv"):
        path.write_text("\t".join(read_table(table)["label"]))
        if "dseg" in path.name:
            shutil.copyfile(table, path)
    ((store, scans),) = Sources.find(root, out, load_settings({"atlas": label})).each_atlas()
    assert [scan.kind for scan in scans] == ["series"] * runs
    assert all("run" in scan.entities or scan.entities["task"] == "rest" for scan in scans)
    assert store.atlas.networks[0] == "Vis" if "4S" in label else store.atlas.networks is None


def test_xcpds_joined_directions_and_hashes(cli, tmp_path, out):
    for run in ("", "dir-AP_run-1_", "dir-PA_run-1_"):
        for settings in ("aa", "bb"):
            path = series_path(tmp_path / "d", "01", f"task-rest_{run}hash-{settings}")
            write_table(path, SERIES.add_suffix(f"_hash-{settings}"))
    assert "aa, bb. Pick one with --denoise" in cli(tmp_path / "d", out, *PEARSON, code=64)
    assert "scans: 2" in cli(tmp_path / "d", out, *PEARSON, "--denoise=bb")
    assert list(matrix_in(out, "*dir-AP")) == list(SERIES)


def test_pearson_matrices_match_halfpipes_own(cli, shared, out, tmp_path):
    root = shared / "data/samples/halfpipe-ds000030"
    assert "corrMatrix1, corrMatrix2. Pick one" in cli(root, out, *PEARSON, code=64)
    atlas = f"--atlas={next(root.glob('atlas/*.nii.gz'))}"
    assert "copy the atlas's table to" in cli(root, out, *PEARSON, atlas, code=18)
    said = cli(root, out, *PEARSON, "--denoise=corrMatrix1", "--participant-label=10159")
    assert "atlas-schaefer400_dseg.tsv, and use a new output folder" in said
    theirs = next(root.rglob("*correlation_matrix.tsv"))
    np.testing.assert_allclose(matrix_in(out), np.loadtxt(theirs), atol=1e-6)
    quality = prepared(root, out, denoise="corrMatrix1", participant_label="10159")[1][0].quality
    assert quality == pytest.approx(
        {"mean_fd": 0.162, "volumes_kept": 152, "coverage": 0.925}, 1e-2
    )

    alone = tmp_path / "halfpipe"
    touch(alone, [name := theirs.relative_to(root / "derivatives/halfpipe")])
    shutil.copyfile(theirs, alone / name)
    shutil.copyfile(next(root.glob("atlas/*.tsv")), alone / "atlas-schaefer400_dseg.tsv")
    cli(alone, tmp_path / "again", *PEARSON)
    np.testing.assert_allclose(matrix_in(tmp_path / "again"), np.loadtxt(theirs), atol=1e-6)
    assert matrix_in(tmp_path / "again").index[0].endswith("LH_VisCent_ExStr_1")


def test_giga_connectomes_shrunk_matrix_is_not_taken_for_pearson(cli, shared, tmp_path, out):
    root = shutil.copytree(shared / "data/samples/giga_connectome-ds000017", tmp_path / "giga")
    series = min(root.rglob("*_timeseries.tsv"))
    cli(root, out, *PEARSON)
    found = matrix_in(out, "*timepoint1*run-01").to_numpy()
    np.testing.assert_allclose(found, read_table(series).corr(), atol=1e-6)
    assert np.abs(found - read_table(min(root.rglob("*_relmat.tsv"))).to_numpy()).max() > 0.005
    volumes = len(read_table(series))
    quality = {"mean_fd": 0.03, "volumes_kept": volumes, "dof": volumes - 14}
    assert prepared(root, out)[1][0].quality == quality

    write_table(series, read_table(series).iloc[:, :99])
    assert "99 regions without names" in cli(root, out, *PEARSON, code=65)
    for path in list(root.rglob("*_timeseries.tsv")):
        path.unlink()
    assert "shrunk" in cli(root, out, *PEARSON, code=66)


def test_giga_connectomes_strategies_may_hold_dots(cli, tmp_path, out):
    for volumes, strategy in ((60, "Scrubbing.2"), (70, "Scrubbing.5+gsr")):
        path = tmp_path / f"d/sub-1/func/sub-1_task-a_seg-A_desc-denoise{strategy}_timeseries.tsv"
        write_table(path, SERIES[:volumes].set_axis(range(5), axis=1))
    write_table(tmp_path / "d/atlas-A_dseg.tsv", pd.DataFrame({"name": list("12345")}))
    cli(tmp_path / "d", out, *PEARSON, "--denoise=denoiseScrubbing.5+gsr")
    np.testing.assert_allclose(matrix_in(out), SERIES[:70].corr(), atol=1e-6)


def test_cpac(cli, tmp_path, out):
    root = tmp_path / "cpac"
    folder = "output/pipeline_default/sub-1/ses-1/func"
    stem = f"{folder}/sub-1_ses-1_task-rest_atlas-A_space-MNI152NLin6ASym"
    series, afni, shrunk = (
        root / f"{stem}_reg-36p_desc-{end}"
        for end in (
            "Mean_timeseries.1D",
            "PearsonAfni_correlations.tsv",
            "PearsonNilearn_correlations.tsv",
        )
    )
    touch(root, [shrunk, f"{stem}_reg-36p_desc-preproc_bold.nii.gz"])
    assert "C-PAC's shrunk" in cli(root, out, *PEARSON, code=66)
    np.savetxt(afni, SERIES.corr(), delimiter="\t")
    cli(root, tmp_path / "matrix", *PEARSON)
    np.testing.assert_allclose(matrix_in(tmp_path / "matrix"), SERIES.corr(), atol=1e-6)

    header = "#File,name\n#" + "".join(f"Mean_{code}  ," for code in (3, 10, 11, 40, 41))
    rows = [",".join(["", *map(str, row), " "]) for row in SERIES.to_numpy()]
    series.write_text("\n".join([header, *rows]))
    cli(root, out, *PEARSON)
    found = matrix_in(out, "sub-1_ses-1_task-rest_space-MNI152NLin6ASym_atlas-A_*desc-36p")
    np.testing.assert_allclose(found, SERIES.corr(), atol=1e-6)
    assert list(found) == ["3", "10", "11", "40", "41"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sub-01_task-rest_bold.nii.gz", "is a raw image. Run fMRIPrep first"),
        ("sub-01_task-rest_bold_space-MNI152NLin2009cAsym_preproc.nii.gz", "1.1 or older"),
        ("sub-01_task-rest_desc-confounds_timeseries.tsv", "--level full"),
        ("sub-01_task-rest_space-fsLR_desc-denoised_bold.dtseries.nii", "XCP-D with --atlases"),
    ],
)
def test_a_dataset_without_scans_says_what_to_run(cli, tmp_path, out, name, message):
    touch(tmp_path / "raw", [f"sub-01/func/{name}"])
    assert message in cli(tmp_path / "raw", out, "participant", code=66)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"bold": {"task": "rest", "suffix": "bold"}, "t1w": {"run": 9}}, "abc"),
        ({"bold": {"run": 1, "acquisition": None}}, "ad"),
        ({"run": ["02", 1], "acq": "*"}, "c"),
        ({"bold": {"acquisition": "<Query.NONE: 1>", "task": ["task-rest"]}}, "ab"),
        ({"bold": {"run": 7}}, (18, "the scans have 01, 02")),
        ({"bold": {"aquisition": "mb"}}, (64, "Did you mean 'acquisition'")),
        ({"func": {"run": 1}}, (64, 'no section "bold"')),
    ],
)
def test_filter_files(cli, tmp_path, out, query, expected):
    runs = {"a": "rest_run-01", "b": "rest_run-02", "c": "rest_acq-mb_run-01", "d": "nback_run-01"}
    for label, run in runs.items():
        write_table(series_path(tmp_path / "d", label, f"task-{run}"), SERIES)
    (tmp_path / "filter.json").write_text(json.dumps(query))
    command = tmp_path / "d", out, *PEARSON, "--bids_filter_file", tmp_path / "filter.json"
    if isinstance(expected, tuple):
        assert expected[1] in cli(*command, code=expected[0])
    else:
        assert "No scan with these settings" in cli(*command)
        assert "".join(path.name[-1] for path in sorted(out.glob("sub-*"))) == expected


def test_one_participant_opens_no_other_folder(data, out, monkeypatch):
    opened = []
    for name in ("scandir", "listdir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, f=real: opened.append(str(path)) or f(path))
    dataset = find_dataset(data, out, ["sub-07"], None, True)
    assert len(dataset.scans) == 1 and opened and all("sub-07" in path for path in opened)
    assert len(dataset.subjects) == 36
