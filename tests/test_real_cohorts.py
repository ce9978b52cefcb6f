import numpy as np
import pytest
from helpers import group_table, mean_of, read_table, write_table
from scipy.spatial.distance import squareform

from bidsnet import Signals, evaluate, load_cohort
from bidsnet.statistics.copies import find_copies, sketch

MAIN = ["pearson+edges+logistic", "enet+hcc+ks+svm-rbf", "pearson+edges+pca+gcn"]


def test_the_main_job_on_abide(cli, unpack, out):
    data = unpack("abide")
    cli(data, out, "participant")
    cli(data, out, "group", "--target", "diagnosis", "--cv", "by:fold", "--pipeline", *MAIN)
    cohort = group_table(out, "cohort")
    assert len(cohort) == 884
    assert cohort.query("not included")["participant_id"].tolist() == ["sub-0051478"]
    assert len(group_table(out, "predictions")) == 3 * 883
    metrics = group_table(out, "metrics")
    assert mean_of(metrics, "auc", MAIN[0]) >= 0.70
    assert mean_of(metrics, "auc", MAIN[2]) >= 0.68
    assert metrics.query("metric == 'accuracy'")["mean"].max() < 0.75, "look for the leak"


@pytest.mark.parametrize(("cohort", "nilearn"), [("abide", 0.723), ("cni", 0.610), ("ucla", 0.670)])
def test_auto_beats_nilearns_recipe(cli, unpack, out, cohort, nilearn):
    cli(unpack(cohort), out, "group", "--target=diagnosis", "--cv=by:fold")
    assert mean_of(group_table(out, "metrics"), "auc") >= max(
        nilearn + 0.01, 0.75 * (cohort == "abide")
    )
    assert (out / "group/diagnosis/report.html").stat().st_size < 5e6


def test_copies_are_found_in_the_one_real_cohort_that_has_any(shared):
    found = {}
    for folder in sorted((shared / "data/cohorts").iterdir()):
        with np.load(folder / "arrays.npz") as arrays:
            people = [name.partition("_")[0] for name in arrays.files]
            sketches = [sketch_of(arrays[name].astype(float)) for name in arrays.files]
        if pairs := find_copies(sketches, people):
            found[folder.name] = [(people[a], people[b]) for a, b in pairs]
    expected = [("sub-0050279", "sub-0050286"), ("sub-0050578", "sub-0050602")]
    assert found == {"abide-cc200": expected}


def sketch_of(values):
    if values.ndim == 1:
        return sketch(squareform(values), None)
    signals = Signals.from_series([values], range(values.shape[1]))
    return sketch(signals.correlation, signals.series)


def test_what_is_and_is_not_claimed_on_abide(unpack, tmp_path):
    table, generator = read_table(unpack("abide") / "participants.tsv"), np.random.default_rng(0)
    is_odd_site = table["site"].factorize()[0] % 2
    made_up = {
        "of_age": np.log(table["age"]) + 0.2 * generator.normal(size=len(table)),
        "of_site": (generator.random(len(table)) < 0.15 + 0.7 * is_odd_site).astype(int),
    }
    write_table(tmp_path / "made_up.tsv", table[["participant_id"]].assign(**made_up))

    def verdict(target, **options):
        places = {"output_dir": tmp_path / "out", "phenotype": tmp_path / "made_up.tsv"}
        cohort = load_cohort(unpack("abide"), target, n_cpus=1, **places)
        return evaluate(cohort, "pearson+edges+ridge", cv="kfold:5", **options).verdict

    assert verdict("diagnosis").adds_to_covariates
    of_age = verdict("of_age")
    assert of_age.beats_chance and of_age.adds_to_covariates is False
    age = verdict("age", harmonize=True)
    assert age.beats_chance and age.score > 0.35 and "within sites" in age.headline
    of_site = verdict("of_site", harmonize=True)
    assert not of_site.beats_chance and of_site.ci_low < 0.5 < of_site.ci_high


def test_hyperedge_weights_on_abide(cli, unpack, out):
    options = "--cv=by:fold", "--outputs=minimal", "--pipeline=enet+weights+svm-rbf"
    cli(unpack("abide"), out, "group", "--target=diagnosis", *options)
    assert mean_of(group_table(out, "metrics"), "auc") >= 0.71


def test_stored_matrices_of_fibromyalgia(cli, unpack, out):
    data = unpack("fibromyalgia")
    options = "--task=epr", "--outputs=minimal", "--pipeline", *MAIN[:2]
    cli(data, out, "group", "--target=diagnosis", *options)
    cohort = group_table(out, "cohort")
    assert len(group_table(out, "predictions")) == 2 * cohort["included"].sum() >= 2 * 65
    assert cohort.query("not included")["reason"].notna().all()
