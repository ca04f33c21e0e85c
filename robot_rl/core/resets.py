"""The safety layer's part in a reset."""

from collections.abc import Callable

from robot_rl.core.errors import Stopped
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array


class ResetLimits:
    """The `ResetGuard` of one reset."""

    def __init__(self, motion: MotionModel, stopped: Callable[[], bool] = lambda: False) -> None:
        self._motion, self._stopped = motion, stopped

    def goal(self, setpoints: Array) -> Array:
        return self._motion.allowed(setpoints)

    def clear(self, setpoints: Array, last: Array) -> Array:
        if self._stopped():
            raise Stopped
        return self._motion.allowed(setpoints, last)
