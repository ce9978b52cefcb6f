import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
from helpers import edit_table, read_table, write_table
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker, NiftiSpheresMasker

from bidsnet.parallel import Workers
from bidsnet.signals.atlas import power264
from bidsnet.workflows.demo import simulate_dataset

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
VALUES = [2001, 2002, 9170, 9171]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    root = tmp_path_factory.mktemp("simulated")
    simulate_dataset(root, 8, 0, Workers(1))
    return root


class Run:
    """A small fMRIPrep run with long names, and a label atlas on a finer grid."""

    def __init__(self, root, confounds):
        self.root, self.out = root / "fmriprep", root / "out"
        self.folder = self.root / "sub-01/func"
        self.folder.mkdir(parents=True)
        run = "sub-01_task-rest_acq-mb_dir-AP_run-01_part-mag"
        stem = f"{run}_space-MNI152NLin6Asym_res-2_desc"
        self.bold = self.folder / f"{stem}-preproc_bold.nii.gz"
        self.mask = self.folder / f"{stem}-brain_mask.nii.gz"
        self.confounds = self.folder / f"{run}_desc-confounds_timeseries.tsv"
        shutil.copyfile(confounds, self.confounds)
        self.affine = np.diag([-2.0, 2, 2, 1])
        volumes = len(read_table(confounds))
        self.values = np.random.default_rng(0).normal(800, 30, (8, 8, 6, volumes))
        self.save(self.bold, self.values)
        self.save(self.mask, np.ones((8, 8, 6), np.uint8))
        labels = np.zeros((16, 16, 12), np.int16)
        labels[:8, :8], labels[8:, :8], labels[:8, 8:] = VALUES[:3]
        labels[15, 15, 11] = VALUES[3]  # lost on the coarser grid
        self.atlas = root / "atlas-Blocks_dseg.nii.gz"
        nibabel.Nifti1Image(labels, np.diag([-1.0, 1, 1, 1])).to_filename(self.atlas)
        names = {9171: "tiny", 2002: "second", 0: "Background", 9170: "third", 2001: "first"}
        table = pd.DataFrame({"index": names.keys(), "name": names.values()})
        write_table(root / "atlas-Blocks_dseg.tsv", table)

    def save(self, path, values):
        nibabel.Nifti1Image(values, self.affine).to_filename(path)

    def command(self, *options):
        return self.root, self.out, "participant", "--atlas", self.atlas, *options

    def series(self):
        (path,) = self.out.rglob("*_timeseries.tsv")
        return read_table(path), json.loads(path.with_suffix(".json").read_text())


@pytest.fixture
def run(tmp_path, simulated):
    return Run(tmp_path, next(simulated.rglob("*confounds_timeseries.tsv")))


def nilearn_series(masker, bold):
    confounds, kept = load_confounds_strategy(str(bold), "simple")
    return masker.fit_transform(bold, confounds=confounds, sample_mask=kept)


def assert_close_in_sd(found, expected):
    assert np.abs((found - expected) / expected.std(axis=0)).max() < 1e-4


def test_power_spheres_equal_nilearn(cli, simulated, out):
    cli(simulated, out, "participant", "--participant-label=01")
    bold, mask = (next(simulated.rglob(f"sub-01*_{end}.nii.gz")) for end in ("bold", "mask"))
    masker = NiftiSpheresMasker(
        power264().coordinates, 5, mask, allow_overlap=True, standardize=None, dtype="float64"
    )
    found = read_table(next(out.rglob("*atlas-Power264_stat-mean_timeseries.tsv")))
    assert_close_in_sd(found.to_numpy(), nilearn_series(masker, bold))


def test_power_networks_match_the_published_table(shared):
    table = read_table(shared / "data/cohorts/fibromyalgia/regions.tsv")
    assert pd.Series(power264().networks).factorize()[0].tolist() == list(
        table["network"].factorize()[0]
    )
    np.testing.assert_array_equal(power264().coordinates, table[["x", "y", "z"]])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("version", ["20.2.1", "23.1.2", "24.1.1"])
def test_labels_equal_nilearn_with_real_confounds(cli, shared, tmp_path, version):
    run = Run(tmp_path, min((shared / f"data/samples/confounds-fmriprep-{version}").rglob("*.tsv")))
    cli(*run.command())
    expected = nilearn_series(NiftiLabelsMasker(run.atlas, standardize=None), run.bold)
    assert_close_in_sd(run.series()[0].to_numpy()[:, :3], expected)


def test_names_follow_values_and_means_follow_the_mask(cli, run):
    mask = np.ones((8, 8, 6), np.uint8)
    mask[:2, :4] = mask[:4, 5:] = 0
    run.save(run.mask, mask)
    run.confounds.unlink()
    run.bold.with_name(run.bold.name[:-7] + ".json").write_text('{"RepetitionTime": 2}')
    cli(*run.command("--denoise=none"))
    series, sidecar = run.series()
    assert list(series) == ["first", "second", "third", "tiny"]
    np.testing.assert_allclose(series["first"], run.values[2:4, :4].mean(axis=(0, 1, 2)))
    assert sidecar["Coverage"] == [0.5, 1, 0.25, 0] and sidecar["SamplingFrequency"] == 0.5
    assert sidecar["MissingRegions"] == ["third", "tiny"] and series["third"].isna().all()


