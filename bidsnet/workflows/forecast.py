"""How long the slow models of an analysis may take, said before it starts."""

import logging
from collections.abc import Sequence

from bidsnet.evaluation.splits import INNER_FOLDS
from bidsnet.keys import digest
from bidsnet.workflows.analysis import Analysis
from bidsnet.workflows.sweeps import LABELLED_SHARE, Sweep

logger = logging.getLogger(__name__)
# Principal components that hold 90% of the variance, for each row.
_COMPONENTS_PER_ROW = 0.6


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
