import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from helpers import group_table, mean_of, series_path, without_baselines

from bidsnet import __version__


def subjects_in(out):
    return sorted(path.name for path in out.glob("sub-*"))


@pytest.mark.parametrize(
    "line",
    [
        "DATA OUT participant --participant-label 01 sub-02",
        "DATA OUT participant --participant_label 01 --participant-label=02 --n_cpus 1",
        "--participant-label 01 02 DATA OUT participant",
        "--participant-label 01 02 DATA OUT participant --connectivity pearson lasso",
        "DATA OUT --participant-label 01 02 participant",
        "--task rest --participant-label 01 02 DATA OUT --skip-bids-validation participant",
        "--participant-label 01 02 -- DATA OUT participant",
    ],
)
def test_lists_of_values_work_anywhere(cli, data, out, line):
    cli(*({"DATA": data, "OUT": out}.get(word, word) for word in line.split()))
    assert subjects_in(out) == ["sub-01", "sub-02"]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("partcipant", 17, "Did you mean 'participant'"),
        ("participant --participant-label 99", 18, "no sub-99"),
        ("participant --task nap", 18, "rest"),
        ("participant --atlas Tox", 18, "Did you mean 'Toy'"),
        ("participant --conectivity enet", 64, "--connectivity"),
        ("participant --connectivity enett", 64, "Did you mean 'enet'"),
        ("participant --set enet.l2=[1,2]", 64, "only the group level can tune"),
        ("participant --set lasso.levels=[0.5]", 64, "add lasso to --connectivity"),
        ("participant --regions 1-11", 64, "positions 1 to 10"),
        ("participant --seed", 64, "--seed"),
        ("participant --n-cpus 0", 64, "--n-cpus cannot be 0"),
        ("participant --config none.toml", 66, "neither a file nor a bundled study"),
        ("participant --connectivity group-lasso --set group-lasso.k=11", 64, "at most 10"),
        ("group --target diagnosis --config hyper-network --sweep k", 64, "at most 10"),
        ("group", 64, "needs --target"),
        ("group --target diagnoses", 64, "Did you mean 'diagnosis'"),
        ("group --target diagnosis --cv by:folds", 64, "Did you mean 'fold'"),
        ("group --target diagnosis --keep-together houshold", 64, "Did you mean 'household'"),
        ("group --target diagnosis --pipeline enet+edges+gcn", 64, "edges takes a matrix"),
        ("group --target diagnosis --cv kfold:20", 65, "18 control and 18 patient"),
        ("group --target sex", 64, "--classes F M"),
        ("group --target age --pipeline pearson+edges+logistic", 64, "age, which is continuous"),
    ],
)
def test_mistakes_stop_the_run_before_any_work(cli, data, out, line, code, message):
    assert message in cli(data, out, *line.split(), code=code)
    assert not out.exists()


def test_bad_folders(cli, data, out, tmp_path):
    assert "not a folder" in cli(tmp_path / "absent", out, "participant", code=66)
    assert "not a BIDS dataset" in cli(tmp_path, out, "participant", code=16)
    assert "both input and output" in cli(data, data, "participant", code=64)
    assert "cannot be written" in cli(data, data / "participants.tsv/out", "participant", code=73)
    (tmp_path / "raw/sub-01/func").mkdir(parents=True)
    assert "Run fMRIPrep first" in cli(tmp_path / "raw", out, "participant", code=66)
    out.mkdir()
    (out / "dataset_description.json").write_text('{"Name": "precious"}')
    assert "did not write" in cli(data, out, "participant", code=73)
    assert [path.name for path in out.iterdir()] == ["dataset_description.json"]
    (data / "dataset_description.json").write_text("{")
    assert "not valid JSON" in cli(data, tmp_path / "new", "participant", code=16)
    cli(data, tmp_path / "new", "participant", "--skip-bids-validation")


@pytest.mark.parametrize("level", [["participant"], ["group", "--target=diagnosis"]])
def test_a_dry_run_writes_nothing(cli, data, out, level):
    assert "scans: 36" in cli(data, out, *level, "--dry-run")
    assert not out.exists()


def test_one_bad_scan_fails_alone(cli, data, out):
    path = series_path(data, "03")
    path.write_text(path.read_text()[:-60])
    assert f"Failed: {path}, line 61" in cli(data, out, "participant", code=65)
    assert len(subjects_in(out)) == 35
    cli(data, out, "group", "--target=diagnosis", code=65)
    assert (
        "cut short"
        in group_table(out, "cohort").set_index("participant_id").loc["sub-03", "reason"]
    )


def test_help_version_and_plugins(cli):
    assert "--participant-label" in cli("--help") and "bidsnet demo" in cli()
    assert cli("--version") == f"bidsnet {__version__}\n"
    listed = cli("plugins")
    assert all(word in listed for word in ("svm-rbf", "transform", "l2=0.2", "bidsnet 0."))


def imported_by(*arguments):
    """With the installed plugins hidden, since what they import is theirs to decide."""
    script = """
import importlib.metadata as m, sys
found = m.entry_points
m.entry_points = lambda **where: [] if where == {"group": "bidsnet"} else found(**where)
from bidsnet.cli.main import run
run(sys.argv[1:])
print(*sys.modules)
"""
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()


def test_heavy_libraries_are_imported_only_when_needed(data, out):
    assert "numpy" not in imported_by("--help")
    assert "sklearn" not in imported_by(data, out, "participant", "--n-cpus=1")
    assert "torch" not in imported_by(data, out, "group", "--target=diagnosis", "--n-cpus=1")


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(cli, data, out):
    plain = cli(data, out, "participant")
    assert "Scans: 36 of 36" in plain and "\x1b" not in plain
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "bidsnet", data, out, "participant", "--n-cpus=1"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(reader, 4096):
                shown += chunk
    assert b"36/36" in shown and b"\x1b[" in shown


def test_demo_finds_its_effect_without_a_network(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("used the network"))
    said = cli("demo", tmp_path, "--n_cpus=1")
    report = tmp_path / "out/group/demo/report.html"
    assert "simulated" in said and str(report) in said
    assert "These data are simulated" in report.read_text()
    metrics = group_table(tmp_path / "out", "metrics", "demo")
    assert all(
        mean_of(metrics, "auc", name) > 0.8 for name in set(without_baselines(metrics)["pipeline"])
    )


def test_demo_does_not_overwrite_data(cli, data):
    data.rename(data.with_name("bids"))
    assert "holds other data" in cli("demo", data.parent, code=73)
