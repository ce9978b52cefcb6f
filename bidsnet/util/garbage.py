"""The garbage collector's settings in processes that are bidsnet's own."""

import atexit
import gc


def collect_seldom() -> None:
    """Or else it walks the libraries' objects again and again as they load, and at exit."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
