"""Python's garbage collector, in a process that has PyTorch's million objects."""

import atexit
import gc

_YOUNG_COLLECTIONS_BETWEEN = 300


def collect_rarely() -> None:
    """Call it before the heavy imports.

    A full collection takes tenths of a second. By default they take up a third of the start and the exit,
    and then stall the control loop.
    """
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_BETWEEN)
    atexit.register(gc.freeze)
