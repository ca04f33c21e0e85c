"""From a hand's axes, as a keyboard, gamepad or SpaceMouse gives them, to a command."""

from collections.abc import Sequence

import numpy as np

from robot_rl.core.channels import grippers
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array

_SWEEP = 8.0
"""Seconds that an absolute channel takes across its range at full deflection."""


class Jog:
    """The axes drive the actions that are not grippers, in the spec's order and frame."""

    def __init__(self, spec: RobotSpec, speed: float) -> None:
        """`speed` is the share of a delta's range that full deflection asks for."""
        self._motion, self._grippers = MotionModel(spec), grippers(spec)
        self._low, self._high = np.array([(c.low, c.high) for c in spec.action], np.float32).T
        self._delta = np.array([channel.mode == "delta" for channel in spec.action])
        shares = np.where(self._delta, 1 / 2, 1 / (_SWEEP * spec.rate_hz))
        self._steps = speed * shares * (self._high - self._low)
        self._grip: Array | None = None
        self.axes = [c.name for c, gripper in zip(spec.action, self._grippers, strict=True) if not gripper]

    def __call__(self, axes: Sequence[float], grip: int, state: Array) -> Array:
        """`axes` are -1..1. `grip` is 1 to open, -1 to close and 0 to go on as before."""
        hold, push = self._motion.hold(state), np.zeros(len(self._steps))
        columns = np.flatnonzero(~self._grippers)[: len(axes)]
        push[columns] = np.clip(axes[: len(columns)], -1, 1)
        if grip or self._grip is None or not np.isfinite(self._grip).all():
            self._grip = {1: self._high, -1: self._low, 0: hold}[grip]
        return np.where(self._grippers, self._grip, hold + push * self._steps).astype(np.float32)

    def release(self) -> None:
        """The next takeover finds the gripper as the policy left it."""
        self._grip = None
