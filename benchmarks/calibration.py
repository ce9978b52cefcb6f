"""The calibration tables of docs/accuracy.md: false claims, coverage and power."""

import logging
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import bidsnet

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import ageing
import null_edges
import scenarios

SCENARIOS = {
    "No signal": scenarios.no_signal,
    "Log of motion": scenarios.log_motion,
    "Age in a U": scenarios.age_in_a_u,
    "Shorter scans": scenarios.shorter_scans,
    "Missing regions": scenarios.missing_regions,
    "Copies": scenarios.copies,
    "Twins": scenarios.twins,
    "Leaked confound": scenarios.leaked_confound,
    "Leaked site": scenarios.leaked_site,
    "Step in age": scenarios.step_in_age,
    "Age by sex": scenarios.age_by_sex,
    "Motion with gaps": scenarios.motion_with_gaps,
    "Many sites": scenarios.many_sites,
    "Few patients": scenarios.few_patients,
}
EDGE_SCENARIOS = {
    "Nothing else differs": null_edges.plain,
    "Sites differ in edges and in classes": null_edges.confounded_by_site,
    "Families share edges and class": null_edges.families,
    "A quarter are patients, with 2.5 times the SD": null_edges.unequal_variances,
    "Patients lack regions": null_edges.missing_regions,
    "A score and the edges follow a U in age": null_edges.age_in_a_u,
    "The same, faintly in the score": null_edges.faint_u_in_the_score,
    "Sparse features, and a fifth are patients": null_edges.sparse_features,
    "Three classes": null_edges.three_classes,
    "A planted subnetwork": null_edges.planted,
}
TARGETS = {"classes": 2, "score": 0}
# How strongly the target shapes the scans: enough to be found in most cohorts of that size.
EFFECTS = {40: 0.08, 400: 0.025}
# Small cohorts are tested by permutation at 5%, which takes more of them to tell from 8%.
NULL_COHORTS, COHORTS = {40: 600, 400: 200}, 200
AT_THE_CEILING = {40: 0.085, 400: 0.07}


def grid():
    cells = [
        (name, target, size)
        for name in SCENARIOS
        for target in TARGETS
        for size in EFFECTS
        if (name, target) != ("Few patients", "score")
    ]
    with ProcessPoolExecutor() as pool:
        yield from pool.map(_grid_row, cells)


def _grid_row(cell):
    name, target, size = cell
    design, metric = (SCENARIOS[name], size, TARGETS[target]), "auc" if TARGETS[target] else "r"
    null = scenarios.error_rates(*design, 0, cohorts=NULL_COHORTS[size])
    real = scenarios.error_rates(*design, EFFECTS[size], cohorts=COHORTS)
    cells, others = [], []
    for cv in scenarios.SCHEMES:
        covers = (null[cv][1]["covers"] + real[cv][1]["covers"]) / 2
        cells.append(_cell(null[cv], real[cv], metric))
        others.append(covers.drop(metric).min())
    return f"| {name}, {target}, {size} | {' | '.join(cells)} | {100 * min(others):.0f} |"


def default_repeats():
    """Only the scenarios that came nearest to failing, as each cohort has up to 800 folds."""
    names = "No signal", "Twins", "Step in age"
    cells = [(name, target, size) for name in names for target in TARGETS for size in EFFECTS]
    with ProcessPoolExecutor() as pool:
        yield from pool.map(_repeats_row, cells)


def _repeats_row(cell):
    name, target, size = cell
    design, metric = (SCENARIOS[name], size, TARGETS[target]), "auc" if TARGETS[target] else "r"
    schemes = "kfold", "holdout:0.2"
    null = scenarios.error_rates(*design, 0, schemes, COHORTS, repeats=None)
    real = scenarios.error_rates(*design, EFFECTS[size], schemes, COHORTS // 2, repeats=None)
    cells = [_cell(null[cv], real[cv], metric) for cv in schemes]
    return f"| {name}, {target}, {size}, repeated | {' | '.join(cells)} |"


def _cell(null, real, metric):
    covers = (null[1]["covers"][metric] + real[1]["covers"][metric]) / 2
    return f"{100 * null[0]:.1f} / {100 * covers:.0f} / {100 * real[0]:.0f}"


def ceiling():
    for size, effect in AT_THE_CEILING.items():
        found = scenarios.error_rates(scenarios.no_signal, size, 2, effect, cohorts=400)
        rows = [table.loc["auc"] for _, table in found.values()]
        cells = [f"{100 * row['covers']:.0f} at {row['mean']:.2f}" for row in rows]
        yield f"| {size} people | {' | '.join(cells)} |"


def from_files():
    """The whole product, as a check on the grid, whose model is a stand-in."""
    with ProcessPoolExecutor() as pool:
        yield from pool.map(_files_row, ["No signal", "Log of motion", "Copies"])


def _files_row(name):
    logging.disable(logging.WARNING)
    shares = [
        np.mean([_is_claimed(name, n_classes, seed) for seed in range(COHORTS)])
        for n_classes in TARGETS.values()
    ]
    return f"| {name}, from files | {' | '.join(f'{100 * share:.1f}' for share in shares)} |"


def _is_claimed(name, n_classes, seed):
    study = scenarios.Study(SCENARIOS[name], 40, n_classes, 0, seed)
    with tempfile.TemporaryDirectory() as folder:
        data, out = study.write(Path(folder, "data")), Path(folder, "out")
        cohort = bidsnet.load_cohort(data, "y", output_dir=out, n_cpus=1)
        results = bidsnet.evaluate(cohort, seed=seed, repeats=1)
    return study.is_claimed(results.verdict)


def connections():
    with ProcessPoolExecutor() as pool:
        yield from pool.map(_connections_row, EDGE_SCENARIOS)


def _connections_row(name):
    cells = [
        " / ".join(
            f"{100 * rate:.1f}" for rate in null_edges.rates(EDGE_SCENARIOS[name], 1000, size)
        )
        for size in (60, 200)
    ]
    return f"| {name} | {' | '.join(cells)} |"


def gaps():
    with ProcessPoolExecutor() as pool:
        for planted in (0, 5):
            found = np.array(list(pool.map(_gap_of_cohort, [planted] * COHORTS, range(COHORTS))))
            raw_r, corrected_r, difference, rescaled, by_gap, by_sex = found.mean(axis=0)
            cells = f"{raw_r:z.2f} | {corrected_r:z.2f} | {difference:z.1f} | {rescaled:z.1f}"
            yield f"| {planted} years | {cells} | {100 * by_gap:.1f} | {100 * by_sex:.1f} |"


def _gap_of_cohort(planted, seed):
    options = {"train_where": "group == 'control'", "subgroups": "sex", "repeats": 1}
    findings = bidsnet.evaluate(ageing.ageing_cohort(seed, 150, planted), **options).findings
    controls, patients = findings["gaps-groups"].table.itertuples()
    p_of_sex = findings["subgroups"].table.query("metric == 'r'")["p"].iloc[0]
    differences = patients.difference, patients.rescaled_difference
    return controls.gap_r, controls.corrected_r, *differences, patients.p < 0.05, p_of_sex < 0.05


STAGES = {
    "calibration-connections": connections,
    "calibration-gaps": gaps,
    "calibration": grid,
    "calibration-repeats": default_repeats,
    "calibration-ceiling": ceiling,
    "calibration-files": from_files,
}
