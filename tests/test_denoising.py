import json
import shutil

import numpy as np
import pytest
from helpers import edit_table, read_table, series_path
from hypothesis import given
from hypothesis import strategies as st
from nilearn.interfaces.fmriprep import load_confounds
from nilearn.interfaces.fmriprep.load_confounds_scrub import optimize_scrub
from nilearn.maskers import NiftiLabelsMasker
from runs import Run, assert_close_in_sd, nilearn_series

from bidsnet import BidsnetError, load_cohort
from bidsnet.io.readers.confounds import MOTION
from bidsnet.signals.denoising import Cleaning, without_short_segments
from bidsnet.signals.recipes import PRESETS, parse_recipe

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
FILTERED = "motion=6+fd=0.5+detrend+high_pass=0.01+low_pass=0.1"


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def real_run(shared, tmp_path, folder):
    return Run(tmp_path, max((shared / "data/samples").glob(f"{folder}/**/func/*.tsv")))


def masker(run, **options):
    return NiftiLabelsMasker(run.atlas, standardize=None, reports=False, **options)


@pytest.mark.parametrize(
    "folder", ["*-20.2.1", "*-23.1.2", "*-23.2.0", "*-24.1.1", "halfpipe*/derivatives/fmriprep"]
)
def test_presets_equal_nilearn_with_real_confounds(cli, shared, tmp_path, folder):
    run = real_run(shared, tmp_path, folder)
    for preset in ("simple", "scrubbing") + ("compcor",) * ("20.2.1" not in folder):
        assert_close_in_sd(run.cleaned(cli, preset), nilearn_series(masker(run), run.bold, preset))
    expected = nilearn_series(masker(run), run.bold, global_signal="basic")
    assert_close_in_sd(run.cleaned(cli, "simple+gsr"), expected)


@pytest.mark.parametrize(
    ("preset", "strategy", "model", "count"),
    [
        ("24P", ["high_pass", "motion"], "full", 25),
        ("36P", ["high_pass", "motion", "wm_csf", "global_signal"], "full", 37),
        ("population-gcn", ["motion"], "basic", 6),
    ],
)
def test_other_presets_equal_nilearn(cli, run, preset, strategy, model, count):
    models = dict.fromkeys(("motion", "wm_csf", "global_signal"), model)
    confounds, _ = load_confounds(str(run.bold), strategy, **models)
    expected = masker(run).fit_transform(run.bold, confounds=confounds)
    assert_close_in_sd(run.cleaned(cli, preset), expected)
    assert run.series()[1]["DegreesOfFreedom"] == 150 - count - 1


def test_the_hyper_network_recipe_equals_nilearn_with_the_sidecars_tr(cli, shared, tmp_path):
    run = real_run(shared, tmp_path, "*-23.1.2")
    found = run.cleaned(cli, "hyper-network")
    run.save(later := tmp_path / "later.nii.gz", run.values[..., 10:])
    confounds = read_table(run.confounds)[[*MOTION, "csf", "white_matter"]][10:]
    filtering = masker(run, detrend=True, high_pass=0.01, low_pass=0.1, t_r=2)
    assert_close_in_sd(found, filtering.fit_transform(later, confounds=confounds))
    assert run.series()[1]["DegreesOfFreedom"] == int(182 * 0.09 / 0.25) - 8 - 2


def test_tables_of_fmriprep_1_2_give_the_same(cli, run):
    expected = run.cleaned(cli, "36P")
    table = read_table(run.confounds)
    old = table.loc[:, ~table.columns.str.contains("derivative|power|framewise")]
    old = old.assign(**{f"a_comp_cor_0{i}": np.sin(np.arange(150) * (i + 1)) for i in range(6)})
    run.confounds.unlink()
    old.to_csv(str(run.confounds).replace("timeseries", "regressors"), sep="\t", index=False)
    assert_close_in_sd(run.cleaned(cli, "36P"), expected)
    mean_fd = table["framewise_displacement"].mean()
    assert run.series()[1]["MeanFramewiseDisplacement"] == pytest.approx(mean_fd)
    run.cleaned(cli, "compcor")
    assert sum("comp_cor" in name for name in run.series()[1]["ConfoundRegressors"]) == 6


