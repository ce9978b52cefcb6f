"""What surrounds a run: its streams, its memory limit, and the programs that open its results."""

import json
import subprocess
import sys
import warnings

import pytest
from helpers import edit_table, group_table

from bidsnet.parallel.memory import control_group_limits


@pytest.mark.parametrize("redirection", [">&-", "2>&- >/dev/null", "2>&1 | true"])
def test_a_run_finishes_though_nobody_listens(data, out, redirection):
    command = [sys.executable, "-m", "bidsnet", data, out, "participant", "--no-scan-reports"]
    script = f'set -o pipefail; "$@" --connectivity=pearson --n-cpus=1 {redirection}'
    done = subprocess.run(["bash", "-c", script, "-", *command], capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert len(list(out.rglob("*_relmat.tsv"))) == 36


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [
        ("0::/slurm/job_7/step_0", "", "memory.max"),
        ("4:cpu,memory:/slurm/job_7/step_0", "memory", "memory.limit_in_bytes"),
    ],
)
def test_a_jobs_limit_is_found_above_its_own_group(tmp_path, line, folder, name):
    job = tmp_path / "sys/fs/cgroup" / folder / "slurm/job_7"
    (job / "step_0").mkdir(parents=True)
    (job / name).write_text("4000000000\n")
    (job / "step_0" / name).write_text("max\n")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"3:cpuset:/\n{line}\n")
    assert list(control_group_limits(tmp_path)) == [4 * 10**9]
    assert not list(control_group_limits(tmp_path / "not-linux"))


def test_formulas_stay_text_and_chinese_stays_legible(cli, data, out):
    labels = ["对照", "=1+1", "-1"]
    edit_table(data / "participants.tsv", lambda table: table.assign(diagnosis=labels * 12))
    with warnings.catch_warnings(action="error", category=UserWarning):
        cli(data, out, "group", "--target=diagnosis", "--cv=kfold:2", "--classes", *labels)
    assert set(group_table(out, "predictions")["truth"]) == {"对照", "'=1+1", "-1"}
    folder = out / "group/diagnosis"
    assert "formula" in json.loads((folder / "predictions.json").read_text())["Apostrophes"]
    assert "对照</text>" in (folder / "figures/confusion.svg").read_text()
