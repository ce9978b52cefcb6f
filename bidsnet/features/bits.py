"""Sets of regions as rows of 64-bit words, for compiled loops."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

ONE = np.uint64(1)


@intrinsic
def count_bits(_typing: Any, word: Any) -> Any:
    """The number of ones in a word, as one machine instruction."""
    from numba import int64

    return int64(word), lambda _context, builder, _signature, words: builder.ctpop(words[0])
