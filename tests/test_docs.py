"""The manual builds, and its commands and code run as they are printed."""

import os
import re
import runpy
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import correlated, edit_table, group_table, read_table, write_cohort, write_table
from scipy.io import savemat

from bidsnet.parallel import Workers
from bidsnet.signals.atlas import aal
from bidsnet.workflows.demo import simulate_dataset

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md")]
# Nor can the dask-jobqueue example run here, which needs sbatch.
CANNOT_RUN = {
    "it needs a container engine": ("docker ", "apptainer ", "mkdir out"),
    "it needs the network": ("bidsnet atlas fetch ", "export NILEARN_DATA="),
    "it installs, runs these tests or benchmarks": ("make ", "pip install "),
}
# The studies at their published settings take minutes, so they get these options too.
SMALL = ("widths=[4]", "max_epochs=3")
QUICKER = {
    "hyper-network": "--cv=kfold:2 --explain=none --set group-lasso.clusterings=1 "
    "svm-rbf.C=1 svm-rbf.gamma=1",
    "population-gcn": "--repeats=1 --extremes=0.5 --explain=none --set "
    + " ".join(f"{model}.{value}" for model in ("gcn", "mlp") for value in SMALL),
}
PLAIN_PAGES = [
    "README.md",
    "docs/associations.md",
    "docs/cohort.md",
    "docs/further-analyses.md",
    "docs/hyper-network-study.md",
    "docs/inputs.md",
    "docs/pipelines.md",
    "docs/population-gcn-study.md",
    "docs/predictors.md",
    "docs/saved-models.md",
    "plugins/bidsnet-example/README.md",
    "plugins/bidsnet-glmnet/README.md",
]
WITH_OWN_TEST = {
    "sh": {"clusters", "containers", "denoising", "import", "tutorial", "weights"},
    "python": {"clusters", "outputs", "plugins", "python", "tutorial"},
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    left_out = tuple(start for starts in CANNOT_RUN.values() for start in starts)
    return [line for line in lines if line and not line.startswith(left_out)]


def execute(*pages):
    names = {}
    exec("\n".join(block for page in pages for block in blocks(page, "python")), names)
    return names


def bash(script):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr("bidsnet.io.atlases.catalogue.NamedAtlas.cached", lambda *_: None)


@pytest.fixture
def follow(cli):
    def run_commands(page):
        assert commands(page)
        for line in commands(page):
            program, *words = shlex.split(line, comments=True)
            assert program == "bidsnet", f"{page}: run it, or add it to CANNOT_RUN: {line}"
            cli(*words, *" ".join(QUICKER.get(word, "") for word in words).split())

    return run_commands


def test_the_manual_builds_strictly(tmp_path):
    bash(f"mkdocs build --strict -f {shlex.quote(str(ROOT / 'mkdocs.yml'))} -d $PWD/site")
    assert 'href="tutorial.html"' in (tmp_path / "site/index.html").read_text()
    assert 'href="bidsnet-example.html">bidsnet' in (tmp_path / "site/plugins.html").read_text()


def test_the_step_reference_is_that_of_the_registry():
    script = runpy.run_path(ROOT / "scripts/write_steps.py")
    assert script["PAGE"].read_text() == script["step_reference"](), "Run `make docs`."


def test_no_page_has_examples_that_no_test_runs():
    plain = {ROOT / page for page in PLAIN_PAGES}
    with_commands = {page.stem for page in set(PAGES) - plain if commands(page)}
    with_code = {page.stem for page in PAGES if blocks(page, "python")}
    assert {"sh": with_commands, "python": with_code} == WITH_OWN_TEST


@pytest.mark.parametrize("page", PLAIN_PAGES)
def test_commands(page, data, follow):
    edit_table(data / "participants.tsv", lambda table: table.assign(iq=table.index + 80))
    write_cohort(Path("new-data"), 12, seed=1)
    follow(page)


def test_the_tutorial(follow, monkeypatch):
    """On simulated files in ABIDE's layout, where nilearn has to find them without a download."""
    numbers, generator = np.arange(30), np.random.default_rng(0)
    sites = np.array(["NYU", "UM_1", "CMU_a"])[numbers % 3]
    ratings = "rater_1", "anat_rater_2", "func_rater_2", "anat_rater_3", "func_rater_3"
    people = pd.DataFrame(
        {
            "SUB_ID": 50000 + numbers,
            "SITE_ID": sites,
            "FILE_ID": [f"{site}_{50000 + number:07d}" for number, site in enumerate(sites)],
            "DX_GROUP": 1 + numbers % 2,
            "AGE_AT_SCAN": generator.uniform(7, 40, 30),
            "SEX": generator.integers(1, 3, 30),
            "func_mean_fd": np.linspace(0.02, 0.22, 30),
            **{f"qc_{rating}": "OK" for rating in ratings},
        }
    )
    (folder := Path("ABIDE_pcp/cpac/filt_noglobal")).mkdir(parents=True)
    people.to_csv("ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv")
    header = "\t".join(f"#{code}" for code in aal(116).indices)
    for number, name in enumerate(people["FILE_ID"]):
        series = correlated(number, 60, 116)
        np.savetxt(folder / f"{name}_rois_aal.1D", series, "%.5f", "\t", header=header, comments="")

    monkeypatch.setattr("requests.Session.send", lambda *_, **__: pytest.fail("a download"))
    execute("docs/tutorial.md")
    follow("docs/tutorial.md")
    first, strict, compared = (
        group_table(Path("out"), "predictions", name) for name in ("autism", "strict", "compared")
    )
    assert set(first["truth"]) == {"control", "autism"} and len(first) == 30
    assert strict["fold"].nunique() == 3 and len(strict) == 27
    assert compared["pipeline"].nunique() == 3
    assert "AGE_AT_SCAN, SEX, SITE_ID" in Path("out/group/autism/report.html").read_text()


def test_import_examples(follow):
    Path("cni/sub-01").mkdir(parents=True)
    np.savetxt("cni/sub-01/timeseries_aal.csv", correlated(0, 40, 116).T, delimiter=",")
    Path("cni/people.csv").write_text("Subj,DX\nsub-01,ADHD\n")
    savemat("ROISignals_HC01.mat", {"ROISignals": correlated(1, 40, 116)})
    follow("docs/import.md")
    assert read_table("data/participants.tsv")["participant_id"].tolist() == ["sub-01", "sub-HC01"]


def test_weights_examples(follow):
    Path("dti").mkdir()
    Path("fmri").mkdir()
    for person in range(24):
        series = correlated(person, 40, 10)
        np.savetxt(f"fmri/{person}.1D", series)
        np.savetxt(f"dti/{person}.csv", np.triu(np.cov(series.T) ** 2), delimiter=",")
    Path("regions.tsv").write_text("name\n" + "\n".join("abcdefghij"))
    Path("people.csv").write_text("ID,age\n" + "".join(f"{n},{20 + n}\n" for n in range(24)))
    follow("docs/weights.md")
    (path,) = Path("out").rglob("view-weights.tsv")
    assert len(read_table(path)) == 2


def test_denoising_examples(follow):
    simulate_dataset(Path("data"), 1, 0, Workers(1))
    follow("docs/denoising.md")
    assert len(list(Path("out").rglob("*_timeseries.tsv"))) == 3


def test_the_filter_example(cli, tmp_path):
    data = write_cohort(tmp_path / "data", 1)
    (series,) = data.rglob("*_timeseries.tsv")
    for run in ("run-1", "run-3", "acq-fast_run-2"):
        write_table(
            series.with_name(series.name.replace("rest", f"rest_{run}")), read_table(series)
        )
    Path("filter.json").write_text(blocks("docs/inputs.md", "json")[0])
    said = cli("data", "out", "participant", "--bids-filter-file=filter.json", "--dry-run")
    assert "scans: 1;" in said


def test_python_examples(cli, data):
    cli(data, "out", "participant")
    names = execute("docs/python.md", "docs/outputs.md")
    assert len(names["results"].metrics) == 20 and len(names["layout"].get_subjects()) == 36


def test_config_example(cli, data):
    Path("my.toml").write_text(blocks("docs/pipelines.md", "toml")[0])
    said = cli("data", "out", "group", "--config=my.toml", "--cv=by:fold", "--sweep=ridge")
    assert "hyper" in said and Path("out/group/diagnosis/sweep.tsv").exists()


def test_plugin_examples(cli, data, plugin):
    names = execute("docs/plugins.md")
    plugin(builders=names["bidsnet_builders"](), models=names["bidsnet_models"]())
    options = "--target diagnosis --pipeline powered+edges+lda --set powered.power=3"
    cli("data", "out", "group", *options.split())
    assert names["bidsnet_readers"]()["lab"]().kind_of(Path("sub-01/rois/rest.npy")) == "series"


def test_the_boutiques_example(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("invocation.json").write_text(blocks("docs/containers.md", "json")[0])
    bash("\n".join(commands("docs/containers.md")))
    assert [path.name for path in Path("out").glob("sub-*")] == ["sub-01"]


def test_a_job_of_the_slurm_array(data, monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "2")
    bash(blocks("docs/clusters.md", "sh")[0])
    assert [path.name for path in Path("out").glob("sub-*")] == ["sub-02"]


def test_the_dask_example(cli, data):
    """On a free port, with one worker."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    script = blocks("docs/clusters.md", "sh")[1].replace("8786", str(address[1]))
    *servers, command = script.replace("--nworkers 8", "--nworkers 1").splitlines()
    shell = subprocess.Popen(["bash", "-c", "\n".join([*servers, "wait"])], start_new_session=True)
    try:
        deadline = time.monotonic() + 120
        while not is_listening(address):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        cli(*command.split()[1:])
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
    assert Path("out/group/diagnosis/report.html").exists()


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
