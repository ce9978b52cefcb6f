"""The garbage collector's settings in processes that are bidsnet's own."""

import atexit
import gc


def collect_seldom() -> None:
    """Make the garbage collector run seldom, and spare it the last pass at exit.

    Otherwise it walks the libraries' objects again and again as they load, and once more at exit.
    """
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
