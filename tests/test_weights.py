"""Matrices of weights, such as structural connectomes: alone, and beside functional scans."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import group_table, mean_of, read_table, toy_series, write_table
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.io import savemat
from sklearn.naive_bayes import GaussianNB

import bidsnet
from bidsnet.cli.main import run
from bidsnet.features.edges import upper_triangle
from bidsnet.statistics.copies import find_copies, sketch_weights

PEOPLE, REGIONS = 36, 24
IS_PATIENT = np.arange(PEOPLE) % 2
WEIGHTS = "--values=weights", "--atlas=Toy"
BOTH = "(pearson+edges,stored+edges)+ridge"


def counts(person, effect=1.0, regions=REGIONS, density=0.4):
    """Streamline counts. Everyone has the same tracts, and three are stronger in odd people."""
    shared = np.random.default_rng(regions)
    means = shared.lognormal(4, 1, (regions, regions)) * (shared.random((regions,) * 2) < density)
    means[:3, :3] = 300 * (1 + effect * (person % 2))
    generator = np.random.default_rng(person)
    upper = np.triu(generator.poisson(means * generator.lognormal(0, 0.2, means.shape)), 1)
    return upper + upper.T


def import_weights(folder, people, root):
    folder.mkdir()
    for person in people:
        np.savetxt(folder / f"{person:02d}.csv", counts(person), "%d", ",")
    assert run(["import", f"{folder}/{{subject}}.csv", str(root), *WEIGHTS, "--n-cpus=1"]) == 0


def import_both(folder, people):
    """Only the weights tell the classes apart."""
    root, generator = folder / "data", np.random.default_rng(people[0])
    import_weights(folder / "dti", people, root)
    for person in people:
        np.save(folder / f"{person:02d}.npy", toy_series(generator, regions=REGIONS).to_numpy())
    table = {
        "participant_id": [f"sub-{person:02d}" for person in people],
        "diagnosis": [["control", "patient"][person % 2] for person in people],
        "mean_fd": generator.uniform(0.05, 0.3, len(people)),
    }
    write_table(folder / "people.tsv", pd.DataFrame(table))
    options = "--atlas=Toy", "--orientation=volumes-by-regions", f"--phenotype={folder}/people.tsv"
    assert run(["import", f"{folder}/{{subject}}.npy", str(root), *options, "--n-cpus=1"]) == 0
    return root


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return import_both(tmp_path_factory.mktemp("both"), range(PEOPLE))


@pytest.fixture
def load(cli, tmp_path, monkeypatch):
    """Import one person's matrix, and return what was said and what was stored."""
    monkeypatch.chdir(tmp_path)

    def load(matrix, *options, code=0, **format):
        np.savetxt("a.csv", matrix, **format)
        said = cli("import", "{subject}.csv", "bids", "--n-cpus=1", *options, code=code)
        paths = list(Path("bids").rglob("*_stat-weights_relmat.tsv"))
        return said, read_table(paths[0], index_col=0).to_numpy() if paths else None

    return load


@pytest.mark.parametrize("delimiter", [",", " "])
@pytest.mark.parametrize("header", ["", "command_history: tck2connectome a.tck b.mif a.csv"])
def test_the_upper_triangle_of_tck2connectome_is_made_whole(load, delimiter, header):
    matrix = counts(0) + np.diag(np.arange(REGIONS) % 5)
    _, stored = load(np.triu(matrix), *WEIGHTS, fmt="%d", delimiter=delimiter, header=header)
    np.testing.assert_array_equal(stored, matrix)


def test_a_point_that_may_separate_thousands_is_refused_but_a_mean_of_counts_is_not(load):
    matrix = counts(0).clip(max=999).astype(float)
    matrix[0, 1] = matrix[1, 0] = 1.234
    assert "1.234 may stand for 1234" in load(matrix, *WEIGHTS, code=65, fmt="%g")[0]
    matrix[0, 1] = matrix[1, 0] = 12.5
    np.testing.assert_array_equal(load(matrix, *WEIGHTS, fmt="%g")[1], matrix)


def test_a_sparse_matlab_matrix_is_read(cli, tmp_path):
    savemat(tmp_path / "a.mat", {"fibres": sparse.csc_array(counts(0).astype(float))})
    cli("import", tmp_path / "{subject}.mat", tmp_path / "bids", *WEIGHTS, "--n-cpus=1")
    stored = read_table(next(tmp_path.rglob("*relmat.tsv")), index_col=0)
    np.testing.assert_array_equal(stored, counts(0))


