import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from bids import BIDSLayout
from helpers import edit_table, files_of, group_table, read_table, series_path, write_cohort

import bidsnet
from bidsnet.parallel import Workers
from bidsnet.util.storage import write_atomically

MAIN = ["pearson+edges+logistic", "enet+hcc+ks+svm-rbf", "pearson+edges+pca+gcn"]
GROUP = ["group", "--target=diagnosis", "--cv=kfold:3", "--repeats=1", "--pipeline", *MAIN]


def start(*arguments):
    command = [sys.executable, "-m", "bidsnet", *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def test_participant_tables_hold_what_the_api_gives(cli, data, out):
    edit_table(series_path(data, "01"), lambda series: series.assign(R4=0))
    cli(data, out, "participant", "--participant-label=01")
    stem = out / "sub-01/func/sub-01_task-rest_atlas-Toy_stat"
    source = read_table(series_path(data, "01")).assign(R4=np.nan)
    assert read_table(f"{stem}-mean_timeseries.tsv").equals(source)
    matrix = read_table(f"{stem}-pearsoncorrelation_relmat.tsv", index_col="Node")
    np.testing.assert_allclose(matrix, source.corr(), atol=1e-7)
    assert list(matrix.index) == list(matrix) == list(source)

    edges = read_table(f"{stem}-enet_hyperedges.tsv")
    assert list(edges) == ["centroid", "level", "member", "weight"]
    weights, position = np.zeros((10, 9, 10)), source.columns.get_indexer
    level = (10 * edges["level"]).round().astype(int) - 1
    weights[position(edges["centroid"]), level, position(edges["member"])] = edges["weight"]
    np.testing.assert_allclose(weights, bidsnet.build_network(source, "enet").weights.toarray())


def test_outputs_are_valid_bids_and_pybids_finds_each_with_its_sidecar(cli, tmp_path, out):
    data = write_cohort(tmp_path / "data", 12, sessions=["a", "b"])
    cli(data, out, "participant")
    cli(data, out, *GROUP)
    validator = Path(sys.executable).with_name("bids-validator-deno")
    checked = subprocess.run([validator, out, "--format", "json"], capture_output=True, text=True)
    issues = json.loads(checked.stdout)["issues"]["issues"]
    assert checked.returncode == 0 and not [i for i in issues if i["severity"] == "error"]

    config = ["bids", "derivatives", bidsnet.PYBIDS_CONFIG]
    layout = BIDSLayout(out, validate=False, is_derivative=True, config=config)
    kinds = {"mean": "timeseries", "pearsoncorrelation": "relmat", "enet": "hyperedges"}
    for stat, suffix in kinds.items():
        found = layout.get(atlas="Toy", stat=stat, suffix=suffix, extension=".tsv")
        assert len(found) == 24
        for file in found:
            (source,) = file.get_metadata()["Sources"]
            assert (data / source.removeprefix("bids:source:")).exists()
    for table in (out / "group/diagnosis").glob("*.tsv"):
        sidecar = json.loads(table.with_suffix(".json").read_text())
        assert all(sidecar[column]["Description"] for column in read_table(table))
        assert sidecar["Parameters"]["cv"] == "kfold:3" and sidecar["Sources"]


def test_group_tables_have_the_public_columns(cli, data, out):
    cli(data, out, *GROUP)
    columns = {
        "predictions": "participant_id pipeline repeat fold truth predicted score",
        "metrics": "pipeline metric mean sd ci_low ci_high p",
        "cohort": "participant_id included reason",
    }
    assert {name: " ".join(group_table(out, name)) for name in columns} == columns
    assert len(group_table(out, "comparisons")) == 6


def test_analysis_toml_repeats_the_run(cli, data, out, tmp_path):
    options = "--seed=7", "--regions=1-8", "--set", "enet.l2=[0.1,1]", "gcn.widths=[8,4]"
    cli(data, out, *GROUP, *options, "--classes", "well=control", "ill=patient")
    cli(data, tmp_path / "again", "group", "--config", out / "group/diagnosis/analysis.toml")
    assert files_of(out / "group") == files_of(tmp_path / "again/group")


def test_no_variant_overwrites_another(cli, data, out):
    for options in ([], ["--set=enet.l2=0.2"], ["--set=enet.l2=0.4"], ["--regions=1-5"]):
        cli(data, out, "participant", "--participant-label=01", *options)
    assert len(list(out.rglob("*_hyperedges.tsv"))) == 3
    for seed in (0, 1, 0, 1):
        cli(data, out, "group", "--target=diagnosis", "--seed", seed)
    assert len(list((out / "group").iterdir())) == 2


def test_finished_work_is_reused_until_its_input_changes(cli, data, out):
    cli(data, out, "participant")
    assert "Folds" in cli(data, out, *GROUP)
    times = {path: path.stat().st_mtime_ns for path in out.glob("sub-*/func/*")}
    before = files_of(out)
    said = cli(data, out, *GROUP)
    assert "Folds" not in said and "Features" not in said and files_of(out) == before

    edit_table(series_path(data, "02"), lambda series: series[:40])
    damaged = next(out.glob("sub-03/func/*relmat.tsv"))
    damaged.write_text("cut")
    assert "Folds" in cli(data, out, *GROUP)
    cli(data, out, "participant")
    rewritten = {path.name[:6] for path, time in times.items() if path.stat().st_mtime_ns != time}
    assert rewritten == {"sub-02", "sub-03"}
    assert damaged.read_bytes() == before[str(damaged.relative_to(out))]


def test_a_damaged_or_hostile_cache_is_computed_again(cli, data, out):
    cli(data, out, "group", "--target=diagnosis")
    before = files_of(out)
    for path in (out / ".cache").rglob("*.npy"):
        np.save(path, np.array([print], object), allow_pickle=True)
    for path in (out / ".cache").rglob("*.json"):
        path.write_text("{")
    cli(data, out, "group", "--target=diagnosis")
    assert files_of(out) == before


def test_its_own_outputs_are_not_read_as_input(cli, data, tmp_path):
    raw = tmp_path / "raw"
    shutil.copytree(data, raw / "derivatives/series")
    for name in ("first", "first", "second"):
        cli(raw, raw / "derivatives" / name, "participant")
    assert files_of(raw / "derivatives/first") == files_of(raw / "derivatives/second")
    shutil.copytree(data, raw / "derivatives/other")
    assert "--derivatives" in cli(raw, tmp_path / "out", "participant", code=64)


def test_results_do_not_depend_on_n_cpus_or_on_being_killed(cli, data, out, tmp_path):
    cli(data, out, *GROUP)
    second = tmp_path / "second"
    for sign_of_work, stop in (
        ("code/*.json", signal.SIGKILL),
        (".cache/*/*.json", signal.SIGINT),
    ):
        process = start(data, second, *GROUP, "--n-cpus=2")
        while not any(second.glob(sign_of_work)):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(stop)
        assert process.wait() != 0
    assert start(data, second, *GROUP, "--n-cpus=2").wait() == 0
    assert files_of(second) == files_of(out)


def test_jobs_at_once_give_the_files_of_one_job(cli, data, out, tmp_path):
    labels = [f"{number:02d}" for number in range(1, 9)]
    jobs = [start(data, out, "participant", "--participant-label", label) for label in labels]
    assert [job.wait() for job in jobs] == [0] * 8
    cli(data, tmp_path / "one", "participant", "--participant-label", *labels)
    assert files_of(out) == files_of(tmp_path / "one")


def test_an_interrupted_write_keeps_the_old_file_and_leaves_nothing(tmp_path, monkeypatch):
    path = tmp_path / "table.tsv"
    write_atomically(path, "old")
    with monkeypatch.context() as killed:
        killed.setattr(Path, "replace", lambda *_: sys.exit())
        killed.setattr(Path, "unlink", lambda *_, **__: None)
        with pytest.raises(SystemExit):
            write_atomically(path, "new")
    assert path.read_text() == "old" and len(files_of(tmp_path)) == 2
    write_atomically(path, "new")
    assert files_of(tmp_path) == {"table.tsv": b"new"}


@pytest.mark.parametrize("n_cpus", [1, 2])
def test_each_task_has_one_thread(n_cpus):
    def threads(_):
        import scipy.linalg  # noqa: F401
        from threadpoolctl import threadpool_info

        return {pool["num_threads"] for pool in threadpool_info()}

    from threadpoolctl import threadpool_limits

    with threadpool_limits(2):
        assert Workers(n_cpus).map(threads, range(2), "") == [{1}, {1}]


def test_another_dataset_overwrites_nothing_and_a_moved_one_is_reused(cli, data, out, tmp_path):
    cli(data, out, "group", "--target=diagnosis")
    moved = data.rename(tmp_path / "moved")
    said = cli(moved, out, "group", "--target=diagnosis")
    assert "records its source as" in said and "Folds" not in said
    other = write_cohort(tmp_path / "other", seed=1)
    (other / "dataset_description.json").write_text('{"Name": "another"}')
    before = files_of(out)
    assert "its own output folder" in cli(other, out, "group", "--target=diagnosis", code=73)
    assert files_of(out) == before


def test_flags_can_replace_what_analysis_toml_recorded(cli, data, out, tmp_path):
    (tmp_path / "my.toml").write_text("parameters.svm-rbf.C = [3, 5]")
    first = "--target=diagnosis", "--config", tmp_path / "my.toml", "--sweep=ridge.alpha=[1,2]"
    cli(data, out, "group", *first)
    edit_table(data / "participants.tsv", lambda table: table.assign(old=table["age"] > 40))
    changes = "--target=old", "--sweep=none", "--pipeline=lasso+hcc+svm-rbf"
    cli(data, out, "group", "--config", out / "group/diagnosis/analysis.toml", *changes)
    assert set(group_table(out, "tuning", "old").query("parameter == 'svm-rbf.C'")["value"]) <= {
        3,
        5,
    }
