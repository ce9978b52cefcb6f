"""The tests of each edge, and connectome-based predictive modelling, on ABIDE's 6,670 edges."""

import logging
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import unpacked
from nilearn.mass_univariate import permuted_ols
from sklearn.model_selection import PredefinedSplit
from timing import row, shared, timed

import bidsnet
from bidsnet.statistics.conditional import Span
from bidsnet.statistics.feature_models import FeatureModel
from bidsnet.statistics.sign_flips import Connections, FlipTest, find_components

PEERS = "cccpm==0.7.1", "tfnbs==1.1.0"
FLIPS, THRESHOLD = 5000, 3.1
PAIRS = np.column_stack(np.triu_indices(116, 1))


@cache
def install_peers():
    constraints = Path(__file__).parents[1] / "constraints.txt"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", constraints]
    subprocess.run([*install, *PEERS], check=True, capture_output=True)


@cache
def abide_edges():
    """The Fisher z of each edge, with gaps filled since no peer takes them, and the people."""
    with tempfile.TemporaryDirectory() as folder:
        cohort = bidsnet.load_cohort(unpacked(folder, 884), "diagnosis", n_cpus=1)
        edges = cohort.features("pearson+fisher-z")
    table = pd.read_csv(shared() / "data/cohorts/abide/participants.tsv", sep="\t", index_col=0)
    return edges.fillna(edges.mean()).to_numpy(), table.loc[edges.index]


def our_test(edges, regressor, covariates, connections):
    span = Span.of(len(edges), covariates)
    model = FeatureModel(regressor, span, np.arange(len(edges)))
    effects = model.fit(edges[:, start : start + 256] for start in range(0, edges.shape[1], 256))
    test = FlipTest(model, effects)
    return effects.t, test.draw_null(FLIPS, 0, connections).p_of_scores(test.scores)


def max_t():
    edges, table = abide_edges()
    is_autistic = (table["diagnosis"] == "autism").to_numpy(float)
    covariates = pd.get_dummies(table[["age", "sex", "mean_fd", "site"]], drop_first=True)
    covariates = covariates.to_numpy(float)
    ours, ((t, p),) = timed(lambda _: our_test(edges, is_autistic, [covariates], None), [0])

    def peer(count):
        options = {"n_perm": count, "random_state": 0, "output_type": "dict"}
        return permuted_ols(is_autistic, edges, covariates, **options)

    theirs, (found,) = timed(peer, [1000], 1)
    assert np.abs(found["t"][0] - t).max() < 1e-4
    counts = np.sum(p < 0.05), np.sum(10 ** -found["logp_max_t"] < 0.05)
    assert abs(counts[0] - counts[1]) < 0.15 * counts[1], counts
    yield f"Family-wise significant: {counts[0]}, and {counts[1]} by nilearn."
    yield row("max-T, for each permutation", ours / FLIPS, {"`permuted_ols`": theirs / 1000})


def network_based_statistic():
    install_peers()
    from tfnbs.nbs_score import get_nbs_score, nbs_bct

    edges, table = abide_edges()
    is_autistic = (table["diagnosis"] == "autism").to_numpy()
    connections = Connections(PAIRS, THRESHOLD)
    ours, ((t, _),) = timed(lambda _: our_test(edges, 1.0 * is_autistic, [], connections), [0])

    def square(values):
        matrices = np.zeros((*values.shape[:-1], 116, 116))
        matrices[..., PAIRS[:, 0], PAIRS[:, 1]] = matrices[..., PAIRS[:, 1], PAIRS[:, 0]] = values
        return matrices

    groups = square(edges[~is_autistic]), square(edges[is_autistic])
    options = {"threshold": THRESHOLD, "test_type": "two-sample", "use_mp": False}
    theirs, _ = timed(lambda count: nbs_bct(*groups, n_permutations=count, **options), [200], 1)
    # Its t is Welch's, so the components are compared on ours.
    numbers, sizes = find_components(t, connections)
    their_sizes = sum(get_nbs_score(square(np.maximum(s * t, 0)), THRESHOLD) for s in (1, -1))
    assert np.array_equal(their_sizes, square(np.append(0, sizes)[numbers]))
    yield row("NBS and max-T, for each permutation", ours / FLIPS, {"tfnbs": theirs / 200})


