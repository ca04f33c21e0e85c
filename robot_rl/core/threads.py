"""Keeping numerical libraries to one core, and background work out of the way."""

import os
import sys
from contextlib import suppress

from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    """For the libraries that are loaded so far. On networks this small, more only contend with the peers."""
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # It is loaded at the first frame, if not before.
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(1)


def step_aside(niceness: int = 0) -> None:
    """From now on the calling thread preempts no other on waking, even in a process of real-time priority."""
    with suppress(OSError):  # Some sandboxes allow neither.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        os.nice(niceness)
