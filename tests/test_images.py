import gzip
import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
from helpers import edit_table, group_table, read_table
from nilearn.datasets import fetch_coords_power_2011
from nilearn.maskers import NiftiSpheresMasker
from runs import VALUES, Run, assert_close_in_sd, nilearn_series

from bidsnet.parallel import Workers
from bidsnet.signals.atlas import power264
from bidsnet.workflows.demo import simulate_dataset

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    root = tmp_path_factory.mktemp("simulated")
    simulate_dataset(root, 8, 0, Workers(1))
    return root


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def test_power_spheres_equal_nilearn(cli, simulated, out):
    cli(simulated, out, "participant", "--participant-label=01")
    bold, mask = (next(simulated.rglob(f"sub-01*_{end}.nii.gz")) for end in ("bold", "mask"))
    masker = NiftiSpheresMasker(
        power264().coordinates, 5, mask, allow_overlap=True, standardize=None, dtype="float64"
    )
    found = read_table(next(out.rglob("*atlas-Power264_stat-mean_timeseries.tsv")))
    assert_close_in_sd(found.to_numpy(), nilearn_series(masker, bold))


def test_power_coordinates_are_nilearns():
    np.testing.assert_array_equal(
        power264().coordinates, fetch_coords_power_2011().rois[list("xyz")]
    )


def test_power_networks_match_the_published_table(shared):
    table = read_table(shared / "data/cohorts/fibromyalgia/regions.tsv")
    assert pd.Series(power264().networks).factorize()[0].tolist() == list(
        table["network"].factorize()[0]
    )
    np.testing.assert_array_equal(power264().coordinates, table[["x", "y", "z"]])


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


def test_a_voxel_without_a_number_is_not_covered(cli, run):
    run.values[0, 0, 0] = np.nan
    run.save(run.bold, run.values)
    cli(*run.command("--denoise=none"))
    series, sidecar = run.series()
    np.testing.assert_allclose(series["first"], np.nanmean(run.values[:4, :4], axis=(0, 1, 2)))
    assert sidecar["Coverage"][0] == pytest.approx(95 / 96, abs=1e-4)


def test_the_limit_of_coverage_makes_a_variant(cli, run):
    mask = np.ones((8, 8, 6), np.uint8)
    mask[:3, :4] = 0
    run.save(run.mask, mask)
    cli(*run.command())
    cli(*run.command("--min-coverage=0.2"))
    strict, lenient = sorted(run.out.rglob("*_timeseries.tsv"), key=lambda path: len(path.name))
    assert "desc-Coverage20" in lenient.name
    assert read_table(strict)["first"].isna().all() and read_table(lenient)["first"].notna().all()


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "header", "text"])
def test_a_damaged_image_fails_alone(cli, run, damage):
    second = run.copy("run-01", "run-02")
    content = second.read_bytes()
    middle = len(content) // 2
    damaged = {
        "cut": content[:middle],
        "flipped": content[:middle] + bytes(8) + content[middle + 8 :],
        "empty": b"",
        "header": gzip.compress(gzip.decompress(content)[:200]),
        "text": b"version https://git-lfs.github.com/spec/v1",
    }
    second.write_bytes(damaged[damage])
    assert f"Failed: {second} is not a whole" in cli(*run.command(), code=65)
    assert "run-01" in run.series()[1]["Sources"][0]
    assert "is not a whole" in (run.out / "sub-01/sub-01.html").read_text()


def test_unfetched_files_of_others_do_not_matter(cli, run):
    other = run.root / "sub-02/func" / run.bold.name.replace("sub-01", "sub-02")
    other.parent.mkdir(parents=True)
    other.symlink_to("MD5E-s1--abc.nii.gz")
    cli(*run.command("--participant-label=01"))
    assert "datalad get" in cli(*run.command(), code=65)


def test_a_run_without_a_number_is_not_taken_for_joined_runs(cli, run):
    run.copy("_run-01", "")
    assert "scans: 2" in cli(*run.command("--dry-run"))


def test_choices_that_gave_nothing_are_not_taken_over(cli, run):
    run.confounds.unlink()
    cli(*run.command(), code=65)
    cli(*run.command("--denoise=none"))
    (record,) = run.out.glob("code/*.json")
    assert json.loads(record.read_text())["denoise"] == "none"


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
    assert "other regions that are also labelled" in cli(*run.command(), code=73)


def test_group_takes_over_the_participant_choices_or_asks(cli, simulated, out, monkeypatch):
    group = simulated, out, "group", "--target=diagnosis", "--outputs=minimal"
    participant = simulated, out, "participant", "--connectivity=pearson"
    cli(*participant, "--denoise=none")
    with monkeypatch.context() as patch:
        patch.setattr("bidsnet.io.readers.fmriprep.BoldImage", lambda _: pytest.fail("read again"))
        assert "denoising none" in cli(*group)
    assert "denoising hyper-network" in cli(*group, "--denoise=hyper-network", "--dry-run")
    cli(*participant)
    assert len(list(out.rglob("sub-01*_timeseries.tsv"))) == 2
    assert "--denoise: none, simple" in cli(*group, code=64)
    assert "denoising simple" in cli(*group, "--denoise=simple")


def test_analysis_toml_holds_a_whole_recipe(cli, simulated, out, tmp_path):
    options = "--target=diagnosis", "--outputs=minimal", "--regions=1-20", "--cv=kfold:2"
    cli(simulated, out, "group", *options, "--denoise=24p+GSR+low-pass=0.08")
    record = out / "group/diagnosis/analysis.toml"
    assert 'denoise = "cosines+motion=24+gsr+low_pass=0.08"' in record.read_text()
    cli(simulated, tmp_path / "again", "group", "--config", record)
    assert group_table(out, "predictions").equals(group_table(tmp_path / "again", "predictions"))
    assert not list(out.glob("sub-*/*.html"))
