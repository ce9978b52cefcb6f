"""bidsnet replaces only what it wrote itself, for the same dataset, and what nobody has edited."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import edit_table, files_of, group_table, read_table, series_path, write_cohort
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bidsnet.cli.main import run
from bidsnet.io.outputs.result_folder import LIST, ResultFolder
from bidsnet.util.storage import Cache

GROUP = ["group", "--target=diagnosis", "--cv=kfold:2", "--permutations=0", "--explain=none"]


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """For each command: its arguments given a folder, and a folder that it has finished."""
    root = tmp_path_factory.mktemp("commands")
    data = write_cohort(root / "data", 8)
    for number in range(3):
        np.savetxt(root / f"s{number}.csv", np.random.default_rng(number).normal(size=(30, 5)))
    model = root / "group/group/diagnosis/models/auto.bidsnet"
    layout = "--orientation=volumes-by-regions"
    arguments = {
        "participant": lambda out: [data, out, "participant", "--connectivity=pearson"],
        "group": lambda out: [data, out, *GROUP, "--name=diagnosis"],
        "predict": lambda out: ["predict", model, data, out],
        "import": lambda out: ["import", root / "s{subject}.csv", out, layout],
    }

    def call(name, out):
        return run([*map(str, arguments[name](out)), "--n-cpus=1"])

    for name in arguments:
        assert call(name, root / name) == 0
    return call, root


@pytest.mark.parametrize("command", ["participant", "group", "predict", "import"])
@settings(max_examples=12, suppress_health_check=[HealthCheck.too_slow])
@given(data=st.data())
def test_foreign_and_edited_files_stay_intact(commands, command, data):
    call, root = commands
    finished = files_of(root / command)
    visible = [name for name in sorted(finished) if "/." not in f"/{name}" and name[:5] != "code/"]
    folders = sorted({str(Path(name).parent) for name in visible})
    new = [f"{folder}/{name}" for folder in folders for name in ("mine.txt", "more/mine.tsv")]
    names = data.draw(st.lists(st.sampled_from(visible + new), min_size=1, max_size=3))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        if is_rerun := data.draw(st.booleans()):
            shutil.copytree(root / command, out)
        planted = {}
        for name in names:
            content = finished.get(name, b"") if is_rerun else b""
            if name.endswith(".json"):
                content = json.dumps(json.loads(content or "{}") | {"Mine": 1}, indent=2).encode()
                content += b"\n"
            else:
                content += b"mine\n"
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
            planted[name] = content
        code = call(command, out)
        assert code in (0, 65, 73) and (code == 0 or set(names) & set(visible) or not is_rerun)
        assert {name: (out / name).read_bytes() for name in planted} == planted


def test_an_edited_result_is_refused_before_any_work_and_others_files_outlive_a_replacement(
    cli, data, out
):
    cli(data, out, *GROUP, "--name=x", "--explain=patterns")
    folder = out / "group/x"
    (folder / "figures/mine.svg").write_text("mine")
    (folder / "link").symlink_to("nowhere")
    methods = (folder / "methods.md").read_text()
    (folder / "methods.md").write_text(f"{methods}My sentence.\n")
    before = files_of(out)
    said = cli(data, out, "group", "--target=age", "--name=x", code=73)
    assert "edited since: methods.md" in said and "Scans" not in said and files_of(out) == before
    (folder / "methods.md").write_text(methods)
    cli(data, out, "group", "--target=age", "--name=x", "--explain=none", "--cv=kfold:2")
    assert (folder / "figures/mine.svg").read_text() == "mine" and (folder / "link").is_symlink()
    assert not (folder / "roc.tsv").exists() and not (folder / "patterns.tsv").exists()
    assert [path.name for path in folder.parent.iterdir()] == ["x"]


@pytest.mark.parametrize("step", range(2))
def test_a_replacement_that_is_killed_leaves_the_old_results_whole(tmp_path, monkeypatch, step):
    folder = ResultFolder(tmp_path / "x", "")
    folder.replace({"a.tsv": b"old", "b.tsv": b"old"}, None)
    before, rename, calls = files_of(folder.path), Path.rename, iter(range(9))

    def killed(path, target):
        if next(calls) >= step:
            raise SystemExit
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "rename", killed)
        folder.replace({"a.tsv": b"new"}, None)
    folder.check(lambda name: name.endswith(".tsv"))
    assert files_of(folder.path) == before and len(list(tmp_path.iterdir())) == 1


def as_of_an_earlier_release(out):
    folder = out / "group/diagnosis"
    for path in (folder / LIST, folder / "verdict.json", *out.rglob(".source.json")):
        path.unlink()
    for path in out.glob("sub-*/func/*.json"):
        sidecar = json.loads(path.read_text())
        path.write_text(json.dumps({k: v for k, v in sidecar.items() if k != "Checksums"}))


def test_another_study_cannot_take_over_the_folder_of_an_earlier_release(cli, data, out):
    cli(data, out, "participant")
    cli(data, out, *GROUP)
    as_of_an_earlier_release(out)
    before = files_of(out)
    assert "made from other data" in cli(write_cohort(data, seed=1), out, *GROUP, code=73)
    assert files_of(out) == before


def test_results_of_an_earlier_release_are_replaced_and_kept(cli, data, out):
    cli(data, out, *GROUP)
    as_of_an_earlier_release(out)
    folder = out / "group/diagnosis"
    (folder / "methods.md").write_text("edited")
    assert "A copy is in" in cli(data, out, *GROUP)
    assert [path.read_text() for path in folder.glob(".replaced/*/methods.md")] == ["edited"]


def test_a_dataset_is_known_by_its_scans_and_may_grow(cli, tmp_path, out):
    data = write_cohort(tmp_path / "data", 40)
    for number in range(17, 41):
        shutil.rmtree(data / f"sub-{number}")
    cli(data, out, *GROUP)
    write_cohort(data, 40)
    cli(data, out, *GROUP)
    assert len(group_table(out, "predictions")) == 40
    before = files_of(out)
    write_cohort(data, 40, seed=1)
    for level in (GROUP, ["participant", "--participant-label=01"]):
        assert "another dataset" in cli(data, out, *level, code=73)
    assert files_of(out) == before


def test_predict_replaces_only_its_own_predictions(cli, commands, tmp_path, out):
    _, root = commands
    analysis = shutil.copytree(root / "group", tmp_path / "trained") / "group/diagnosis"
    model, data = analysis / "models/auto.bidsnet", write_cohort(tmp_path / "new", 8, seed=1)
    before = files_of(tmp_path / "trained")
    for place in (analysis, analysis / "models", tmp_path / "trained"):
        cli("predict", model, data, place, "--n-cpus=1", code=73)
    assert files_of(tmp_path / "trained") == before
    cli("predict", model, data, out, "--n-cpus=1")
    cli("predict", model, data, out, "--n-cpus=1", "--target=diagnosis")
    options = "--n-cpus=1", "--target=diagnosis", "--participant-label=01"
    assert "other options" in cli("predict", model, data, out, *options, code=73)


def test_an_import_keeps_an_edit_and_refuses_to_choose_between_two(cli, tmp_path, out):
    for number in range(3):
        np.savetxt(tmp_path / f"s{number}.csv", np.random.default_rng(number).normal(size=(30, 5)))

    def imported(*labels, code=0):
        rows = "".join(f"{number},{label}\n" for number, label in enumerate(labels))
        (tmp_path / "p.csv").write_text(f"id,dx\n{rows}")
        options = "--orientation=volumes-by-regions", "--phenotype", tmp_path / "p.csv"
        return cli("import", tmp_path / "s{subject}.csv", out, "--n-cpus=1", *options, code=code)

    imported("a", "a", "a")
    edit_table(out / "participants.tsv", lambda t: t.assign(dx=["b", "a", "a"], mine=[1, 2, 3]))
    assert "sub-0 (dx)" in imported("a", "c", "a")
    assert "Make the two agree" in imported("d", "c", "a", code=73)
    table = read_table(out / "participants.tsv")
    assert table["dx"].tolist() == ["b", "c", "a"] and table["mine"].tolist() == [1, 2, 3]


def test_tables_of_removed_and_failing_people_are_named(cli, data, out):
    quick = "participant", "--connectivity=pearson", "--no-scan-reports"
    cli(data, out, *quick)
    shutil.rmtree(data / "sub-01")
    series_path(data, "02").write_text("")
    said = cli(data, out, *quick, code=65)
    assert "no scan any more. Nothing reads them, and you may delete them: sub-01" in said
    assert f"delete them: {out}/sub-02/func/" in said


@given(st.integers(0, 4000), st.integers(1, 255))
def test_a_cache_with_any_changed_byte_counts_as_absent(tmp_path_factory, place, change):
    cache = Cache(tmp_path_factory.getbasetemp() / "cache")
    cache.save_array("key", np.arange(500.0))
    cache.save("key", list(range(500)))
    assert cache.load("key")[499] == cache.load_array("key")[499] == 499
    for path in cache.folder.rglob("key.*"):
        content = bytearray(path.read_bytes())
        content[place % len(content)] ^= change
        path.write_bytes(content)
    assert cache.load("key") is cache.load_array("key") is None and not cache.has_array("key")


def test_a_job_for_one_person_of_another_study_is_refused(cli, data, out):
    cli(data, out, *GROUP)
    for path in data.rglob("*_timeseries.tsv"):
        path.rename(path.with_name(path.name.replace("rest_", "rest_run-1_")))
    assert "another dataset" in cli(data, out, "participant", "--participant-label=01", code=73)


def test_an_import_knows_its_files_by_content(cli, tmp_path, out):
    def imported(folder, seed, code=0):
        (tmp_path / folder).mkdir(exist_ok=True)
        for number, series in enumerate(np.random.default_rng(seed).normal(size=(3, 30, 5))):
            np.savetxt(tmp_path / folder / f"{number}.csv", series)
        options = "--orientation=volumes-by-regions", "--n-cpus=1"
        return cli("import", tmp_path / folder / "{subject}.csv", out, *options, code=code)

    imported("here", 0)
    imported("moved", 0)
    before = files_of(out)
    assert "another study" in imported("moved", 1, code=73) and files_of(out) == before


def test_edits_survive_however_an_editor_saves_them(cli, data, out):
    cli(data, out, *GROUP)
    path = out / "dataset_description.json"
    described = json.loads(path.read_text()) | {"Authors": ["Zoë"]}
    path.write_text(json.dumps(described, ensure_ascii=False), "utf-8-sig")
    (out / "group/diagnosis/figures").rename(out / "elsewhere")
    (out / "group/diagnosis/figures").symlink_to(out / "elsewhere")
    cli(data, out, *GROUP)
    assert json.loads(path.read_bytes())["Authors"] == ["Zoë"]
    cli(data, out, "participant")
    table = min(out.rglob("*_timeseries.tsv"))
    table.write_text("\n".join(table.read_text().splitlines()[:-5]))
    assert "was edited" in cli(data, out, "participant", code=73)