@pytest.mark.parametrize("extension", [".nii", ".nii.gz"])
def test_scale_factors_byte_order_and_extensions(cli, run, extension):
    header = nibabel.Nifti1Header(endianness=">")
    header.set_data_dtype(np.int16)
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"x" * 100))
    run.bold.unlink()
    path = run.bold.with_name(run.bold.name[:-7] + extension)
    nibabel.Nifti1Image(run.values, run.affine, header).to_filename(path)
    assert nibabel.load(path).dataobj.slope != 1
    cli(*run.command("--denoise=none"))
    expected = nibabel.load(path).get_fdata()[4:, :4].mean(axis=(0, 1, 2))
    np.testing.assert_allclose(run.series()[0]["second"], expected)
    cli(*run.command())


def test_a_table_of_coordinates_is_an_atlas(cli, run, tmp_path):
    run.atlas = tmp_path / "seeds.csv"
    run.atlas.write_text("Name,X,Y,Z\nA,-4,4,4\nB,-10,9,5\nOutside,90,90,90\n")
    cli(*run.command())
    masker = NiftiSpheresMasker([(-4, 4, 4), (-10, 9, 5)], 5, allow_overlap=True, standardize=None)
    series, sidecar = run.series()
    assert_close_in_sd(series[["A", "B"]].to_numpy(), nilearn_series(masker, run.bold))
    assert sidecar["MissingRegions"] == ["Outside"]


def gap_in_row_40(run):
    edit_table(run.confounds, lambda table: table.assign(csf=table["csf"].drop(39)))


def too_few_volumes(run):
    edit_table(run.confounds, lambda table: table[:16])
    run.save(run.bold, run.values[..., :16])


def unfetched(run):
    run.bold.unlink()
    run.bold.symlink_to("MD5E-s1--abc.nii.gz")


def other_space(run):
    for path in (run.bold, run.mask):
        path.rename(str(path).replace("MNI152NLin6Asym", "T1w"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (gap_in_row_40, "column 'csf', row 40"),
        (too_few_volumes, "16 usable volumes"),
        (unfetched, "datalad get"),
        (other_space, "images are in T1w"),
        (lambda run: edit_table(run.confounds, lambda t: t[1:]), "149 rows"),
        (lambda run: edit_table(run.confounds, lambda t: t.drop(columns="csf")), "csf"),
        (lambda run: run.confounds.unlink(), "--denoise none"),
        (lambda run: run.mask.unlink(), "brain_mask.nii.gz beside it"),
        (lambda run: run.bold.write_bytes(run.bold.read_bytes()[:-999]), "not a whole NIfTI"),
        (lambda run: run.save(run.atlas, run.values[..., 0]), "not a label image"),
        (lambda run: run.save(run.atlas, np.full((8, 8, 6), 5.0)), "no row for the values 5"),
    ],
)
def test_bad_input_is_named(cli, run, spoil, message):
    spoil(run)
    assert message in cli(*run.command(), code=65)


def test_a_link_counts_by_its_own_name(cli, run, tmp_path):
    run.bold.symlink_to(run.bold.rename(tmp_path / "MD5E-s1--abc.nii.gz"))
    cli(*run.command())
    assert len(run.series()[0]) == 150


def test_several_spaces_need_a_choice(cli, run):
    for path in (run.bold, run.mask):
        shutil.copy(path, str(path).replace("MNI152NLin6Asym_res-2", "MNI152NLin2009cAsym"))
    assert "MNI152NLin6Asym:res-2. Pick one with --space" in cli(*run.command(), code=64)
    cli(*run.command("--space=MNI152NLin6Asym"))
    assert "NLin6Asym" in run.series()[1]["Sources"][0]


def test_another_atlas_of_the_same_label_overwrites_nothing(cli, run):
    cli(*run.command())
    run.save(run.atlas, np.resize(np.float32(VALUES), (8, 8, 6)))
    assert "another atlas" in cli(*run.command(), code=73)


def test_group_takes_over_the_participant_choices_or_asks(cli, simulated, out, monkeypatch):
    group = simulated, out, "group", "--target=diagnosis", "--outputs=minimal"
    participant = simulated, out, "participant", "--connectivity=pearson"
    cli(*participant, "--denoise=none")
    with monkeypatch.context() as patch:
        patch.setattr("bidsnet.bids.fmriprep.BoldImage", lambda _: pytest.fail("read again"))
        assert "denoising none" in cli(*group)
    cli(*participant)
    assert len(list(out.rglob("sub-01*_timeseries.tsv"))) == 2
    assert "--denoise: none, simple" in cli(*group, code=64)
    assert "denoising simple" in cli(*group, "--denoise=simple")
