"""Checks of a step within a real analysis."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from bidsnet.analysis.preparation import Analysis
from bidsnet.analysis.saving import saved_models
from bidsnet.api.analyses import evaluate
from bidsnet.cohort.selection import Selection
from bidsnet.config.overrides import resolve_pipelines
from bidsnet.evaluation.saved import SavedModel
from bidsnet.explainers.contract import Explainer, Finding
from bidsnet.figures.style import to_svg
from bidsnet.parallel import Workers
from bidsnet.pipelines.registry import StepInfo
from bidsnet.testing.cohorts import cohort
from bidsnet.testing.on_arrays import BUILDERS, FEATURES, Parameters

_FOR_EXPLAINERS = ("pearson+edges+logistic", "lasso+hcc+ks+svm-rbf", "enet+hcc+scale+gcn")


def check_in_pipeline(step: StepInfo, parameters: Parameters) -> None:
    targets = [("group", "relabelled")] * step.takes_target(False)
    targets += [("score", "rescored")] * step.takes_target(True)
    for target, changed in targets:
        with tempfile.TemporaryDirectory() as folder:

            def analysis(people: Selection, cache: str, folder: str = folder) -> Analysis:
                options = {"pipeline": _spec(step), "parameters": {step.name: dict(parameters)}}
                settings = people.settings.overridden(
                    options | {"cv": "by:fold", "work_dir": Path(folder, cache)}
                )
                return Analysis(people, resolve_pipelines(settings), settings, Workers(1)).checked()

            first = analysis(cohort(target), "first")
            scores = _held_out(first)
            assert np.isfinite(scores).all(), f"{step.name} gives scores that are not finite."
            again = _held_out(analysis(cohort(target), "again"))
            assert_array_equal(again, scores, f"{step.name} has to repeat; take a random_state.")
            relabelled = _held_out(analysis(cohort(changed), "first"))
            assert_array_equal(relabelled, scores, f"Held-out labels leak through {step.name}.")
            if not first.pipelines[0].is_transductive:
                others = _held_out(analysis(cohort(target, other_scan=True), "other"))[1:]
                message = f"Through {step.name}, a held-out scan changes other people's scores."
                assert_allclose(others, scores[1:], atol=1e-9, err_msg=message)
            _check_saving(step, first)


def check_explainer(step: StepInfo, parameters: Parameters) -> None:
    assert issubclass(step.cls, Explainer), f"{step.name} has to subclass bidsnet.Explainer."
    options = {"explain": step.name, "parameters": {step.name: dict(parameters)}, "cv": "by:fold"}
    for target in ("group", "score")[: 1 + (step.declares("targets") == "any")]:
        pipelines = list(_FOR_EXPLAINERS) if target == "group" else ["auto", _FOR_EXPLAINERS[-1]]
        first, again = (evaluate(cohort(target), pipelines, **options).findings for _ in range(2))
        assert first, f"{step.name} gives no finding."
        for name, finding in first.items():
            assert isinstance(finding, Finding) and finding.caption, f"{name} needs a caption."
            pd.testing.assert_frame_equal(
                finding.table, again[name].table, obj=f"The repeat of {name}"
            )
            assert all(map(to_svg, finding.figures.values()))


def _spec(step: StepInfo) -> str:
    if step.kind == "builder":
        return f"{step.name}+{FEATURES[step.declares('gives')]}+ridge"
    if step.kind == "features":
        return f"{BUILDERS[step.declares('takes')]}+{step.name}+ridge"
    return f"pearson+edges+{step.name}" + "+ridge" * (step.kind == "transform")


def _held_out(analysis: Analysis) -> np.ndarray:
    """The answers for the first fold."""
    evaluator = analysis.evaluator
    (outcome,) = evaluator.fetch(evaluator.requests(analysis.pipelines[0])[:1], "Fold")
    return np.array(outcome["answers"])


def _check_saving(step: StepInfo, analysis: Analysis) -> None:
    models = saved_models(analysis)
    assert models, f"{step.name} cannot be saved; the warning in the log says why."
    loaded, evaluator = SavedModel.read(models[0][1]).fitted, analysis.evaluator
    inputs, rows = evaluator.load_inputs(analysis.pipelines[0].candidates()), np.arange(6)
    fitted = evaluator.task(evaluator.everyone, inputs).fit(analysis.pipelines[0])
    expected = replace(fitted, visible=rows[:0]).answers(inputs, rows)
    found = loaded.answers(evaluator.load_inputs([loaded.pipeline]), rows)
    assert_allclose(
        found, expected, atol=1e-9, err_msg=f"{step.name} predicts otherwise once loaded."
    )
