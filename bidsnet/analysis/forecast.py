"""The time and the memory that an analysis may take, worked out before it starts."""

import logging
from collections.abc import Sequence

from bidsnet.analysis.design import StudyDesign
from bidsnet.analysis.sweeps import Sweep
from bidsnet.cohort.selection import Selection
from bidsnet.cohort.stored_rows import stays_on_disk
from bidsnet.contracts.capabilities import Slow
from bidsnet.evaluation.shared import MOST_SHARED_ROWS, suits_kernel
from bidsnet.evaluation.splits import INNER_FOLDS
from bidsnet.parallel import Workers
from bidsnet.parallel.memory import MEGABYTE, Need, need_of_scans
from bidsnet.pipelines.pipeline import Pipeline, View
from bidsnet.util.keys import digest

logger = logging.getLogger(__name__)
# Principal components that hold 90% of the variance, for each row.
_COMPONENTS_PER_ROW = 0.6


def memory_need(design: StudyDesign, explained: Sequence[Pipeline]) -> Need:
    """Estimate an analysis's memory: to within about a third, for the built-in steps.

    `explained` are the pipelines whose features the explainers ask for.
    """
    tasks = [need_of_scans(len(part.store.atlas.names)).each for part in design.cohort.parts]
    held: dict[str, float] = {}
    for pipeline in (*design.pipelines, *design.linear_baselines):
        for candidate in pipeline.candidates():
            by_view = {
                view: _view_bytes(design.cohort, candidate, view) for view in candidate.views
            }
            held |= {candidate.view_key(view): stored for view, (stored, _) in by_view.items()}
        features = sum(in_fold for _, in_fold in by_view.values())
        is_fitted = pipeline.predicts
        tasks.append(_fold_bytes(design.cohort, pipeline, features) if is_fitted else features)
    for pipeline in explained:
        view = pipeline.views[0]
        held[pipeline.view_key(view)], _ = _view_bytes(design.cohort, pipeline, view)
    remedy = "Use fewer regions or people, or auto, which needs the least."
    return Need(2 * sum(held.values()), max(tasks), remedy)


def _view_bytes(cohort: Selection, pipeline: Pipeline, view: View) -> tuple[float, float]:
    """The bytes that a view starts from, and those of its features in one fold."""
    n_rows, regions = len(cohort.units), cohort.parts[view.part].store.atlas.names
    n_values = n_rows * len(pipeline.make(view.features, 0).columns(regions).names)
    if stays_on_disk(n_rows, len(regions)):
        return 0, 4 * n_values
    n_stored = n_values
    if not view.features.cls.stateless:  # each session's matrix is held until the fold
        n_stored = (
            sum(len(row.visits) for row in cohort.rows_by_part[view.part]) * len(regions) ** 2
        )
    return 8 * n_stored * len(pipeline.draws()), 8 * n_values


def _fold_bytes(cohort: Selection, pipeline: Pipeline, features: float) -> float:
    n_rows, tags = len(cohort.units), [step.tags for step in pipeline.steps.values()]
    squares = [of_step.square_matrices for of_step in tags]
    if cohort.settings.permutations:
        squares.append((5, n_rows))
    # Steps that are not made for large cohorts work on copies in double precision.
    is_lean = pipeline.model.tags.shares_input and all(most < n_rows for _, most in squares)
    copies = 2.6 if is_lean else 5
    if pipeline.adjusted_for:
        copies += 2
    if is_lean and suits_kernel(pipeline):
        if n_rows <= MOST_SHARED_ROWS:
            squares.append((1, n_rows))  # a half's kernel and a fold's, in single precision
        elif len(pipeline.views) == 1:
            copies = 1.1
    libraries = MEGABYTE * max(of_step.library_megabytes for of_step in tags)
    largest_squares = max(8 * count * min(n_rows, most) ** 2 for count, most in squares)
    return libraries + copies * features + largest_squares


def announce_duration(design: StudyDesign, sweeps: Sequence[Sweep], workers: Workers) -> None:
    """Say how long the slow models may take, if there are any."""
    cohort, fold, n_folds = design.cohort, design.folds[0], len(design.folds)
    n_conditions = 1 if cohort.settings.fuse else len(cohort.parts)
    n_swept = sum(fold.repeat <= design.explained_repeats for fold in design.folds)
    fits = [(pipeline, n_folds + 1) for pipeline in design.specified]
    fits += [(cell, n_swept * sweep.n_schemes) for sweep in sweeps for cell in sweep.cells]
    slow = [(c, n) for p, n in fits if p.model.implements(Slow) for c in p.candidates()]
    n_splits = INNER_FOLDS if fold.validation is None else 1
    seconds_of: dict[str, float] = {}
    total = count = 0.0
    for candidate, n_fits in slow:
        model = candidate.make(candidate.model, 0, device=cohort.settings.device)
        n_rows = len(fold.train) + (len(fold.test) if candidate.is_transductive else 0)
        n_columns = len(cohort.parts[0].store.atlas.names) ** 2 // 2
        if candidate.transforms or all(view.transforms for view in candidate.views):
            n_columns = max(int(n_rows * _COMPONENTS_PER_ROW), 1)
        if model.is_slow(n_rows, n_columns):
            key = digest(candidate.key(candidate.model), n_rows, n_columns)
            if key not in seconds_of:
                seconds_of[key] = model.longest_seconds(n_rows, n_columns, n_splits)
            total += seconds_of[key] * n_fits * n_conditions
            count += n_fits * n_conditions
    if count:
        logger.info(
            "Expected duration: at most about %s to train %d slow models, and less if they stop "
            "early. Finished ones are kept, so the same command resumes an interrupted run.",
            _in_words(total / min(workers.count, count)),
            count,
        )


def _in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
