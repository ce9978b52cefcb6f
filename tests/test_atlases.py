import json
import shutil

import nibabel
import numpy as np
import pytest
from helpers import read_table
from nibabel import cifti2
from nilearn.maskers import NiftiLabelsMasker
from runs import Run, assert_close_in_sd, confounds_table, nilearn_series

from bidsnet.io.atlases.catalogue import load_atlas
from bidsnet.io.formats import images
from bidsnet.signals.atlas import aal

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
SCHAEFER = "Schaefer2018_100Parcels_7Networks_order"


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """No network, an empty cache, and a home folder that cannot be written to."""

    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("requests.Session.send", refuse)
    (tmp_path / "file").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "file/home"))
    for name in ("NILEARN_DATA", "NILEARN_SHARED_DATA"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def downloads(shared, monkeypatch, tmp_path):
    """What nilearn would download, made from the test atlases."""
    import tarfile

    atlases = shared / "data/atlases"

    def download(url, folder, **_):
        path = folder / url.rpartition("/")[2]
        if path.name == f"{SCHAEFER}.txt":
            table = read_table(next(atlases.glob("schaefer2018/*.tsv")))[["index", "name"]]
            table.assign(r=1, g=2, b=3, fs=0).to_csv(path, sep="\t", header=False, index=False)
        elif path.name.startswith(SCHAEFER):
            shutil.copyfile(next(atlases.glob("schaefer2018/tpl-MNI152NLin6Asym*")), path)
        else:
            (inner := tmp_path / "aal/atlas").mkdir(parents=True)
            nibabel.load(atlases / "aal116/aal_mask_pad.nii.gz").to_filename(inner / "AAL.nii")
            rows = read_table(atlases / "aal116/aal_dseg.tsv").itertuples()
            labels = (
                f"<label><index>{r.spm_code}</index><name>{r.name}</name></label>" for r in rows
            )
            (inner / "AAL.xml").write_text(f"<atlas>{''.join(labels)}</atlas>")
            with tarfile.open(path, "w:gz") as archive:
                archive.add(inner.parent, "aal")
        return path

    monkeypatch.setattr("nilearn.datasets._utils.fetch_single_file", download)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def whole_brain(run):
    run.affine = np.array([[7.0, 0, 0, -90.5], [0, 7, 0, -125.5], [0, 0, 7, -72], [0, 0, 0, 1]])
    run.save(run.bold, np.random.default_rng(0).normal(800, 30, (26, 31, 25, 150)).astype("i2"))
    run.save(run.mask, np.ones((26, 31, 25), np.uint8))
    return run.root, run.out, "participant", "--connectivity=pearson"


def test_offline_the_default_works_and_another_says_how_to_fetch_it(cli, run, monkeypatch):
    command = whole_brain(run)
    cli(*command)
    assert "bidsnet atlas fetch aal90" in cli(*command, "--atlas=aal90", code=66)
    monkeypatch.setenv("NILEARN_DATA", str(run.out / "empty"))
    assert "NILEARN_DATA" in cli(*command, "--atlas=schaefer400", code=66)
    assert cli("atlas").count("not fetched") == 12
    assert "Did you mean 'aal116'" in cli("atlas", "fetch", "aal16", code=64)


def test_fetched_atlases_equal_nilearn_in_one_pass(cli, run, downloads, tmp_path, monkeypatch):
    cli("atlas", "fetch", "aal116", "schaefer100", "--data_dir", tmp_path / "cache")
    monkeypatch.setattr("nilearn.datasets._utils.fetch_single_file", None)
    monkeypatch.setenv("NILEARN_DATA", str(tmp_path / "cache"))
    assert cli("atlas", "list").count(str(tmp_path)) == 3

    passes, stream = [], images.stored_pieces
    monkeypatch.setattr(images, "stored_pieces", lambda *a: passes.append(a[0]) or stream(*a))
    cli(*whole_brain(run), "--atlas", "aal90", "schaefer100", "power264")
    assert passes.count(run.bold) == 1 and len(list(run.out.rglob("*_relmat.tsv"))) == 3
    run.save(run.bold, nibabel.load(run.bold).get_fdata())
    for name, label, count in (("aal90", "AAL90", 90), ("schaefer100", "Schaefer100", 100)):
        masker = NiftiLabelsMasker(load_atlas(name)[0].image, standardize=None, reports=False)
        expected = nilearn_series(masker, run.bold)[:, :count]
        assert_close_in_sd(run.series(f"{label}_stat-mean")[0].to_numpy(), expected)
    regions = read_table(run.out / "atlas-Schaefer100_dseg.tsv")
    assert regions["network"].nunique() == 7 and (regions["x"][:50] < 0).all()


def test_schaefer_prefers_its_own_template(cli, run, downloads, tmp_path, monkeypatch):
    monkeypatch.setenv("NILEARN_DATA", str(tmp_path / "cache"))
    command = *whole_brain(run), "--atlas=schaefer100"
    run.copy("NLin6Asym", "NLin2009cAsym")
    assert "is drawn on" not in cli(*command) and "NLin6Asym" in run.series()[1]["Sources"][0]
    assert "is drawn on" in cli(*command, "--space=MNI152NLin2009cAsym", "--dry-run")


def test_aal_has_the_published_names_codes_and_groups(shared):
    table = read_table(shared / "data/atlases/aal116/aal_dseg.tsv")
    assert (aal(116).names, aal(116).indices) == (tuple(table["name"]), tuple(table["spm_code"]))
    groups = read_table(shared / "data/cohorts/abide/regions.tsv")["network"]
    assert aal(116).networks == tuple(groups)


@pytest.mark.parametrize(
    ("space", "name", "options", "message"),
    [
        ("MNI152NLin6Asym", "tpl-MNI152NLin2009cAsym_dseg", [], "are in MNI152NLin6Asym"),
        ("MNIInfant", "blocks", [], "are in MNIInfant"),
        ("T1w", "space-MNI152NLin6Asym_dseg", ["--space=T1w"], "are in T1w"),
    ],
)
def test_a_mismatch_of_spaces_is_caught(cli, run, space, name, options, message):
    for path in list(run.folder.iterdir()):
        path.rename(str(path).replace("MNI152NLin6Asym", space))
    run.atlas = run.atlas.rename(run.atlas.with_name(f"{name}.nii.gz"))
    assert message in cli(*run.command(*options), code=65)


def test_an_atlas_that_lies_elsewhere_fails_alone(cli, run, tmp_path):
    far = nibabel.load(run.atlas)
    moved = nibabel.affines.from_matvec(np.eye(3), [500, 0, 0])
    nibabel.Nifti1Image(np.asarray(far.dataobj), moved).to_filename(tmp_path / "far.nii.gz")
    assert "lies outside" in cli(*run.command("--atlas", tmp_path / "far.nii.gz"), code=65)
    assert len(run.series()[0]) == 150


@pytest.mark.parametrize(
    "table",
    ["2002 b 9\n2001 a 8\n9170 c 7\n9171 d 6\n", "Label,Index\na,2001\nb,2002\nc,9170\nd,9171"],
)
def test_other_forms_of_label_tables(run, table):
    run.atlas.with_name("atlas-Blocks_dseg.tsv").write_text(table)
    assert load_atlas(str(run.atlas))[0].names == tuple("abcd")


def dense(path, rows, grayordinates, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    cifti2.Cifti2Image(values, (rows, grayordinates)).to_filename(path)
    return path


def test_cifti_is_matched_by_vertex_and_denoised(cli, run, tmp_path, monkeypatch):
    monkeypatch.setattr("bidsnet.io.formats.cifti._VALUES_IN_A_BLOCK", 450)
    surface = cifti2.BrainModelAxis.from_surface
    thalamus = cifti2.BrainModelAxis.from_mask(np.ones((2, 1, 1)), "thalamus_left", np.eye(4))
    ours = surface([1, 2, 3, 5], 6, "cortex_left") + surface([0, 1], 6, "cortex_right") + thalamus
    theirs = thalamus + surface(range(6), 6, "cortex_right") + surface(range(6), 6, "cortex_left")
    labels = np.float32([[9, 9, 4, 4, 0, 0, 0, 0, 2, 2, 2, 2, 0, 4]])
    names = {key: (f"<{key}>", (0, 0, 0, 1)) for key in (0, 2, 4, 9, 11)}
    axis = cifti2.LabelAxis(["parcels"], names)
    atlas = dense(tmp_path / "Mine.dlabel.nii", axis, theirs, labels)
    values = np.random.default_rng(0).normal(500, 9, (150, 8))
    values[:, 2] = 0
    name = run.confounds.name.replace("desc-confounds_timeseries.tsv", "space-fsLR_den-91k_bold")
    dense(run.folder / f"{name}.dtseries.nii", cifti2.SeriesAxis(0, 1, 150), ours, values)
    (run.folder / f"{name}.dtseries.json").write_text('{"RepetitionTime": 0.8}')
    command = run.root, run.out, "participant", "--denoise=columns=csf", "--atlas", atlas
    cli(*command)

    series, sidecar = run.series()
    means = np.column_stack([values[:, c].mean(axis=1) for c in ([0, 1], [3, 4, 5], [6, 7])])
    csf = (confounds_table()["csf"] - confounds_table()["csf"].mean()).to_numpy()[:, None]
    assert_close_in_sd(series.to_numpy(), means - csf @ np.linalg.lstsq(csf, means)[0])
    assert list(series) == ["<2>", "<4>", "<9>"] and sidecar["Coverage"] == [0.5, 1, 1]
    assert sidecar["SamplingFrequency"] == 1.25

    finer = dense(
        tmp_path / "Finer.dlabel.nii", axis, surface(range(14), 14, "cortex_left"), labels
    )
    assert "6 vertices" in cli(*command[:-1], finer, code=65)
    bold = run.folder / f"{name}.dtseries.nii"
    for size, message in ((-99, "not a whole"), (700, "not a whole")):
        bold.write_bytes(bold.read_bytes()[:size])
        assert message in cli(*command, code=65)


def test_the_real_cifti_run_with_schaefers_file(cli, shared, tmp_path, out):
    sample = shared / "data/samples/cifti-fmriprep"
    bold, atlas = next(sample.glob("*.dtseries.nii")), next(sample.glob("*.dlabel.nii"))
    (folder := tmp_path / "data/sub-01/func").mkdir(parents=True)
    (folder / bold.name).symlink_to(bold)
    command = tmp_path / "data", out, "participant", "--denoise=none"
    assert "a .dlabel.nii file" in cli(*command, code=65)
    cli(*command, "--atlas", atlas)

    image = nibabel.load(bold)
    axis, values = image.header.get_axis(1)[:59412], image.get_fdata()[:, :59412]
    vertices = axis.vertex + 32492 * (axis.name == "CIFTI_STRUCTURE_CORTEX_RIGHT")
    labels = nibabel.Nifti2Image.from_filename(atlas).get_fdata().ravel()[vertices]
    labels[values.std(axis=0) == 0] = 0
    expected = np.column_stack([values[:, labels == i + 1].mean(axis=1) for i in range(100)])
    path = next(out.rglob("*_timeseries.tsv"))
    np.testing.assert_allclose(read_table(path), expected)
    assert json.loads(path.with_suffix(".json").read_text())["Columns"][0] == "7Networks_LH_Vis_1"