def test_a_region_without_streamlines_is_present_and_one_of_nan_is_missing(load):
    matrix = counts(0).astype(float)
    matrix[4], matrix[:, 4] = 0, 0
    matrix[7], matrix[:, 7] = np.nan, np.nan
    np.testing.assert_array_equal(load(matrix, *WEIGHTS)[1], matrix)
    assert np.flatnonzero(bidsnet.build_network(matrix, "stored").missing).tolist() == [7]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda matrix: matrix - 1, "negative values"),
        (lambda matrix: matrix + np.triu(matrix), "not symmetric"),
        (lambda matrix: np.where(matrix > 0, matrix, np.nan), "Write 0"),
        (lambda matrix: matrix * 0, "No two regions"),
        (lambda matrix: matrix[:-3], "not square"),
        (upper_triangle, "square matrices"),
    ],
)
def test_what_is_no_matrix_of_weights_is_refused(load, change, words):
    said, stored = load(change(counts(0)), *WEIGHTS, code=65)
    assert words in said and "a.csv" in said and stored is None


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_weights_are_never_taken_for_correlations(load, unit):
    assert "--values weights" in load(counts(0) * unit, code=64)[0]


def test_weights_cannot_share_a_task_with_functional_scans(cli, both, tmp_path, out):
    root = shutil.copytree(both, tmp_path / "data")
    pattern = both.parent / "dti/{subject}.csv"
    assert "another --task" in cli("import", pattern, root, *WEIGHTS, "--task=rest", code=64)
    path = next(root.rglob("sub-05*weights_relmat.tsv"))
    path.rename(path.with_name(path.name.replace("structural", "rest")))
    assert "a task of their own" in cli(root, out, "participant", code=65)


def test_auto_on_weights_alone(cli, both, out):
    cli(both, out, "group", "--target=diagnosis", "--task=structural", "--covariates=none")
    assert mean_of(group_table(out, "metrics"), "auc", "auto") > 0.9
    roots = np.sqrt([upper_triangle(counts(person)) for person in range(PEOPLE)])
    is_tract = roots.any(axis=0)
    expected = stats.ttest_ind(*(roots[label == IS_PATIENT][:, is_tract] for label in (1, 0)))
    tests = group_table(out, "associations")
    np.testing.assert_allclose(tests["t"][is_tract], expected.statistic, rtol=1e-4, atol=1e-4)
    assert tests["t"][~is_tract].isna().all()
    assert set(tests["feature"][tests["p_fwe"] < 0.01]) == {"1--2", "1--3", "2--3"}
    methods = (out / "group/diagnosis/methods.md").read_text()
    assert "scale: square root" in methods and "Pearson correlation" not in methods
    assert "functional" not in methods and not (out / "group/diagnosis/qc-fc.tsv").exists()


def test_a_fused_model_learns_to_trust_the_weights_and_predicts_others(cli, both, out, tmp_path):
    cli(both, out, "group", "--target=diagnosis", "--fuse")
    views = group_table(out, "view-weights").set_index("view")
    assert list(views.index) == ["covariance+tangent (rest)", "stored+edges (structural)"]
    assert views["weight"].iloc[1] > 0.7
    assert set(group_table(out, "qc-fc")["task"]) == {"rest"}
    methods = (out / "group/diagnosis/methods.md").read_text()
    assert "tangent" in methods and "functional MRI and weighted connectomes" in methods

    (tmp_path / "new").mkdir()
    new, model = import_both(tmp_path / "new", range(30, 60)), next(out.rglob("auto.bidsnet"))
    cli("predict", model, new, tmp_path / "applied", "--target=diagnosis", "--n-cpus=1")
    rows = read_table(tmp_path / "applied/predictions.tsv")
    assert rows["in_training"].tolist() == [True] * 6 + [False] * 24
    assert json.loads((tmp_path / "applied/verdict.json").read_text())["score"] > 0.9


