"""A model of the robot's controller: its limits, its lag, and so where queued commands will take it.

The safety layer, the actor's rollforward and VLA training all use this one class. Every method
takes one state or a batch of them.
"""

from collections.abc import Mapping

import numpy as np

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array


class MotionModel:
    def __init__(self, spec: RobotSpec, workspace: Mapping[str, tuple[float, float]] | None = None) -> None:
        """`workspace` bounds setpoints, by the name of the state channel that an action moves."""
        workspace = workspace or {}
        moved = [channel.measured for channel in spec.action]
        for name, (low, high) in workspace.items():
            if name not in moved:
                raise unknown("workspace axis", name, moved)
            if not low < high:
                raise InputError(f"workspace axis {name!r} needs low < high, not {low} and {high}")
        actions = spec.action
        self._measured = [spec.state_index(c.measured) for c in actions]
        self._setpoint = [spec.state_index(c.setpoint or c.measured) for c in actions]
        self._delta = np.array([c.mode == "delta" for c in actions])
        self._low = np.array([c.low for c in actions], np.float32)
        self._high = np.array([c.high for c in actions], np.float32)
        self._lag = np.array([c.lag for c in actions], np.float32)
        self._max_step = np.array([c.max_step or np.inf for c in actions], np.float32)
        self._box = np.array([workspace.get(name, (-np.inf, np.inf)) for name in moved], np.float32).T

    def hold(self, state: Array) -> Array:
        """The command that leaves every setpoint where it is."""
        return np.where(self._delta, np.float32(0), state[..., self._setpoint])

    def hold_after(self, command: Array) -> Array:
        """The same, from the last command alone: a gripper that was told to squeeze keeps squeezing."""
        return np.where(self._delta, np.float32(0), command)

    def limit_speed(self, state: Array, action: Array) -> Array:
        """`action` within its channel's range and, if absolute, within one step of the setpoint."""
        hold = self.hold(state)
        return np.clip(np.clip(action, self._low, self._high), hold - self._max_step, hold + self._max_step)

    def limit_workspace(self, state: Array, action: Array) -> Array:
        """`action`, shortened to end inside the box. Outside it, the robot may stay or move back in."""
        setpoint = state[..., self._setpoint]
        origin = np.where(self._delta, setpoint, np.float32(0))
        low, high = np.minimum(self._box[0], setpoint), np.maximum(self._box[1], setpoint)
        return np.clip(action, low - origin, high - origin)

    def limit(self, state: Array, action: Array) -> Array:
        return self.limit_workspace(state, self.limit_speed(state, action))

    def step(self, state: Array, action: Array) -> Array:
        """The state expected one tick after `action`. Channels that no action moves stay as they are."""
        action = self.limit(state, action)
        setpoint = np.where(self._delta, state[..., self._setpoint] + action, action)
        future = state.copy()
        future[..., self._setpoint] = setpoint
        future[..., self._measured] = setpoint + self._lag * (state[..., self._measured] - setpoint)
        return future