def test_components_that_the_table_lacks_are_named(cli, shared, tmp_path):
    run = real_run(shared, tmp_path, "*-20.2.1")
    assert "has no column 'a_comp_cor_" in cli(*run.command("--denoise=compcor"), code=65)


def test_neither_filter_nor_regression_puts_back_what_the_other_removed():
    generator = np.random.default_rng(0)
    confounds, noise = generator.normal(size=(600, 4)), generator.normal(size=(600, 3))
    cleaning = Cleaning(parse_recipe("high_pass=0.01+low_pass=0.1"), confounds, np.arange(600), 2)
    cleaned = cleaning.apply(noise + 50 * confounds[:, :3])
    assert np.ptp(cleaned - cleaning.apply(noise), axis=0).max() < 1e-9
    power = (
        np.abs(np.fft.rfft((cleaned - cleaned.mean(axis=0)) * np.hanning(600)[:, None], axis=0))
        ** 2
    )
    assert power[np.fft.rfftfreq(600, 2) > 0.15].sum() < 1e-4 * power.sum()


def move(run, volumes, by=2.0, column="framewise_displacement"):
    def moved(table):
        table.loc[volumes, column] = by
        return table

    edit_table(run.confounds, moved)


def test_censored_ends_stay_bounded_and_a_censored_spike_changes_nothing(cli, run):
    censored = [0, 1, 2, 60, 61, 100, 147, 148, 149]
    move(run, censored)
    calm = run.cleaned(cli, FILTERED)
    assert run.series()[1]["DiscardedVolumes"] == [volume + 1 for volume in censored]
    assert len(calm) == 141 and np.abs(calm / calm.std(axis=0)).max() < 4.5
    run.values[..., censored] = 1e9
    run.save(run.bold, run.values)
    move(run, censored, 1e3, "trans_x")
    np.testing.assert_array_equal(run.cleaned(cli, FILTERED), calm)


def shorten(run):
    edit_table(run.confounds, lambda table: table[:16])
    run.save(run.bold, run.values[..., :16])


@pytest.mark.parametrize(
    ("spoil", "options", "reason"),
    [
        (lambda run: move(run, slice(None)), "--denoise=scrubbing", "are censored"),
        (shorten, "--denoise=simple", "0 degrees of freedom in its 16"),
        (shorten, "--denoise=high_pass=0.01+low_pass=0.1", "degrees of freedom"),
        (shorten, "--denoise=low_pass=0.2 --min-dof=2", "a filter needs over 33"),
        (shorten, "--denoise=none --min-volumes=100", "16 volumes"),
        (lambda run: move(run, slice(None), 0.4), "--max-mean-fd=0.3", "0.400 mm"),
        (lambda run: move(run, 70, 3.5, "trans_z"), "--denoise=hyper-network", "moves by 3."),
        (lambda run: move(run, 70, 0.07, "rot_x"), "--denoise=hyper-network", "turns by"),
    ],
)
def test_a_run_is_excluded_with_its_reason_and_the_other_goes_on(cli, run, spoil, options, reason):
    run.copy("run-01", "run-02")
    spoil(run)
    said = cli(*run.command(*options.split()))
    assert f"Excluded: {run.bold}" in said and reason in said
    assert all("run-02" in path.name for path in (run.out / "sub-01/func").iterdir())
    assert reason in (run.out / "sub-01/sub-01.html").read_text()


def test_limits_apply_to_finished_series_too(cli, run):
    move(run, slice(None), 0.6)
    assert "mean FD is over 0.5 mm" in cli(*run.command())
    assert "over 0.5 (--max-mean-fd)" in cli(*run.command("--max-mean-fd=0.5"), code=65)


