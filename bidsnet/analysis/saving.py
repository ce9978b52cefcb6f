"""Each pipeline, fitted once more on everyone, as the content of a model file."""

import logging

import numpy as np

from bidsnet import __version__
from bidsnet.analysis.preparation import Analysis
from bidsnet.cohort.selection import Part
from bidsnet.evaluation.baselines import best_guess
from bidsnet.evaluation.evaluator import Request
from bidsnet.evaluation.saved import About, Acquisition, Packed, model_file
from bidsnet.pipelines.archive import UnsavableError
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.statistics.copies import outlines

logger = logging.getLogger(__name__)


def model_requests(analysis: Analysis) -> list[Request]:
    return [Request(p, analysis.evaluator.everyone, Packed()) for p in analysis.pipelines]


def saved_models(analysis: Analysis) -> list[tuple[Pipeline, bytes]]:
    packed = analysis.evaluator.fetch(model_requests(analysis), "Final models")
    n_trained_on = len(analysis.cohort.labels)
    signatures = analysis.features.signatures()[:n_trained_on]
    by_part = [
        np.unique(outlines([run for runs in rows[:n_trained_on] for run in runs]), axis=0)
        for rows in analysis.features.sketches()
    ]
    models = []
    for pipeline, steps in zip(analysis.pipelines, packed, strict=True):
        about = _about(analysis, pipeline, signatures)
        try:
            content = model_file(steps, about, [by_part[part] for part in _parts_of(pipeline)])
            models.append((pipeline, content))
        except UnsavableError as error:
            logger.warning("%s is scored, but not saved. %s", pipeline.label, error)
    return models


def _parts_of(pipeline: Pipeline) -> list[int]:
    return sorted({view.part for view in pipeline.views})


def _about(analysis: Analysis, pipeline: Pipeline, signatures: list[set[str]]) -> About:
    cohort, table = analysis.cohort, analysis.evaluator.table
    parts = [cohort.parts[number] for number in _parts_of(pipeline)]
    return About(
        software=f"bidsnet {__version__}",
        name=pipeline.name,
        spec=pipeline.spec,
        packages={name: (s.package, s.package_version) for name, s in pipeline.steps.items()},
        acquisitions=list(map(acquisition_of, parts)),
        confounds=list(pipeline.confounds),
        harmonize=pipeline.harmonize,
        numeric_columns=[name for name in pipeline.columns if table[name].dtype.kind == "f"],
        target=cohort.target,
        classes=list(cohort.classes.names),
        class_values=list(cohort.classes.values),
        cuts=list(cohort.classes.cuts),
        n_trained_on=len(cohort.labels),
        sessions=analysis.settings.sessions,
        seed=analysis.settings.seed,
        signatures=sorted(set().union(*signatures)),
        guess=best_guess(cohort.labels),
    )


def acquisition_of(part: Part) -> Acquisition:
    extraction = part.store.extraction
    return Acquisition(
        task=part.task,
        atlas=extraction.atlas.label,
        atlas_option=extraction.atlas_option,
        atlas_key=extraction.atlas_key,
        n_atlas_regions=len(extraction.atlas.names),
        regions=list(part.store.atlas.names),
        absent_regions=sorted(part.absent_regions),
        denoise=extraction.denoise,
        from_images=extraction.from_images,
        from_matrices=any(scan.kind == "matrix" for scan in part.scans),
        min_coverage=extraction.min_coverage,
    )
