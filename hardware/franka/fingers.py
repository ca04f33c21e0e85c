"""Whether the Franka Hand is still carrying out a command. Pure.

The real hand takes up to a second, and the twin's a tick or two. A policy would lift before it has gripped.
"""

from robot_rl.hardware.franka.config import OPEN

_LONGEST_S, _RESTED_S = 1.5, 0.2
_NEAR = 0.002
"""Metres."""


class Fingers:
    """Tells from the measured width when a grasp or a release is over, so that the episode can wait."""

    def __init__(self) -> None:
        self._began: float | None = None

    def start(self, closing: bool, width: float, now: float) -> None:
        self._end, self._width, self._began = 0.0 if closing else OPEN, width, now
        self._moved: float | None = None

    def moving(self, width: float, now: float) -> bool:
        """Until they reach their end, or have moved and come to rest. They are slow to start."""
        if self._began is None:
            return False
        if abs(width - self._width) > _NEAR:
            self._width, self._moved = width, now
        rested = self._moved is not None and now - self._moved >= _RESTED_S
        if rested or abs(width - self._end) < _NEAR or now - self._began > _LONGEST_S:
            self._began = None
        return self._began is not None