def test_quality_is_the_same_when_reused(cli, run):
    move(run, [50])
    for person in ("02", "03"):
        shutil.copytree(run.folder, folder := run.root / f"sub-{person}/func")
        for path in list(folder.iterdir()):
            path.rename(path.with_name(path.name.replace("sub-01", f"sub-{person}")))
    (run.root / "participants.tsv").write_text("participant_id\tgroup\n01\thc\n02\tmdd\n03\thc\n")
    mean_fd = read_table(run.confounds)["framewise_displacement"].mean()
    expected = {"mean_fd": mean_fd, "volumes_kept": 149, "dof": 115, "coverage": 0.75}
    expected["volumes_discarded"] = 1
    options = {"output_dir": run.out, "atlas": run.atlas, "denoise": "scrubbing", "n_cpus": 1}
    for state in ("computed", "reused"):
        status = load_cohort(run.root, "group", **options).selection.parts[0].statuses[run.bold]
        assert status.state == state and status.quality == pytest.approx(expected)


def test_stored_series_are_not_denoised_again_and_short_ones_are_excluded(cli, data, out):
    edit_table(series_path(data, "02"), lambda series: series[:3])
    said = cli(data, out, "participant", "--denoise=hyper-network")
    assert "'hyper-network' is not applied" in said and "It has 3 volumes" in said
    assert read_table(series_path(out, "01")).equals(read_table(series_path(data, "01")))


def test_the_tr_is_inherited_and_never_guessed(cli, run, tmp_path):
    def interval(*more):
        cli(tmp_path, *run.command("--derivatives", run.root, "--denoise=low_pass=0.1")[1:], *more)
        return 1 / run.series()[1]["SamplingFrequency"]

    run.sidecar.unlink()
    assert "no TR" in cli(*run.command("--denoise=hyper-network"), code=65)
    for path, seconds in (
        (tmp_path / "task-rest_bold.json", 3),
        (run.root / "task-rest_bold.json", 2.5),
        (run.root / "task-rest_acq-mb_bold.json", 0.8),
        (run.sidecar, 2),
    ):
        (run.root / "task-other_acq-mb_bold.json").write_text('{"RepetitionTime": 4}')
        path.write_text(json.dumps({"RepetitionTime": seconds}))
        assert interval() == seconds
    run.sidecar.write_text('{"RepetitionTime": 2000}')
    assert "needs one in seconds" in cli(*run.command("--denoise=hyper-network"), code=65)


def test_own_columns_and_no_recipe_overwrites_another(cli, run):
    confounds = read_table(run.confounds)[["csf", "rot_x", "rot_y", "rot_z"]]
    expected = masker(run).fit_transform(run.bold, confounds=confounds)
    assert_close_in_sd(run.cleaned(cli, "columns=rot_?,csf"), expected)
    for recipe in (
        "low_pass=0.11",
        "low_pass=0.011+gsr+drop=0",
        "none",
        "motion=6",
        "motion=6+gsr",
    ):
        cli(*run.command("--denoise", recipe, "--min-dof=2"))
    assert len(list(run.out.rglob("*_timeseries.tsv"))) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("simpel", "Did you mean 'simple'"),
        ("simple+36P", "two presets"),
        ("motion=7", "one of 0, 6, 12, 24"),
        ("low_pass", "low_pass=NUMBER"),
        ("drop=1.5", "drop=COUNT"),
        ("fd=-1", "fd=NUMBER"),
        ("hyper-network+low_pass=0.01", "lets nothing through"),
    ],
)
def test_mistakes_in_a_recipe_are_named(text, message):
    with pytest.raises(BidsnetError, match=message):
        parse_recipe(text)


TERMS = "gsr", "gsr=4", "motion=0", "compcor=5", "columns=b*,a", "drop=3", "fd=1e-5", "detrend=0"


@given(st.sampled_from(list(PRESETS)), st.lists(st.sampled_from(TERMS)))
def test_a_recipes_name_gives_it_back(preset, terms):
    recipe = parse_recipe("+".join([preset, *terms]))
    assert parse_recipe(recipe.name) == recipe and (terms or recipe.name == preset)


@given(st.sets(st.integers(0, 39), min_size=1), st.integers(1, 8))
def test_short_segments_are_censored_as_by_nilearn(outliers, shortest):
    is_kept = without_short_segments(~np.isin(np.arange(40), list(outliers)), shortest)
    expected = optimize_scrub(np.array(sorted(outliers)), 40, shortest)
    np.testing.assert_array_equal(np.flatnonzero(~is_kept), expected)
