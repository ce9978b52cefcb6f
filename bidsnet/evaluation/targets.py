"""Which values of the target column are the negative and the positive class."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from bidsnet.errors import DataError, UsageError, listing, suggest

_CONTROL_NAMES = {
    "control",
    "controls",
    "con",
    "hc",
    "nc",
    "cn",
    "td",
    "healthy",
    "no",
    "false",
    "0",
}


@dataclass(frozen=True)
class Classes:
    """The negative class, then the positive."""

    names: tuple[str, ...]
    values: tuple[str, ...]
    """As the table spells them."""

    def as_option(self) -> list[str]:
        pairs = zip(self.names, self.values, strict=True)
        return [value if name == value else f"{name}={value}" for name, value in pairs]


def resolve_classes(
    column: str, values: Collection[str], option: Sequence[str], key: Callable[[str], str]
) -> Classes:
    """`key` is equal for the spellings of one value."""
    counts = Counter(values)
    present = {key(value): value for value in sorted(counts)}
    found = listing(f"{value} ({counts[value]})" for value in present.values()) or "no values"
    if option:
        return _from_option(column, option, present, key)
    if len(present) < 2:
        raise DataError(f"The target {column} needs two classes, but has {found}.")
    if len(present) > 2:
        raise UsageError(
            f"The target {column} has {len(present)} values: {found}. bidsnet tells two classes "
            "apart; name them with --classes NEGATIVE POSITIVE, or use --missing for a code."
        )
    controls = [value for name, value in present.items() if name in _CONTROL_NAMES]
    if len(controls) != 1:
        raise UsageError(
            f"The target {column} has the values {found}, and it is unclear which are the "
            f"controls. List the negative class first: --classes {' '.join(present.values())}, "
            "or the other way round."
        )
    ordered = tuple(sorted(present.values(), key=lambda value: value not in controls))
    return Classes(ordered, ordered)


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
    if not len(option) == len(set(names)) == len(set(values)) == 2:
        raise UsageError(f"--classes takes two different classes, but got {listing(option)}.")
    return Classes(tuple(names), tuple(values))
