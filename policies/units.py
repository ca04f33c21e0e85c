"""States and actions in the demonstrations' own sizes of motion."""

import numpy as np

from robot_rl.core.channels import grippers
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array

_LEAST_SPAN, _LEAST_STEP = 0.05, 0.0001
"""Shares of a channel's range in the spec, for a channel that the demonstrations hardly moved."""
_SWITCHING = 0.25
"""An absolute channel that covers this share of its demonstrated span in one tick is a switch."""
_IDLE = 0.25
"""No step counts as less than this share of the largest one of its unit."""


class Units:
    """A state spans about -1..1 over what the demonstrations covered.

    An action is the move that it asks for, where 1 is a fast tick of the demonstrations. So an absolute
    joint angle counts from its setpoint. A switch, such as a gripper, keeps its absolute value, and spans
    -1..1 over the values that were demonstrated. Until `measure`, the ranges are the spec's.
    """

    def __init__(self, spec: RobotSpec) -> None:
        self._spec, self._motion = spec, MotionModel(spec)
        self.measured = [spec.state_index(c.measured) for c in spec.action]
        state, action = (
            np.array([(c.low, c.high) for c in cs], np.float32) for cs in (spec.state, spec.action)
        )
        self.state_centre, self.state_radius = state.mean(1), np.diff(state)[:, 0] / 2
        self.centre, self.step = action.mean(1), np.diff(action)[:, 0] / 2
        self.reach = np.ones(len(action), np.float32)
        self.relative, self.switch = (np.zeros(len(action), bool) for _ in range(2))

    def arrays(self) -> dict[str, Array]:
        """Its own arrays, under their names among a fitted encoder's weights."""
        names = "state_centre", "state_radius", "centre", "step", "reach", "relative", "switch"
        return {f"units.{name}": getattr(self, name) for name in names}

    def measure(self, states: Array, actions: Array) -> None:
        """Set the scales from the demonstrations' ticks, as (ticks, state) and (ticks, actions).

        From the robot's units, a state s and an action a then become

            (s − middle) / radius    by the middle and half the span of the demonstrated states
            move / step              where the step is the 99th percentile of the demonstrated |move|
            (a − middle) / radius    for a switch, by the middle and half the span of its actions

        A move is how far a takes the setpoint. Radii and steps have floors, so that a channel that hardly
        moved does not magnify its noise. `reach` is the largest scaled action, and at least 1.
        """
        spec = self._spec
        least = _LEAST_SPAN * np.array([c.high - c.low for c in spec.state])
        absolute = np.array([c.mode == "absolute" for c in spec.action])
        ranges = np.array([c.high - c.low for c in spec.action])
        moves, span = np.abs(self._motion.change(states, actions)), np.ptp(actions, axis=0)
        turns = np.isin([c.name for c in spec.action], [each.actions for each in spec.orientations])
        switch = absolute & ~turns & (moves.max(0) > _SWITCHING * span) & (span > _LEAST_SPAN * ranges)
        step = np.maximum(np.quantile(moves, 0.99, axis=0), _LEAST_STEP * ranges)
        for unit in {c.unit for c in spec.action}:
            alike = ~switch & ~grippers(spec) & [c.unit == unit for c in spec.action]
            step[alike] = np.maximum(step[alike], _IDLE * step[alike].max(initial=0))
        self.state_centre[:] = (states.max(0) + states.min(0)) / 2
        self.state_radius[:] = np.maximum(np.ptp(states, axis=0), least) / 2
        self.centre[:] = switch * (actions.max(0) + actions.min(0)) / 2
        self.step[:] = np.where(switch, span / 2, step)
        self.relative[:], self.switch[:] = absolute & ~switch, switch
        self.reach[:] = np.abs(self.action(states, actions)).max(0).clip(min=1)

    def state(self, state: Array) -> Array:
        return ((state - self.state_centre) / self.state_radius).astype(np.float32)

    def action(self, state: Array, action: Array) -> Array:
        move = np.where(self.relative, self._motion.change(state, action), action - self.centre)
        return (move / self.step).astype(np.float32)

    def sides(self, state: Array, action: Array) -> Array:
        """Whether each switch and each gripper, however smooth, is sent above its demonstrated middle."""
        goal = self._motion.setpoints(state) + self._motion.change(state, action)
        above = np.where(self.switch, action > self.centre, goal > self.state_centre[self.measured])
        return above[..., self.switch | grippers(self._spec)]

    def command(self, state: Array, scaled: Array) -> Array:
        """The inverse of `action`."""
        move = scaled * self.step
        action = np.where(self.relative, self._motion.changed(state, move), self.centre + move)
        return action.astype(np.float32)

    def bound(self, scaled: Array) -> Array:
        """No faster than the demonstrations' fastest tick."""
        bounded: Array = scaled.clip(-self.reach, self.reach)
        return bounded
