"""Parsing tables of short decimals, exactly and several times as fast as a JSON parser."""

import numpy as np

from bidsnet.numerics.jit import kernel

# Up to 15 digits, and these powers, are exact as doubles. So one division or product of the two
# is rounded correctly (Clinger 1990), and gives what any other parser gives.
_MOST_DIGITS = 15
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
_TAB, _NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _NINE = b"\t\n+-.09"
_N, _SLASH, _A, _E = b"n/ae"


def parse_short_decimals(body: bytes, n_columns: int) -> np.ndarray | None:
    """Parse lines of `n_columns` cells with tabs between them, each a number or n/a.

    The result is None for any other text, for a number with too many digits, and if the last line
    has no end.
    """
    if not body.endswith(b"\n"):
        return None
    text = np.frombuffer(body, np.uint8)
    n_rows = np.count_nonzero(text == _NEWLINE)
    if 2 * n_rows * n_columns > len(text):  # too short to hold that many cells
        return None
    values = np.empty((n_rows, n_columns))
    return values if _parse(text, values) else None


@kernel
def _parse(text: np.ndarray, values: np.ndarray) -> bool:
    """Fill `values`, and say whether that worked. The text's last newline stops every loop.

    It is one function, since handing the text to another costs as much as reading a number.
    """
    at = 0
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            if text[at] == _N and text[at + 1] == _SLASH and text[at + 2] == _A:
                value = np.nan
                at += 3
            else:
                is_negative = text[at] == _MINUS
                at += is_negative
                first, digits, power = at, 0, 0
                while _ZERO <= text[at] <= _NINE:
                    digits = 10 * digits + (text[at] - _ZERO)
                    at += 1
                if at == first:
                    return False
                if text[at] == _POINT:
                    at += 1
                    while _ZERO <= text[at] <= _NINE:
                        digits = 10 * digits + (text[at] - _ZERO)
                        power -= 1
                        at += 1
                if at - first > _MOST_DIGITS:
                    return False
                if text[at] == _E:  # as in 1.5e-05
                    sign, tens = text[at + 1], text[min(at + 2, len(text) - 1)]
                    ones = text[min(at + 3, len(text) - 1)]
                    has_digits = _ZERO <= tens <= _NINE and _ZERO <= ones <= _NINE
                    if sign not in (_MINUS, _PLUS) or not has_digits:
                        return False
                    exponent = 10 * (tens - _ZERO) + (ones - _ZERO)
                    power += -exponent if sign == _MINUS else exponent
                    at += 4
                if abs(power) >= len(_POWERS_OF_TEN):
                    return False
                scale = _POWERS_OF_TEN[abs(power)]
                value = digits / scale if power < 0 else digits * scale
                value *= 1.0 - 2.0 * is_negative
            if text[at] != (_NEWLINE if column == values.shape[1] - 1 else _TAB):
                return False
            values[row, column] = value
            at += 1
    return True