def test_compared_tasks_each_get_the_view_that_can_read_them(cli, both, out):
    options = "--target=diagnosis", "--task", "rest", "structural", "--explain=none"
    cli(both, out, "group", *options, "--pipeline", BOTH, '--sweep=stored.scale=["sqrt","log"]')
    assert group_table(out, "sweep")["task"].tolist() == ["structural"] * 2
    metrics = group_table(out, "metrics")
    by_task = {task: mean_of(rows, "auc", BOTH) for task, rows in metrics.groupby("task")}
    assert by_task["rest"] < 0.75 < 0.9 < by_task["structural"]
    path = next(out.rglob("*_structural.bidsnet"))
    assert "another kind" in cli("predict", path, both, out.parent / "new", "--task=rest", code=65)
    predicted = bidsnet.load_model(path).predict(
        matrices=[counts(person) for person in range(100, 120)]
    )
    assert np.mean((predicted == "patient") == IS_PATIENT[:20]) >= 0.85
    with pytest.warns(UserWarning, match="another unit"):
        bidsnet.load_model(path).predict(matrices=[counts(100) / 1000])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--task=structural", "--pipeline=pearson+edges+ridge"], "as in stored+edges+ridge"),
        (["--task=rest", "--pipeline=stored+edges+ridge"], "is a functional scan"),
        (["--fuse", "--pipeline=enet+hcc+ridge"], f"as in {BOTH}"),
        (["--task=rest", f"--pipeline={BOTH}"], "stored needs weights"),
    ],
)
def test_a_view_or_a_task_is_never_left_out_in_silence(cli, both, out, options, words):
    assert words in " ".join(
        cli(both, out, "group", "--target=diagnosis", *options, code=64).split()
    )


def test_the_participant_level_draws_weights_and_derives_nothing_of_them(cli, both, out):
    cli(both, out, "participant", "--participant-label=01")
    assert not list(out.rglob("*structural*.tsv")) and list(out.rglob("*rest*relmat.tsv"))
    page = (out / "sub-01/sub-01.html").read_text()
    assert "<b>Weight</b>" in page and "<b>Pearson correlation</b>" in page
    for options in (["structural", "--connectivity=enet"], ["rest", "--connectivity=stored"]):
        assert "can read none" in cli(both, out, "participant", "--task", *options, code=64)


def test_in_python_weights_come_back_as_they_were_given():
    stack = np.array([counts(person) for person in range(PEOPLE)], float)
    cohort = bidsnet.Cohort.from_arrays(weights=np.triu(stack), y=IS_PATIENT, n_cpus=1)
    np.testing.assert_array_equal(cohort.matrices(), stack)
    logs = cohort.features("stored+edges", {"stored": {"scale": "log"}})
    np.testing.assert_allclose(logs, np.log1p(list(map(upper_triangle, stack))))
    np.testing.assert_allclose(np.log1p(cohort.features()), logs)
    results = bidsnet.evaluate(cohort, GaussianNB(), cv=3, permutations=0)
    assert "ridge on the stored weights" in " ".join(results.verdict.evidence)


def test_graph_measures_count_no_weight_of_zero_as_a_connection():
    matrix = counts(0, density=0.1)
    network = bidsnet.build_network(matrix, "stored")
    degrees = np.asarray(bidsnet.extract_features(network, "graph", densities=(0.4,)))[:REGIONS]
    np.testing.assert_array_equal(degrees, np.count_nonzero(matrix, axis=0))


@given(st.integers(1, 200), st.permutations(range(REGIONS)))
def test_graph_measures_of_tied_weights_do_not_depend_on_the_order_of_regions(step, order):
    def measures(matrix):
        network = bidsnet.build_network(np.ceil(matrix / step), "stored")
        return np.asarray(bidsnet.extract_features(network, "graph")).reshape(3, REGIONS)

    moved = measures(counts(0)[np.ix_(order, order)])
    np.testing.assert_allclose(moved, measures(counts(0))[:, order], atol=1e-9)


@given(st.integers(12, 120), st.floats(0.05, 1), st.floats(1e-6, 1e3))
def test_only_copies_of_weights_are_taken_for_copies_in_any_unit(regions, density, unit):
    matrices = [counts(person, 0, regions, max(density, 4 / regions)) for person in range(20)]
    sketches = [sketch_weights(upper_triangle(x)) for x in (*matrices, matrices[3] * unit)]
    assert find_copies(sketches, range(21)) == [(3, 20)]


def test_the_streamline_counts_of_nki(cli, shared, tmp_path):
    sample = shared / "data/samples/nki-dti"
    pattern = sample / "{subject}_DTI_connectivity_matrix_file.txt"
    cli("import", pattern, tmp_path / "bids", "--values=weights", "--n-cpus=1")
    stored = read_table(next(tmp_path.rglob("*relmat.tsv")), index_col=0)
    np.testing.assert_array_equal(stored, np.loadtxt(next(sample.glob("*_file.txt"))))
    with np.load(sample / "nki_dti_cc188.npz") as arrays:
        sketches = [sketch_weights(upper_triangle(x.astype(float))) for x in arrays["matrices"]]
    assert not find_copies(sketches, range(len(sketches)))
