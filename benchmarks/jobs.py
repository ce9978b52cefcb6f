"""Whole commands on two cores, from an empty output folder, with their peak memory (Linux)."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from timing import shared, timed

MAIN = "pearson+edges+logistic enet+hcc+ks+svm-rbf pearson+edges+pca+gcn"
STUDY = "group --target diagnosis --config hyper-network"


def main_job():
    group = f"group --target diagnosis --cv by:fold --pipeline {MAIN}"
    with tempfile.TemporaryDirectory() as folder:
        paths = unpacked(folder, 884), Path(folder, "out")
        yield measured("ABIDE, participant level", *paths, "participant")
        yield measured("ABIDE, three pipelines", *paths, *group.split())
        yield measured("The same again, with nothing to do", *paths, *group.split())
        one = Path(folder, "data"), Path(folder, "one")
        measured("", *one, "participant")
        yield measured("The three pipelines on one core", *one, *group.split(), cpus=1)
        default = ["group", "--target", "diagnosis"]
        yield measured(
            "ABIDE, `auto`, from an empty folder", paths[0], Path(folder, "auto"), *default
        )
        yield measured("`auto` again, with nothing to do", paths[0], Path(folder, "auto"), *default)
        yield measured("`bidsnet demo`", "demo", Path(folder, "demo"))


def study():
    for clusterings in (1, 50):
        with tempfile.TemporaryDirectory() as folder:
            paths = unpacked(folder, 66), Path(folder, "out")
            options = *STUDY.split(), f"--set=group-lasso.clusterings={clusterings}"
            yield measured(
                f"The hyper-network study, 66 subjects, clusterings={clusterings}", *paths, *options
            )


def optimism():
    with tempfile.TemporaryDirectory() as folder:
        paths = unpacked(folder, 66), Path(folder, "out")
        options = *STUDY.split(), "--set=group-lasso.clusterings=1", "--explain", "none", "optimism"
        yield measured(
            "The study with `optimism`, one clustering, one core", *paths, *options, cpus=1
        )


def unpacked(folder, subjects, cohort="abide"):
    root = Path(folder, "data")
    script = [sys.executable, shared() / "unpack_cohort.py", cohort, root]
    subprocess.run([*script, f"--subjects={subjects}"], check=True)
    return root


def measured(label, *arguments, cpus=2):
    command = [sys.executable, "-m", "bidsnet", *arguments, f"--n-cpus={cpus}"]
    started, peak = time.perf_counter(), 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, _kilobytes(process.pid))
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.5)  # a reading takes tens of milliseconds from the command's own cores
    assert process.returncode == 0, command
    seconds = time.perf_counter() - started
    taken = f"{seconds:.3g} s" if seconds < 999 else f"{seconds / 60:.0f} min"
    memory = f" {peak / 1e6:.2f} GB" if seconds > 1 else ""
    return f"| {label} | {taken} |{memory} |"


def _kilobytes(pid):
    """Of a process and its children, with shared pages counted once."""
    total = 0
    with suppress(OSError, IndexError):
        total = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_kilobytes, children.read_text().split()))
    return total


def start_up():
    for label, argument in (("`bidsnet --help`", "--help"), ("A usage error", "--unknown")):
        command = [sys.executable, "-m", "bidsnet", argument]
        seconds, _ = timed(lambda c: subprocess.run(c, capture_output=True), [command])
        yield f"| {label} | {seconds:.2f} s | |"


STAGES = {"start-up": start_up, "main-job": main_job, "study": study, "optimism": optimism}