def connectome_model():
    """cccpm is handed the edges, and bidsnet starts from the series."""
    install_peers()
    _, table = abide_edges()
    with np.load(shared() / "data/cohorts/abide/arrays.npz") as arrays:
        by_person = {name.partition("_")[0]: arrays[name].astype(float) for name in arrays.files}
    series = [by_person[person] for person in table.index]
    targets = {"a score": table["age"], "classes": (table["diagnosis"] == "autism").astype(int)}
    for name, y in targets.items():
        yield from _against_cccpm(name, series, y.to_numpy(), PredefinedSplit(table["fold"]))


def _against_cccpm(name, series, y, folds):
    import cccpm

    cohort = bidsnet.Cohort.from_arrays(series, y, n_cpus=1)
    edges = cohort.features("pearson+fisher-z").to_numpy()
    filled, _ = abide_edges()
    options = {"cv": folds, "permutations": 1000, "covariates": "none"}
    options |= {"set": "cpm.class_weight=none", "explain": "cpm-networks"}

    def ours(_):
        with tempfile.TemporaryDirectory() as folder:
            fresh = bidsnet.Cohort.from_arrays(series, y, n_cpus=1)
            results = bidsnet.evaluate(fresh, "pearson+fisher-z+cpm", **options)
            results.save(folder)
            return results.predictions

    def theirs(_):
        threshold = cccpm.PThreshold(threshold=[0.01], correction=[None])
        selection = cccpm.UnivariateEdgeSelection("pearson", edge_selection=[threshold])
        with tempfile.TemporaryDirectory() as folder:
            arguments = {"cv": folds, "edge_selection": selection, "n_permutations": 1000}
            analysis = cccpm.CPMAnalysis(folder, **arguments)
            logging.disable(logging.INFO)
            seconds, _ = timed(lambda _: analysis.run(edges, y.astype(float)), [0], 1)
            predictions = pd.read_csv(Path(folder, "cv_predictions.csv"))
            fits, _ = timed(lambda _: their_fits(analysis), [0], 1)
        return seconds, fits, predictions.query("model == 'connectome' and network == 'both'")

    def their_fits(analysis):
        no_covariates = np.empty((len(y), 0))
        analysis._single_run(filled, y[:, None].astype(float), no_covariates)
        analysis._single_run(filled, analysis._create_permuted_y(1.0 * y), no_covariates, True)

    def our_fits(_):
        generator = np.random.default_rng(0)
        labellings = np.array([generator.permutation(cohort.labels) for _ in range(1000)])
        for train, test in folds.split():
            X = filled[train]
            model = bidsnet.make_step("cpm", class_weight="none").fit(X, cohort.labels[train])
            model.decide_for_labellings(X, labellings[:, train], filled[test], None)

    whole, (predictions,) = timed(ours, [0], 2)
    their_whole, their_fitting, expected = theirs(0)
    people, expected = cohort.participants["participant_id"], expected.sort_values("sample_index")
    scores = predictions.set_index("participant_id")["score"][people].to_numpy()
    scores = scores if cohort.labels.dtype.kind == "f" else 1 / (1 + np.exp(-scores))
    error = np.abs(scores - expected["y_pred"].to_numpy()).max() / scores.std()
    assert error < 0.02, error
    yield f"The predictions differ by at most {error:.2g} of their standard deviation."
    yield row(
        f"`cpm` for {name}, the fits alone", timed(our_fits, [0], 2)[0], {"cccpm": their_fitting}
    )
    yield row(f"`cpm` for {name}, from arrays to a report", whole, {"cccpm": their_whole})


STAGES = {"max-t": max_t, "nbs": network_based_statistic, "cpm": connectome_model}
