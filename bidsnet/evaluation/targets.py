"""What is predicted: classes, a continuous score, or that score's two extremes."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from bidsnet.errors import DataError, UsageError
from bidsnet.evaluation.splits import natural_order
from bidsnet.util.text import listing, suggest

MOST_NAMED_CLASSES = 50
CONTROL_NAMES = {
    *("control", "controls", "con", "hc", "nc", "cn", "td", "healthy", "no", "false", "0")
}


@dataclass(frozen=True)
class Classes:
    """The negative class first. A continuous target has none."""

    names: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    """As the table spells them."""
    cuts: tuple[float, ...] = ()
    """For the extremes of a score: the highest low one and the lowest high one."""
    scores: dict[tuple[str, str | None], float] = field(default_factory=dict)
    """For extremes: the score of everyone among whom they were found."""

    def as_option(self) -> list[str]:
        pairs = zip(self.names, self.values, strict=False)
        return [value if name == value else f"{name}={value}" for name, value in pairs]


def extreme_classes(
    column: str, scores: dict[tuple[str, str | None], float], share: float
) -> Classes:
    """Ties at a cut stay together, inside the class."""
    ordered = np.sort(list(scores.values()))
    count = max(round(share * len(ordered)), 1) if share < 0.5 else len(ordered) // 2
    low, high = float(ordered[count - 1]), float(ordered[-count])
    if low >= high:
        raise DataError(
            f"--extremes {share:g}: so many people have {low:g} in {column} that the bottom and "
            "the top share overlap. Use a smaller share."
        )
    return Classes(("low", "high"), (), (low, high), scores)


def resolve_classes(
    column: str, values: Collection[str], option: Sequence[str], key: Callable[[str], str]
) -> Classes:
    """`key` is equal for the spellings of one value."""
    counts = Counter(values)
    present = {key(value): value for value in sorted(counts, key=natural_order)}
    found = listing(f"{value} ({counts[value]})" for value in present.values()) or "no values"
    if option:
        return _from_option(column, option, present, key)
    if len(present) < 2:
        raise DataError(f"The target {column} needs two classes, but has {found}.")
    if len(present) > MOST_NAMED_CLASSES:
        raise UsageError(
            f"The target {column} has {len(present)} values, and the limit is "
            f"{MOST_NAMED_CLASSES} classes: {found}. Pick some with --classes."
        )
    controls = [value for name, value in present.items() if name in CONTROL_NAMES]
    if len(present) == 2 and len(controls) != 1:
        raise UsageError(
            f"The target {column} has the values {found}, and it is unclear which are the "
            f"controls. List the negative class first: --classes {' '.join(present.values())}, "
            "or the other way round."
        )
    ordered = tuple(sorted(present.values(), key=lambda value: value not in controls))
    return Classes(ordered, ordered)


def known_classes(
    known: Classes,
    column: str,
    values: Collection[str],
    option: Sequence[str],
    key: Callable[[str], str],
) -> Classes:
    """How another dataset spells a model's classes: by their names, else by their codes."""
    present = {key(value): value for value in values}
    if option:
        given = _from_option(column, option, present, key)
        by_name = dict(zip(map(key, given.names), given.values, strict=True))
        if len(given.names) != len(known.names):
            raise UsageError(f"--classes needs one value for each of {listing(known.names)}.")
        is_named = by_name.keys() == set(map(key, known.names))
        return Classes(
            known.names, tuple(by_name[key(n)] for n in known.names) if is_named else given.values
        )
    for spellings in (known.names, known.values):
        if all(key(text) in present for text in spellings) or present.keys() <= set(
            map(key, spellings)
        ):
            return Classes(known.names, tuple(present.get(key(text), text) for text in spellings))
    raise UsageError(
        f"The model tells apart {listing(known.names)}, but {column} has "
        f"{listing(sorted(present.values()))}. "
        f"Say which is which: --classes {' '.join(f'{name}=VALUE' for name in known.names)}."
    )


def _from_option(
    column: str, option: Sequence[str], present: dict[str, str], key: Callable[[str], str]
) -> Classes:
    names, values = [], []
    for text in option:
        name, _, code = ("", "", text) if key(text) in present else text.rpartition("=")
        if key(code) not in present:
            hint = suggest(code, present.values())
            raise UsageError(f"--classes: nobody has {code!r} in the column {column}. {hint}")
        names.append(name or code)
        values.append(present[key(code)])
    if not len(option) == len(set(names)) == len(set(values)) >= 2:
        raise UsageError(f"--classes takes two or more different classes: got {listing(option)}.")
    return Classes(tuple(names), tuple(values))
