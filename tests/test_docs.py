"""The manual's examples run as they are printed."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import write_cohort

from bidsnet.cli.main import run

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture(autouse=True)
def in_the_users_folder(data, monkeypatch):
    monkeypatch.chdir(data.parent)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def test_python_examples():
    names = {}
    exec("\n".join(blocks("python.md", "python") + blocks("outputs.md", "python")), names)
    assert len(names["results"].metrics) == 20 and len(names["layout"].get_subjects()) == 36


@pytest.mark.parametrize("page", ["cohort.md", "saved-models.md"])
def test_command_examples(page):
    write_cohort(Path("new-data"), 12, seed=1)
    for line in "".join(blocks(page, "sh")).splitlines():
        assert run(shlex.split(line)[1:]) == 0


def test_config_example(cli):
    Path("my.toml").write_text(blocks("pipelines.md", "toml")[0])
    said = cli("data", "out", "group", "--config=my.toml", "--cv=by:fold", "--sweep=ridge")
    assert "hyper" in said and Path("out/group/diagnosis/sweep.tsv").exists()


def test_plugin_examples(plugin):
    names = {}
    exec("\n".join(blocks("plugins.md", "python")), names)
    plugin(builders=names["bidsnet_builders"](), models=names["bidsnet_models"]())
    command = "data out group --target diagnosis --pipeline powered+edges+lda --set powered.power=3"
    assert run(command.split()) == 0
