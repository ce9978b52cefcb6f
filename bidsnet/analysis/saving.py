"""Each pipeline, fitted once more on everyone, as the content of a model file."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import sklearn

from bidsnet import __version__
from bidsnet.analysis.preparation import Analysis
from bidsnet.cohort.selection import Part
from bidsnet.evaluation.baselines import best_guess
from bidsnet.evaluation.evaluator import Request, Ticket
from bidsnet.evaluation.saved import About, Acquisition, PackedSteps, model_file
from bidsnet.pipelines.archive import UnsavableError
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.util.keys import digest

logger = logging.getLogger(__name__)


def model_requests(analysis: Analysis) -> list[Request]:
    """Ask for each pipeline's steps, fitted on everyone."""
    everyone = analysis.evaluator.everyone
    return [Request(pipeline, everyone, PackedSteps()) for pipeline in analysis.design.pipelines]


def model_files(analysis: Analysis, ticket: Ticket | None = None) -> dict[str, bytes]:
    """Return each model's file by its path. Without a ticket for them, fit the models now."""
    if not analysis.design.predicts:
        return {}
    if ticket is None:
        requests = model_requests(analysis)
        ticket = Ticket(requests, analysis.evaluator.fetch(requests, "Final models"))
    by_row = analysis.features.signatures()
    signatures = [by_row[row] for row in analysis.evaluator.everyone.train]
    outlines = [np.unique(of_part, axis=0) for of_part in analysis.outlines]
    saved, contents = [], []
    for (pipeline, _, _), packed in ticket:
        about = _about(analysis, pipeline, signatures)
        try:
            contents.append(model_file(packed, about, [outlines[n] for n in pipeline.parts]))
            saved.append(pipeline)
        except UnsavableError as error:
            logger.warning("%s is scored, but not saved. %s", pipeline.label, error)
    return dict(zip(_file_names(saved), contents, strict=True))


def _file_names(pipelines: Sequence[Pipeline]) -> list[str]:
    """A path for each pipeline, from its name, task and atlas. They differ in more than case."""
    words = [[pipeline.name, *pipeline.conditions.values()] for pipeline in pipelines]
    stems = [re.sub(r"[^\w+,().=-]+", "-", "_".join(each)).strip(".-")[:100] for each in words]
    counts = Counter(stem.casefold() for stem in stems)
    for i, stem in enumerate(stems):
        if counts[stem.casefold()] > 1:
            stems[i] = f"{stem}-{digest(words[i])[:6]}"
    return [f"models/{stem}.bidsnet" for stem in stems]


def _about(analysis: Analysis, pipeline: Pipeline, signatures: list[set[str]]) -> About:
    cohort, table = analysis.design.cohort, analysis.evaluator.table
    parts = [cohort.parts[number] for number in pipeline.parts]
    labels = cohort.labels[analysis.evaluator.everyone.train]
    estimators = [step for step in pipeline.steps.values() if not step.is_registered]
    return About(
        software=f"bidsnet {__version__}",
        name=pipeline.name,
        spec=pipeline.spec,
        packages={name: (s.package, s.package_version) for name, s in pipeline.steps.items()},
        acquisitions=list(map(acquisition_of, parts)),
        confounds=list(pipeline.confounds),
        predictors=list(pipeline.predictors),
        harmonize=pipeline.harmonize,
        numeric_columns=[name for name in pipeline.columns if table[name].dtype.kind == "f"],
        target=cohort.target,
        classes=list(cohort.classes.names),
        class_values=list(cohort.classes.values),
        cuts=list(cohort.classes.cuts),
        n_trained_on=len(labels),
        sessions=cohort.settings.sessions,
        seed=cohort.settings.seed,
        signatures=sorted(set().union(*signatures)),
        guess=best_guess(labels),
        harmonizer=pipeline.harmonizer.name if pipeline.harmonizer else None,
        estimators={step.name: (step.kind, step.cls.__name__) for step in estimators},
        scikit_learn=sklearn.__version__,
    )


def acquisition_of(part: Part) -> Acquisition:
    """Describe one task and atlas, as another dataset has to match it."""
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
        from_weights=part.holds_weights,
        min_coverage=extraction.min_coverage,
    )
