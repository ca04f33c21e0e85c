"""A model of the robot's controller: its limits, its lag, and so where queued commands will take it.

The safety layer, the actor's rollforward and VLA training all use this one class. Every method
takes one state or a batch of them.
"""

from collections.abc import Mapping

import numpy as np

from robot_rl.core.channels import step_limits
from robot_rl.core.errors import InputError, unknown
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array

_JUMP, _SETTLED = 0.25, 0.2
"""A step of this share of an absolute channel's range is a jump. It has settled with this share left."""


class MotionModel:
    """Limits commands and predicts their effect, taking each channel to follow with a first-order lag."""

    def __init__(self, spec: RobotSpec, workspace: Mapping[str, tuple[float, float]] | None = None) -> None:
        """`workspace` bounds setpoints, by the name of the state channel that an action moves."""
        workspace = workspace or {}
        moved = [channel.measured for channel in spec.action]
        for name, (low, high) in workspace.items():
            if name not in moved:
                raise unknown("workspace axis", name, moved)
            if not low < high:
                raise InputError(f"workspace axis {name!r} needs low < high, not {low} and {high}")
        for c in spec.action:
            low, high = workspace.get(c.measured, (-np.inf, np.inf))
            if c.mode == "absolute" and (low > c.high or high < c.low):
                raise InputError(
                    f"workspace axis {c.measured!r} is outside its range, {c.low:g} to {c.high:g} {c.unit}"
                )
        actions = spec.action
        self._measured = [spec.state_index(c.measured) for c in actions]
        self._setpoint = [spec.state_index(c.setpoint or c.measured) for c in actions]
        self._delta = np.array([c.mode == "delta" for c in actions])
        self._low = np.array([c.low for c in actions], np.float32)
        self._high = np.array([c.high for c in actions], np.float32)
        self._lag = np.array([c.lag for c in actions], np.float32)
        self._max_step = step_limits(spec)
        self._box = np.array([workspace.get(name, (-np.inf, np.inf)) for name in moved], np.float32).T
        self._turnings = []
        for orientation in spec.orientations:  # Only these need SciPy, which `make gpu` cannot carry.
            from robot_rl.core.rotations import RotationChannels

            self._turnings.append(RotationChannels(spec, orientation))
        self._turns = np.isin(range(len(actions)), [turning.columns for turning in self._turnings])
        for name in workspace.keys() & set(np.compress(self._turns, moved)):
            raise InputError(f"workspace axis {name!r} is part of an orientation, which a box cannot bound")
        self._settling = np.ceil(np.log(_SETTLED) / np.log(self._lag.clip(1e-6, 0.97))).astype(int)

    def hold(self, state: Array) -> Array:
        """The command that leaves every setpoint where it is."""
        return np.where(self._delta, np.float32(0), state[..., self._setpoint])

    def hold_after(self, command: Array) -> Array:
        """The same, from the last command alone: a gripper that was told to squeeze keeps squeezing."""
        return np.where(self._delta, np.float32(0), command)

    def setpoints(self, state: Array) -> Array:
        return state[..., self._setpoint]

    def commanded(self, state: Array, command: Array | None) -> Array:
        """`state`, with the last `command` as each absolute action's setpoint.

        Where a measured value stands in for that, it lags behind: a joint sags, and fingers meet an object.
        """
        state = state.copy()
        if command is not None:
            state[..., self._setpoint] = np.where(self._delta, self.setpoints(state), command)
        return state

    def change(self, state: Array, action: Array) -> Array:
        """How far `action` moves each setpoint. An orientation goes the short way round."""
        hold = self.hold(state)
        change = action - hold
        for turning in self._turnings:
            if not turning.delta:
                part = turning.columns
                change[..., part] = turning.between(hold[..., part], action[..., part])
        return change

    def change_to(self, state: Array, target: Array) -> Array:
        """The `change` that takes each setpoint to its `target`."""
        setpoints = self.setpoints(state)
        change = target - setpoints
        for turning in self._turnings:
            part, way = turning.columns, turning.delta_to if turning.delta else turning.between
            change[..., part] = way(setpoints[..., part], target[..., part])
        return change

    def changed(self, state: Array, change: Array) -> Array:
        """The action that brings about `change`."""
        hold = self.hold(state)
        action = hold + change
        for turning in self._turnings:
            if not turning.delta:
                part = turning.columns
                action[..., part] = turning.turned(hold[..., part], change[..., part])
        return action

    def allowed(self, setpoints: Array, last: Array | None = None) -> Array:
        """The nearest setpoints within the ranges and the workspace, or no further outside than `last`."""
        ranges = np.where(self._delta, [[-np.inf], [np.inf]], [self._low, self._high])
        low, high = self._box.clip(*ranges)
        if last is not None:
            low, high = np.minimum(low, last), np.maximum(high, last)
        return np.clip(setpoints, low, high)

    def limit_speed(self, state: Array, action: Array) -> Array:
        """`action` within one step of the setpoint, and within its range or no further outside than that."""
        hold = self.hold(state)
        low, high = np.minimum(self._low, hold), np.maximum(self._high, hold)
        action = np.clip(action, low, high)
        limited = np.clip(action, hold - self._max_step, hold + self._max_step)
        # A step is measured along the turn: from just under π to just over −π is a short way.
        for turning in self._turnings:
            if not turning.delta:
                part = turning.columns
                now, wanted, step = hold[..., part], action[..., part], self._max_step[part].min()
                angle = np.linalg.norm(turning.between(now, wanted), axis=-1, keepdims=True)
                share = np.minimum(1, step / np.maximum(angle, 1e-9))
                turned = np.where(share < 1, turning.towards(now, wanted, share), wanted)
                # Where that turn leaves the range, the three numbers go straight.
                way = np.abs(wanted - now).sum(axis=-1, keepdims=True)
                straight = now + (wanted - now) * np.minimum(1, step / np.maximum(way, 1e-9))
                astray = (turned < low[..., part] - 1e-6) | (turned > high[..., part] + 1e-6)
                limited[..., part] = np.where(astray.any(axis=-1, keepdims=True), straight, turned)
        return limited

    def limit_workspace(self, state: Array, action: Array) -> Array:
        """`action`, shortened to end inside the box. Outside it, the robot may stay or move back in."""
        setpoint = state[..., self._setpoint]
        origin = np.where(self._delta, setpoint, np.float32(0))
        low, high = np.minimum(self._box[0], setpoint), np.maximum(self._box[1], setpoint)
        return np.clip(action, low - origin, high - origin)

    def limit(self, state: Array, action: Array) -> Array:
        return self.limit_workspace(state, self.limit_speed(state, action))

    def step(self, state: Array, action: Array) -> Array:
        """The state expected one tick after `action`, of shape (..., state), from (..., actions).

        With the action a cut to its limits, each action's setpoint u and measured value x become

            u′ = u + a  for a delta, or else a
            x′ = u′ + λ (x − u′)

        where λ is the channel's `lag`. All are in the robot's units. Orientations compose and interpolate as
        rotations, and channels that no action moves stay as they are.

        Repeating this over the queued actions is the rollforward: VLASH's estimate of the future state,
        with the limits and the lag added.
        """
        setpoint, measured = self.target(state, self.limit(state, action)), state[..., self._measured]
        reached = setpoint + self._lag * (measured - setpoint)
        for turning in self._turnings:
            part = turning.columns
            reached[..., part] = turning.towards(setpoint[..., part], measured[..., part], self._lag[part])
        future = state.copy()
        future[..., self._setpoint] = setpoint
        future[..., self._measured] = reached
        return future

    def target(self, state: Array, action: Array) -> Array:
        """Each action's setpoint, once `action` has been sent."""
        return self.merge(state[..., self._setpoint], action)

    def merge(self, first: Array, second: Array) -> Array:
        """The one action that moves the setpoints as these two do in turn."""
        both = np.where(self._delta, first + second, second)
        for turning in self._turnings:
            if turning.delta:
                part = turning.columns
                both[..., part] = turning.compose(first[..., part], second[..., part])
        return both

    def error(self, state: Array, target: Array) -> Array:
        """What each action's channel still has to go to reach `target`."""
        measured = state[..., self._measured]
        error = target - measured
        for turning in self._turnings:
            part = turning.columns
            error[..., part] = turning.between(measured[..., part], target[..., part])
        return error

    def settling_ticks(self, previous: Array, action: Array) -> int:
        """If `action` makes an absolute channel jump, as a gripper's does, how long that takes. One row."""
        jumps = (np.abs(action - previous) > _JUMP * (self._high - self._low)) & ~self._delta
        return int(self._settling[jumps & ~self._turns].max(initial=0))
