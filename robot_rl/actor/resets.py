"""Resets that put the scene back by waypoints or by a recording. They drive an episode as its guide. Pure."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from robot_rl.core.channels import step_limits
from robot_rl.core.errors import InputError, unknown
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array

type Waypoint = Mapping[str, float | tuple[float, float]]
"""Setpoints, by the state channel that an action moves. A pair is a range to draw from."""

_SPEED, _STILL = 0.8, 0.05
"""Of each channel's step limit."""
_SPARE_S = 2.0
"""A waypoint is given up so long after it was due, as when the tool has met the table."""


class ResetGuide:
    """Goes to each waypoint in a straight line and waits until the robot is still, then sends `commands`."""

    def __init__(self, spec: RobotSpec, waypoints: Iterable[Array], commands: Iterable[Array] = ()) -> None:
        """A waypoint has each action's setpoint, or NaN for one that stays as it is."""
        self._motion, self._steps = MotionModel(spec), step_limits(spec)
        self._measured = [spec.state_index(channel.measured) for channel in spec.action]
        self._waypoints, self._commands = list(waypoints), iter(commands)
        self._spare = round(_SPARE_S * spec.rate_hz)
        self._target: Array | None = None
        self._before: Array | None = None
        """What was measured a tick ago, once the setpoints have arrived."""
        self._ticks_left = 0

    def __call__(self, state: Array, hold: Array | None) -> Array | None:
        """The next command, or None at the end. `hold` would keep the robot as the last command left it."""
        measured, state = state[self._measured], self._motion.commanded(state, hold)
        still = self._before is not None and (abs(measured - self._before) <= _STILL * self._steps).all()
        if self._target is None or still or not self._ticks_left:
            if not self._waypoints:
                self._target = None
                return next(self._commands, None)
            waypoint = self._waypoints.pop(0)
            self._target = np.where(np.isnan(waypoint), self._motion.setpoints(state), waypoint)
            self._ticks_left = self._spare + int(self._way(state, self._target)[1])
        change, ticks = self._way(state, self._target)
        self._before, self._ticks_left = measured if ticks <= 1 else None, self._ticks_left - 1
        return self._motion.changed(state, change / max(1.0, ticks)).astype(np.float32)

    def _way(self, state: Array, target: Array) -> tuple[Array, float]:
        change = self._motion.change_to(state, target)
        return change, float(np.max(abs(change) / (_SPEED * self._steps)))


def waypoint_ranges(spec: RobotSpec, motion: MotionModel, script: Sequence[Waypoint]) -> Array:
    """Of shape (2, waypoints, actions): the lowest and the highest setpoints, NaN where none is named."""
    names = [channel.measured for channel in spec.action]
    ranges = np.full((2, len(script), len(names)), np.nan)
    for row, waypoint in enumerate(script):
        for name, value in waypoint.items():
            if name not in names:
                raise unknown("axis in unattended.script", name, names)
            ranges[:, row, (column := names.index(name))] = value
            ends = ranges[:, row, column]
            where = f"waypoint {row + 1} of unattended.script"
            if not (np.isfinite(ends).all() and ends[0] <= ends[1]):
                raise InputError(f"{name} in {where} must be a number, or a low and a high one")
            if not np.allclose(motion.allowed(ranges[:, row])[:, column], ends):
                raise InputError(f"{name} = {value} in {where} is outside its range or safety.workspace")
    return ranges
