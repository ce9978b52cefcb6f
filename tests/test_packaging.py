"""What ships beside the code. scripts/ holds the checks that need a fresh installation."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml
from helpers import group_table

import bidsnet
from bidsnet.cli import levels
from bidsnet.util import compat

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def bosh(*arguments, cwd):
    environment = os.environ | {"HOME": str(cwd), "PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(
        [BIN / "bosh", *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def descriptor(cli, tmp_path):
    (tmp_path / "bidsnet.json").write_text(cli("--bids-exec-spec"))
    return json.loads((tmp_path / "bidsnet.json").read_text())


def test_the_descriptor_is_valid_and_has_every_option(descriptor, tmp_path):
    assert bosh("validate", "bidsnet.json", cwd=tmp_path).strip() == "OK"
    assert descriptor["tool-version"] == bidsnet.__version__
    assert descriptor["custom"]["BIDSAppSpecVersion"]
    inputs = {entry["id"]: entry for entry in descriptor["inputs"]}
    required = [name for name, entry in inputs.items() if not entry["optional"]]
    assert required == ["InputDataset", "OutputLocation", "AnalysisLevel"]
    assert inputs["AnalysisLevel"]["value-choices"] == ["participant", "group"]
    assert inputs["Outputs"]["value-choices"] == ["all", "minimal"]
    types = [inputs[name]["type"] for name in ("Help", "ToolVersion", "NCpus", "BidsFilterFile")]
    assert types == ["Flag", "Flag", "Number", "File"]
    assert inputs["SubjectLabel"]["list"] and not inputs["MaxMeanFd"]["integer"]
    options = [p for p in typer.main.get_command(levels.app).params if not p.required]
    flags = {entry.get("command-line-flag") for entry in inputs.values()}
    missing = [p.name for p in options if not p.hidden and flags.isdisjoint(p.opts)]
    assert missing == ["bids_exec_spec"]


def test_bosh_runs_an_analysis_from_the_descriptor(descriptor, data, tmp_path):
    pipelines = ["pearson+edges+logistic", "pearson+edges+scale+logistic"]
    invocation = {
        "InputDataset": str(data),
        "OutputLocation": "my results",
        "AnalysisLevel": "group",
        "Target": "diagnosis",
        "Pipeline": pipelines,
        "Set": ["logistic.C=[1, 2]"],
        "Cv": "kfold:2",
        "NCpus": 1,
        "SkipBidsValidation": True,
    }
    (tmp_path / "invocation.json").write_text(json.dumps(invocation))
    launch = "exec", "launch", "--skip-data-collection", "bidsnet.json", "invocation.json"
    bosh(*launch, cwd=tmp_path)
    predictions = group_table(tmp_path / "my results", "predictions")
    assert set(pipelines) <= set(predictions["pipeline"]) and predictions["fold"].nunique() == 2


def test_the_citation_names_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert citation["version"] == bidsnet.__version__


def test_both_images_have_the_same_arguments_files_and_recipe():
    docker, apptainer = (ROOT / "Dockerfile").read_text(), (ROOT / "singularity.def").read_text()
    arguments = dict(re.findall(r"^    (\w+)=(\S+)$", apptainer, re.MULTILINE))
    assert arguments == {"BOOTSTRAP": "docker"} | dict(re.findall(r"ARG (\w+)=(\S+)", docker))
    files = re.findall(r"^    (\S+) /opt/source/\1$", apptainer, re.MULTILINE)
    assert files == re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert files and all((ROOT / name).exists() for name in files)
    for line in ("sh /opt/source/containers/install.sh /opt/bidsnet", "=/opt/bidsnet/atlases"):
        assert line in docker and line in apptainer


@pytest.mark.parametrize("mistake", ["GLMNET=0", "ATLASES=maybe", "TORCH=gpu"])
def test_the_recipe_refuses_a_mistyped_argument(mistake, tmp_path):
    recipe = ["env", mistake, "sh", ROOT / "containers/install.sh", tmp_path / "prefix"]
    done = subprocess.run(recipe, capture_output=True, text=True)
    assert done.returncode == 64 and mistake in done.stderr and not any(tmp_path.iterdir())


@pytest.mark.skipif(not compat.runs_portable_code(), reason="needs a newer CPU")
def test_precompiled_kernels_load_where_the_cpu_can_run_them(tmp_path):
    package = Path(bidsnet.__file__).parent
    shutil.copytree(package, tmp_path / "bidsnet", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "steps.py").write_text(
        "from bidsnet.numerics.jit import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    )

    def hits(value, before="", **environment):
        shown = f"twice({value}), twice.stats.cache_hits.total()"
        program = f"{before}\nfrom steps import twice\nprint({shown})"
        environment |= {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert hits(2, NUMBA_CPU_NAME=compat.PORTABLE_CPU, NUMBA_CPU_FEATURES="") == ["4", "0"]
    (tmp_path / "bidsnet/numerics/__pycache__/kernels-precompiled").touch()
    own = tmp_path / "own"
    assert hits(2, NUMBA_CACHE_DIR=str(own)) == ["4", "1"] and not any(own.rglob("*.nbc"))
    assert hits(2.5, NUMBA_CACHE_DIR=str(own)) == ["5.0", "0"] and any(own.rglob("*.nbc"))
    older_cpu = "from bidsnet.util import compat; compat._NEEDED_FEATURES['x86-64-v3'] = ['new']"
    if compat.PORTABLE_CPU != "generic":
        assert hits(2, older_cpu, NUMBA_CACHE_DIR=str(own)) == ["4", "0"]
