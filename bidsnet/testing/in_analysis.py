"""Checks of a step within a real analysis."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from bidsnet.analysis.preparation import Analysis
from bidsnet.analysis.saving import model_files
from bidsnet.api.analyses import evaluate
from bidsnet.evaluation.saved import SavedModel
from bidsnet.explainers.contract import Explainer
from bidsnet.figures.style import to_svg
from bidsnet.pipelines.step_info import StepInfo, unwrap
from bidsnet.results.finding import Finding
from bidsnet.testing.on_arrays import BUILDERS, FEATURES, Parameters
from bidsnet.testing.toys import toy_analysis, toy_cohort

_FOR_ANY_TARGET = "enet+hcc+scale+gcn", "pearson+fisher-z+cpm", "enet+hcc+stacked-ridge"
_PIPELINES_TO_EXPLAIN = {
    "group": ["pearson+edges+logistic", "lasso+hcc+ks+svm-rbf", *_FOR_ANY_TARGET],
    "score": ["auto", *_FOR_ANY_TARGET],
}
_TARGETS = {"two classes": ["group"], "continuous": ["score"], "any": ["group", "score"]}


def check_in_pipeline(step: StepInfo, parameters: Parameters) -> None:
    """Check that a step repeats, leaks nothing and can be saved, with each target that it takes."""
    if step.takes_target(is_continuous=False):
        _check_with_target(step, parameters, "group", "relabelled")
    if step.takes_target(is_continuous=True):
        _check_with_target(step, parameters, "score", "rescored")


def _check_with_target(step: StepInfo, parameters: Parameters, target: str, changed: str) -> None:
    options = _options_for(step) | {"parameters": {step.name: unwrap(parameters)}}
    with tempfile.TemporaryDirectory() as folder:

        def analyse(column: str, cache: str, other_scan: bool = False) -> Analysis:
            cohort = toy_cohort(column, other_scan, step.declares("needs") == "weights")
            return toy_analysis(cohort, work_dir=Path(folder, cache), **options)

        first = analyse(target, "first")
        scores = _first_fold_answers(first)
        assert np.isfinite(scores).all(), f"{step.name} gives scores that are not finite."
        again = _first_fold_answers(analyse(target, "again"))
        assert_array_equal(again, scores, f"{step.name} has to repeat; take a random_state.")
        relabelled = _first_fold_answers(analyse(changed, "first"))
        assert_array_equal(relabelled, scores, f"Held-out labels leak through {step.name}.")
        if not first.design.pipelines[0].is_transductive:
            # The first row is the person whose scan has changed.
            others = _first_fold_answers(analyse(target, "other", other_scan=True))[1:]
            message = f"Through {step.name}, a held-out scan changes other people's scores."
            assert_allclose(others, scores[1:], atol=1e-9, err_msg=message)
        _check_saving(step, first)


def check_explainer(step: StepInfo, parameters: Parameters) -> None:
    """Check that an explainer gives whole findings, and the same ones again."""
    assert issubclass(step.cls, Explainer), f"{step.name} has to subclass bidsnet.Explainer."
    options = {"explain": step.name, "parameters": {step.name: unwrap(parameters)}, "cv": "by:fold"}
    for target in _TARGETS[step.cls.targets]:
        cohort, pipelines = toy_cohort(target), _PIPELINES_TO_EXPLAIN[target]
        first, again = (evaluate(cohort, pipelines, **options).findings for _ in range(2))
        assert first, f"{step.name} gives no finding."
        for name, finding in first.items():
            assert isinstance(finding, Finding) and finding.caption, f"{name} needs a caption."
            assert_frame_equal(finding.table, again[name].table, obj=f"The repeat of {name}")
            assert all(map(to_svg, finding.figures.values()))


def _options_for(step: StepInfo) -> dict[str, Any]:
    """Return the options of an analysis that has the step in it."""
    if step.kind == "harmonizer":
        return {"pipeline": "pearson+edges+ridge", "harmonizer": step.name, "site": "centre"}
    if step.kind == "builder":
        return {"pipeline": f"{step.name}+{FEATURES[step.cls.gives]}+ridge"}
    if step.kind == "features":
        return {"pipeline": f"{BUILDERS[step.cls.takes]}+{step.name}+ridge"}
    ending = f"{step.name}+ridge" if step.kind == "transform" else step.name
    return {"pipeline": f"pearson+edges+{ending}"}


def _first_fold_answers(analysis: Analysis) -> np.ndarray:
    evaluator = analysis.evaluator
    (outcome,) = evaluator.fetch(evaluator.requests(analysis.design.pipelines[0])[:1], "Fold")
    return np.array(outcome["answers"])


def _check_saving(step: StepInfo, analysis: Analysis) -> None:
    contents = list(model_files(analysis).values())
    assert contents, f"{step.name} cannot be saved; the warning in the log says why."
    loaded, evaluator = SavedModel.read(contents[0]).fitted, analysis.evaluator
    pipeline, rows = analysis.design.pipelines[0], np.arange(6)
    inputs = evaluator.load_inputs(pipeline.candidates())
    fitted = evaluator.task(evaluator.everyone, inputs).fit(pipeline)
    expected = replace(fitted, visible=rows[:0]).answers(inputs, rows)
    found = loaded.answers(evaluator.load_inputs([loaded.pipeline]), rows)
    message = f"{step.name} predicts otherwise once loaded."
    assert_allclose(found, expected, atol=1e-9, err_msg=message)
