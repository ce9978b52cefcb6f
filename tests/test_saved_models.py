"""Saved models, and `bidsnet predict`."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    edit_table,
    mean_of,
    read_table,
    series_path,
    toy_series,
    write_cohort,
    write_table,
)
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from bidsnet import BidsnetError
from bidsnet.cli.main import run
from bidsnet.pipelines.archive import pack, unpack

PIPELINES = "auto", "pearson+edges+pca+gcn", "(enet+hcc+ks,lasso+weights)+svm-multikernel"
STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    command = (
        write_cohort(root / "data"),
        root / "out",
        "group",
        "--target=diagnosis",
        "--cv=kfold:2",
    )
    assert run([*map(str, command), "--n-cpus=1", "--confounds=age", "--pipeline", *PIPELINES]) == 0
    return root


@pytest.fixture
def model(trained):
    return trained / "out/group/diagnosis/models/auto.bidsnet"


@pytest.fixture
def new(tmp_path):
    return write_cohort(tmp_path / "new", 24, effect=0.6, seed=1)


@pytest.fixture
def predict(cli, tmp_path):
    def call(model, data, *options, code=0):
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        said = cli("predict", model, data, out, "--n-cpus=1", *options, code=code)
        return said if code else (read_table(out / "predictions.tsv"), out, said)

    return call


def rewritten(model, path, member, change):
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(path, "w") as archive:
        for name in old.namelist():
            archive.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return path


@pytest.mark.parametrize("name", PIPELINES)
def test_a_prediction_does_not_depend_on_who_else_is_predicted(model, new, predict, name):
    edit_table(series_path(new, "02"), lambda series: series.assign(R5=0))
    everyone = predict(model.with_name(f"{name}.bidsnet"), new)[0]
    alone = predict(model.with_name(f"{name}.bidsnet"), new, "--participant-label=02")[0]
    assert alone["score"].item() == pytest.approx(everyone["score"][1], abs=1e-9)
    assert roc_auc_score(np.arange(24) % 2, everyone["score"]) > 0.6


def test_external_validation_reports_metrics_and_calibration(model, new, predict):
    edit_table(new / "participants.tsv", lambda t: t.assign(dx=[None, *np.arange(1, 24) % 2 + 1]))
    assert "--classes control=VALUE patient=VALUE" in predict(model, new, "--target=dx", code=64)
    rows, out, _ = predict(model, new, "--target=dx", "--classes", "patient=2", "control=1")
    assert len(rows) == 24 and not rows["in_training"].any()
    rows = rows.dropna()
    truth = rows["truth"] == "patient"
    assert mean_of(read_table(out / "metrics.tsv"), "auc") == pytest.approx(
        roc_auc_score(truth, rows["score"])
    )
    brier = brier_score_loss(
        truth, rows["probability"], sample_weight=np.where(truth, 1 / 12, 1 / 11)
    )
    assert read_table(out / "calibration-summary.tsv")["brier"].item() == pytest.approx(brier)
    assert read_table(out / "calibration.tsv")["n"].sum() == 23
    assert "Calibration" in (out / "report.html").read_text()


def test_a_regression_model_is_validated_too(cli, data, out, new, predict):
    cli(data, out, "group", "--target=age", "--cv=kfold:2")
    rows, folder, _ = predict(out / "group/age/models/auto.bidsnet", new, "--target=age")
    error = (rows["truth"] - rows["predicted"]).abs().mean()
    assert mean_of(read_table(folder / "metrics.tsv"), "mae") == pytest.approx(error)


@pytest.fixture
def aged(tmp_path):
    """Cohorts whose scans show their age, less an offset."""

    def write(name, offset=0, effect=1.0):
        root, generator = write_cohort(tmp_path / name, 60), np.random.default_rng(len(name))
        maturity = generator.uniform(0, 1, 60)
        for number, value in enumerate(maturity, 1):
            series = toy_series(generator, 1.5 * effect * value, 200)
            write_table(series_path(root, f"{number:02d}"), series)
        edit_table(root / "participants.tsv", lambda t: t.assign(age=15 + 5 * maturity + offset))
        return root

    return write


def test_a_validation_with_the_right_order_and_a_large_bias_fails(cli, out, aged, predict):
    training = aged("a")
    cli(training, out, "group", "--target=age", "--cv=kfold:2")
    model = out / "group/age/models/auto.bidsnet"
    assert "Connectivity predicts age better" in predict(model, aged("alike"), "--target=age")[2]
    rows, folder, said = predict(model, aged("younger", offset=-7), "--target=age")
    verdict = json.loads((folder / "verdict.json").read_text())
    assert verdict["score"] > 0.8 and not verdict["beats_chance"]
    assert verdict["bias"] == pytest.approx((rows["predicted"] - rows["truth"]).mean())
    assert "better than chance" not in said and "too high" in said
    guess = read_table(training / "participants.tsv")["age"].mean()
    found = mean_of(read_table(folder / "metrics.tsv"), "mae", "chance")
    assert found == pytest.approx((rows["truth"] - guess).abs().mean())
    assert "guesses the training mean" in (folder / "report.html").read_text()


def test_a_validation_that_calls_everyone_a_patient_fails(model, new, predict):
    generator = np.random.default_rng(0)
    for number in range(24):
        series = toy_series(generator, 1.2 + number % 2, 200)
        write_table(series_path(new, f"{number + 1:02d}"), series)
    _, folder, said = predict(model, new, "--target=diagnosis")
    verdict = json.loads((folder / "verdict.json").read_text())
    assert verdict["score"] > 0.9 and verdict["obstacle"] == "threshold"
    assert "specificity of 0.00" in said and "better than chance" not in said


def test_a_model_of_format_version_1_does_not_claim_to_know_the_training_guess(new, predict):
    _, folder, _ = predict(STORED / "auto.bidsnet", new, "--target=diagnosis")
    assert "this dataset&#39;s own commonest class" in (folder / "report.html").read_text()


def test_training_scans_are_noticed_under_other_names_and_rounding(trained, model, new, predict):
    for theirs, ours in (("07", "01"), ("08", "02")):
        shutil.copy(series_path(trained / "data", theirs), series_path(new, ours))
        edit_table(series_path(new, ours), lambda series: (series * 100 + 5).round(4))
    edit_table(series_path(new, "02"), lambda series: series[2:])
    rows, out, said = predict(model, new, "--target=diagnosis")
    assert rows["in_training"].tolist() == [True] * 2 + [False] * 22 and "2 of these 24" in said
    assert read_table(out / "confusion.tsv")["count"].sum() == 22
    _, out, said = predict(model, trained / "data", "--target=diagnosis")
    assert "nobody who has a label is new" in said and not (out / "metrics.tsv").exists()


def test_regions_are_matched_by_name(model, new, predict):
    before = predict(model, new)[0]["score"]
    for path in new.rglob("*_timeseries.tsv"):
        edit_table(path, lambda series: series.iloc[:, ::-1])
    np.testing.assert_allclose(predict(model, new)[0]["score"], before, atol=1e-9)


@pytest.mark.parametrize(
    ("old", "other", "message", "remedy"),
    [
        ("task-rest", "task-nback", "trained on the task rest", "--task=nback"),
        ("atlas-Toy", "atlas-Other", "needs the atlas Toy", "--atlas=Other"),
        ("mean_time", "mean_desc-gsr_time", "these are stored signals (gsr)", "--denoise=gsr"),
    ],
)
def test_a_dataset_that_does_not_match_is_refused_until_it_is_said_to(
    model, new, predict, old, other, message, remedy
):
    for path in list(new.rglob("*_timeseries.tsv")):
        path.rename(path.with_name(path.name.replace(old, other)))
    assert message in predict(model, new, code=18 if "atlas" in old else 65)
    assert len(predict(model, new, remedy)[0]) == 24


def test_other_regions_or_a_lacking_column_are_refused(model, new, predict, tmp_path):
    assert "it is another atlas" in predict(
        model, write_cohort(tmp_path / "more", 4, regions=12), code=65
    )
    assert "lacks the model's regions R10" in predict(
        model, write_cohort(tmp_path / "fewer", 4, regions=9), code=65
    )
    edit_table(new / "participants.tsv", lambda table: table.drop(columns="age"))
    assert "The model reads the column age" in predict(model, new, code=64)


def test_a_confound_coded_otherwise_and_another_target_are_named(cli, data, out, new, predict):
    cli(data, out, "group", "--target=diagnosis", "--confounds=sex", "--cv=kfold:2")
    edit_table(new / "participants.tsv", lambda t: t.assign(dx=t["diagnosis"]).replace("M", "male"))
    said = predict(out / "group/diagnosis/models/auto.bidsnet", new, "--target=dx")[2]
    assert "and not male" in said and "is scored here against dx" in said


def test_a_model_names_nobody_and_holds_no_pickle(model):
    for path in model.parent.iterdir():
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                content = archive.read(name)
                assert b"sub-" not in content and "sub-".encode("utf-32-le") not in content
                json.loads(content) if name.endswith(".json") else np.load(io.BytesIO(content))


@pytest.mark.parametrize(
    ("member", "old", "other", "message"),
    [
        ("about.json", b'"format_version": 4', b'"format_version": 5', "Upgrade bidsnet"),
        ("about.json", b'"ridge": [', b'"gone": [', "needs the step 'gone'"),
        ("model.json", b'"type": "Source"', b'"type": "os.system"', "no whole bidsnet model"),
        ("model.json", b'"step": "ridge"', b'"step": "subprocess.Popen"', "needs the step"),
        ("model.json", b'"version": 1', b'"version": 9', "holds version 9"),
    ],
)
def test_loading_takes_no_name_from_the_file_on_trust(
    model, new, predict, tmp_path, member, old, other, message
):
    changed = rewritten(
        model, tmp_path / "changed.bidsnet", member, lambda content: content.replace(old, other)
    )
    said = predict(changed, new, code=65)
    assert message in said and "changed.bidsnet" in said


def test_a_pickle_a_cut_file_or_a_stray_tree_is_refused(model, new, predict, tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([print], object))
    swapped = rewritten(model, tmp_path / "pickle.bidsnet", "0.npy", lambda _: pickled.getvalue())
    (tmp_path / "cut.bidsnet").write_bytes(model.read_bytes()[:2000])
    for path in (swapped, tmp_path / "cut.bidsnet"):
        assert "no whole bidsnet model" in predict(path, new, code=65)
    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    tree.tree_.children_left[0] = 99
    with pytest.raises(BidsnetError, match="point outside"):
        unpack(pack(tree))


@pytest.mark.parametrize("path", sorted(STORED.rglob("*.bidsnet")), ids=lambda path: path.stem)
def test_models_of_earlier_formats_predict_what_they_did(path, new, predict):
    expected = read_table(path.parent / "scores.tsv")[path.stem]
    np.testing.assert_allclose(predict(path, new)[0]["score"], expected, atol=1e-4)


def test_an_analysis_of_format_version_1_still_runs(cli, data, out):
    edit_table(data / "participants.tsv", lambda table: table.assign(family=table["household"]))
    said = cli(data, out, "group", "--config", STORED / "analysis.toml")
    assert "`--keep-together family`" in said
    found = read_table(out / "group/diagnosis/predictions.tsv")
    expected = read_table(STORED / "predictions.tsv")
    assert found[["participant_id", "pipeline", "fold"]].equals(
        expected[["participant_id", "pipeline", "fold"]]
    )
    same = ~found["pipeline"].str.contains("gcn")
    np.testing.assert_allclose(found["score"][same], expected["score"][same], atol=1e-6)
