"""Lists, counts and suggestions, in words for messages and reports."""

import difflib
from collections.abc import Iterable, Sequence


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Join values with commas, and count those past the limit."""
    texts = [str(value) for value in values]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def suggest(given: str, choices: Iterable[str]) -> str:
    """A sentence with the choices nearest to a misspelt name, or with all if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(given.casefold(), by_folded)
    if near:
        return f"Did you mean {' or '.join(repr(by_folded[name]) for name in near)}?"
    return f"The choices are: {listing(by_folded.values(), 30) or 'none'}."


def class_count(count: int, name: str) -> str:
    """A class's size, in words that a numeric name does not blur."""
    return f"{count} in class {name}" if name[:1] in "0123456789-" else f"{count} {name}"


def in_words(items: Sequence[str]) -> str:
    """Join items as a sentence does: a, b and c."""
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def count_of(count: int, one: str, several: str = "") -> str:
    """A number with its noun, as in 1 run and 2 runs."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def first_repeats(count: int, total: int) -> str:
    """Name the first `count` of some repeats, as in "the first 2 of the 10 repeats"."""
    number = "" if count == 1 else f" {count}"
    return f"the first{number} of the {total} repeats"
