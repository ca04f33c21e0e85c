"""Keeping numerical libraries to one core."""

import sys

from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    """For the libraries that are loaded so far. On networks this small, more only contend with the peers."""
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
