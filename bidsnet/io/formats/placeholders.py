"""What people and programs write in place of a missing value."""

import string

import numpy as np

MISSING = frozenset(
    {
        *("", "n/a", "na", "n.a.", "n.a", "nan", "-nan", "null", "#n/a", "#null!", "<na>", "nat"),
        *("<missing>", "<undefined>", "\\n"),
        *(f".{letter}" for letter in ["", "_", *string.ascii_lowercase]),  # SAS, SPSS and Stata
    }
)
"""The texts that can only mean a missing value, in lower case."""
_DOUBTFUL_WORDS = {
    *("missing", "unknown", "unk", "n/k", "n/d", "n.d.", "tbd", "pending", "refused", "declined"),
    *("not_available", "not_applicable", "not_known", "not_reported", "not_recorded", "no_data"),
    *("not_specified", "not_collected", "not_assessed", "don't_know", "prefer_not_to_say"),
    *("#value!", "#ref!", "#div/0!", "#name?", "#num!"),
}
_DOUBTFUL_MARKS = set('-‐‑–—−?._*/\\"…')
_POSITIVE_CODES = {
    *(77, 88, 96, 97, 98, 99),  # Other numbers of two digits are more often someone's age.
    *(int(digit * size) for digit in "6789" for size in range(3, 10)),
    *(10**size - gap for size in (3, 4, 5) for gap in range(1, 11)),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
}
_CODES = {*_POSITIVE_CODES, *(-code for code in _POSITIVE_CODES), *range(-10, 0)}
_CODES |= {-66, -(2**15), -(2**31)}
_LARGEST_MEASURE = 1e30
_MOST_SMALL_CODES = 3
_NARROWEST_GAP_ABOVE = 20


def doubtful_texts(keys: set[str]) -> set[str]:
    """Find those of a column's categories that may stand for a missing value, or may be real."""
    marks = set() if "+" in keys else {key for key in keys if set(key) <= _DOUBTFUL_MARKS}
    integers = {int(key) for key in keys if key.removeprefix("-").isdecimal()}
    negative = {number for number in integers if number < 0}
    non_negative = integers - negative
    # -1 may be a class of its own: beside a single other class, or beside 0 and 1.
    may_have_minus_one = len(keys) - len(negative) <= 1 or non_negative == {0, 1}
    codes = negative - {-1} if may_have_minus_one else set(negative)
    if len(keys) > 2 and non_negative - _CODES <= {0, 1, 2, 3, 4, 9}:
        codes |= non_negative & (_CODES | {9})
    if integers - codes <= {0} and len(keys) == 2:  # two classes, such as 0 and -1
        codes = set()
    return marks | (keys & _DOUBTFUL_WORDS) | set(map(str, codes))


def doubtful_numbers(values: np.ndarray) -> set[float]:
    """Find the usual codes for a missing value that stand apart from a column's other numbers."""
    distinct = np.unique(values[np.isfinite(values)])
    huge = set(distinct[np.abs(distinct) > _LARGEST_MEASURE].tolist())
    codes = _CODES.intersection(distinct.tolist())
    # Codes must not hide each other, so each is judged against the numbers that are no code.
    others = distinct[~np.isin(distinct, [*codes, *huge])]
    if not len(others):
        return huge | {code for code in codes if abs(code) > 100}
    large = {code for code in codes if abs(code) > 10}
    far = {code for code in large if code < 0 <= others[0]}
    far |= {code for code in large if abs(code) > 3 * np.abs(others).max()}
    if len(others) < 3:
        return huge | far
    above = sorted(code for code in codes if code > others[-1])
    far |= _codes_past_a_gap(others[-1], above, max(0.9 * np.ptp(others), _NARROWEST_GAP_ABOVE))
    if others[0] >= 0:
        # A small negative number may be a score, unless a wide gap parts it from all above it.
        below = sorted((code for code in codes if code < 0), reverse=True)
        gap = max(min(np.ptp(others) / 4, 3 * np.diff(others).max()), 3)
        far_below = _codes_past_a_gap(others[0], below, gap)
        if len(below) <= _MOST_SMALL_CODES or len(far_below) == len(below):
            far |= far_below
    return huge | far


def _codes_past_a_gap(edge: float, codes: list[float], gap: float) -> set[float]:
    """Return those of `codes`, which lead away from `edge`, that follow a step wider than `gap`."""
    is_apart = np.maximum.accumulate(np.abs(np.diff([edge, *codes])) > gap)
    return {code for code, apart in zip(codes, is_apart, strict=True) if apart}
