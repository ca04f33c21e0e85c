"""Fewer frames of a long run for the reward model's fit, whose memory would otherwise grow with it."""

import math
from collections.abc import Iterable

import numpy as np

from robot_rl.core.types import Array

_ENOUGH, _SLOWEST_HZ = 8000, 5.0
"""Frames for a fit, and the lowest rate at which the end of a success still has several."""


def stride_for(lengths: Iterable[int], rate_hz: float) -> int:
    return max(1, min(math.floor(sum(lengths) / _ENOUGH), math.floor(rate_hz / _SLOWEST_HZ)))


def thinned(length: int, stride: int) -> Array:
    """The first and last of `length` frames, and one in every `stride` counted back from the last."""
    return np.union1d([0], np.arange(length - 1, -1, -stride))
