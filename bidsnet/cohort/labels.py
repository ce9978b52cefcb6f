"""Each row's label: the number of its class, or its score."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bidsnet.cohort.selection import Reason, Selection, Unit
from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.targets import Classes, extreme_classes, known_classes, resolve_classes
from bidsnet.io.phenotypes.columns import Column
from bidsnet.io.phenotypes.participants import value_key
from bidsnet.statistics.target_types import MOST_CLASSES
from bidsnet.util.text import listing


def assign_labels(cohort: Selection, known: Classes | None = None) -> Selection:
    """Give each row its label. `known` are the classes of a model that is being validated."""
    settings, target = cohort.settings, cohort.target
    column = cohort.phenotypes.column(target)
    listed, table = cohort.phenotypes.listed(target)
    values = column.texts(cohort.subjects, are_named=True)
    texts = {unit: text for unit, text in zip(cohort.units, values, strict=True) if text}
    if not texts:
        raise DataError(
            f"Nobody has both a scan and a value of {target} in {table}. Its rows are "
            f"{listing(sorted(listed), 3)}; the scans are of "
            f"{listing((u[0] for u in cohort.units), 3)}."
        )
    reasons = {
        unit: Reason(
            f"no value of {target}",
            f"no value in the column {target}" if unit[0] in listed else f"no row in {table}",
        )
        for unit in cohort.units
        if unit not in texts and not settings.unlabelled
    }
    is_scale = settings.target_type == "continuous" or bool(known and known.cuts)
    numbers: dict[Unit, float] = {}
    if is_scale or (column.looks_numeric and not (settings.classes or known)):
        found = zip(cohort.units, column.numbers(cohort.subjects).tolist(), strict=True)
        numbers = {unit: number for unit, number in found if unit in texts}
        if settings.target_type == "auto" and not is_scale:
            is_scale = _is_score(column, numbers.values(), bool(settings.extremes))
    if is_scale and settings.classes:
        raise UsageError("--classes does not go with a continuous target. Leave one of them out.")

    labels: dict[Unit, float] = numbers
    if not is_scale:
        if not (settings.classes or known):
            _refuse_placeholders(column, cohort)
        classes = (
            known_classes(known, target, texts.values(), settings.classes, value_key)
            if known
            else resolve_classes(target, texts.values(), settings.classes, value_key)
        )
        labels = {u: classes.values.index(t) for u, t in texts.items() if t in classes.values}
        cause, why = f"a value of {target} outside the classes", "which is not in --classes"
        if settings.extremes and len(classes.names) > 2:
            raise UsageError(
                f"--extremes needs a score, and {target} has classes. Pick two with --classes."
            )
    elif settings.extremes or (known and known.cuts):
        classes = known or extreme_classes(target, numbers, settings.extremes or 0)
        low, high = classes.cuts
        labels = {u: int(n >= high) for u, n in numbers.items() if not low < n < high}
        cause = "a score between the extremes"
        why = f"between the extremes (up to {low:g}, and from {high:g})"
    elif np.ptp(list(numbers.values())):
        classes, cause, why = Classes(), "", ""
    else:
        raise DataError(f"Everyone has the same {target}, so there is nothing to predict.")
    if not known:  # a saved model predicts them all the same
        left_out = {unit: text for unit, text in texts.items() if unit not in labels}
        reasons |= {u: Reason(cause, f"{target} is {text}, {why}") for u, text in left_out.items()}
    return replace(cohort, classes=classes, label_of=labels).without(reasons)


def _refuse_placeholders(column: Column, cohort: Selection) -> None:
    try:
        values = set(column.texts(cohort.subjects))
    except DataError as error:
        raise DataError(f"{error} If it is a class, name all classes with --classes.") from None
    if "None" in values and len(values - {None}) > 2:  # as Python writes a missing value
        raise DataError(
            f"{column.cells[0].path} has None in the column {column.name}. If that is a missing "
            "value, declare it with --missing None. If it is a class, name all with --classes."
        )


def _is_score(column: Column, numbers: Collection[float], has_extremes: bool) -> bool:
    """Whether numbers are a score. A few whole ones may be ratings or codes, and are refused."""
    distinct = sorted(set(numbers))
    if len(distinct) <= 2:
        return False
    if has_extremes or len(distinct) > MOST_CLASSES:
        return True
    if declared := column.declared_type():
        return declared == "continuous"
    if 2 * len(distinct) > len(numbers) or any(number % 1 for number in distinct):
        return True
    raise UsageError(
        f"The target {column.name} in {column.cells[0].path} has the {len(distinct)} values "
        f"{listing(f'{number:g}' for number in distinct)}, which could be a rating or the codes of "
        "classes. If their order means something, give --target-type continuous; if not, "
        "--target-type classes. Units or Levels in the table's JSON sidecar settle it too."
    )
