"""The time and the memory that an analysis may take, worked out before it starts."""

import logging
from collections.abc import Sequence

from bidsnet.analysis.preparation import Analysis
from bidsnet.analysis.sweeps import LABELLED_SHARE, Sweep
from bidsnet.cohort.stored_rows import stays_on_disk
from bidsnet.evaluation.splits import INNER_FOLDS
from bidsnet.parallel.memory import MEGABYTE, Need, need_of_scans
from bidsnet.pipelines.pipeline import Pipeline
from bidsnet.util.keys import digest

logger = logging.getLogger(__name__)
# Principal components that hold 90% of the variance, for each row.
_COMPONENTS_PER_ROW = 0.6


def memory_need(analysis: Analysis) -> Need:
    """Within about a third, for the built-in steps."""
    cohort, rows = analysis.cohort, len(analysis.cohort.units)
    held: dict[str, float] = {}
    tasks = [need_of_scans(len(part.store.atlas.names)).each for part in cohort.parts]
    for pipeline in (*analysis.pipelines, *analysis.linear_baselines):
        for candidate in pipeline.candidates():
            features = 0.0
            for view in candidate.views:
                names = cohort.parts[view.part].store.atlas.names
                columns, is_large = (
                    len(candidate.make(view.features, 0).columns(names).names),
                    stays_on_disk(rows, len(names)),
                )
                # Stateless features are averaged over a row's sessions at once; others in the fold.
                count, stored = rows, columns
                if not view.features.declares("stateless"):
                    count = sum(len(row.visits) for row in cohort.rows_by_part[view.part])
                    stored = len(names) ** 2
                features += rows * columns * (4 if is_large else 8)
                held[candidate.view_key(view)] = (
                    0 if is_large else count * stored * 8 * len(candidate.draws())
                )
        tasks.append(_fold_bytes(analysis, pipeline, features))
    remedy = "Use fewer regions or people, or auto, which needs the least."
    return Need(2 * sum(held.values()), max(tasks), remedy)


def _fold_bytes(analysis: Analysis, pipeline: Pipeline, features: float) -> float:
    rows, steps = len(analysis.cohort.units), pipeline.steps.values()
    squares = [step.declares("square_matrices", (0, 0)) for step in steps]
    if analysis.settings.permutations:
        squares.append((5, rows))
    # Steps that are not made for large cohorts work on copies in double precision.
    is_lean = all(most < rows for _, most in squares) and pipeline.model.package == "bidsnet"
    copies = (2.6 if is_lean else 5) + 2 * bool(pipeline.confounds or pipeline.harmonize)
    torch = 300 * MEGABYTE * hasattr(pipeline.model.cls, "uses_gpu")
    return (
        torch + copies * features + max(8 * count * min(rows, most) ** 2 for count, most in squares)
    )


def announce_duration(analysis: Analysis, sweeps: Sequence[Sweep]) -> None:
    fold, folds = analysis.folds[0], len(analysis.folds)
    groups = 1 if analysis.settings.fuse else len(analysis.cohort.parts)
    fits = [(pipeline, folds + 1) for pipeline in analysis.adjusted]
    for sweep in sweeps:
        repeats = len(sweep.values[LABELLED_SHARE[1]]) if sweep.step == LABELLED_SHARE[0] else 1
        fits += [(cell, folds * repeats) for cell in sweep.cells]
    regions = len(analysis.cohort.store.atlas.names)
    timed: dict[str, float] = {}
    total = count = 0.0
    for pipeline, times in fits:
        for candidate in pipeline.candidates() if hasattr(pipeline.model.cls, "is_slow") else ():
            model = candidate.model.make(
                candidate.parameters_of(candidate.model), 0, device=analysis.settings.device
            )
            rows = len(fold.train) + len(fold.test) * candidate.is_transductive
            is_reduced = candidate.transforms or all(view.transforms for view in candidate.views)
            columns = max(int(rows * _COMPONENTS_PER_ROW), 1) if is_reduced else regions**2 // 2
            if not model.is_slow(rows, columns):
                continue
            key = digest(candidate.key(candidate.model), rows, columns)
            if key not in timed:
                timed[key] = model.longest_seconds(
                    rows, columns, INNER_FOLDS if fold.validation is None else 1
                )
            total, count = total + timed[key] * times * groups, count + times * groups
    if count:
        logger.info(
            "Expected duration: at most about %s to train %d neural networks, and less if they "
            "stop "
            "early. Finished ones are kept, so the same command resumes an interrupted run.",
            _spoken(total / min(analysis.workers.count, count)),
            count,
        )


def _spoken(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
