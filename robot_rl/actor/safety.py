"""The safety layer that every command passes, whoever made it. Pure: the time is an argument."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from robot_rl.core.bounds import Positive
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array, Observation


class SafetyConfig(msgspec.Struct, frozen=True):
    """The recipe's `[safety]` section: the workspace box, the oldest usable observation, dry runs."""

    workspace: dict[str, tuple[float, float]] = {}
    max_observation_age: Positive = 0.25
    dry_run: bool = False


@dataclass(frozen=True)
class SafeCommand:
    """What may be sent to the robot in place of an action, and the limits that the action broke."""

    command: Array | None
    """None before the first sound observation, when not even a hold is known to be safe."""
    violations: list[str]
    refused: bool
    """The action was replaced by a hold, not just shortened."""


class SafetyLayer:
    """Keeps commands within the step limits and the workspace, and holds the robot on a fault."""

    def __init__(
        self, motion: MotionModel, max_observation_age: float, limit: Callable[[Array], Array] | None = None
    ) -> None:
        """`limit` is that of a `Limited` robot. It comes last."""
        self._motion, self._max_age, self._limit = motion, max_observation_age, limit
        self.hold: Array | None = None
        """The command that keeps the robot as the last cleared command left it."""

    def reset(self) -> None:
        self.hold = None

    def fault(self, observation: Observation, now: float) -> str | None:
        """Why nothing may be done on the strength of `observation`, if so."""
        if not np.isfinite(observation.state).all():
            return "non_finite_state"
        return None if now - observation.captured_at <= self._max_age else "stale_observation"

    def clear(
        self, action: Array | None, observation: Observation, now: float, fault: str = ""
    ) -> SafeCommand:
        """The command to send for `action`. Both have shape (actions,), in the robot's units.

        The action is clipped to its range, then to one step from the setpoint u, then to the workspace:

            |u′ − u| ≤ the step limit,   min(low, u) ≤ u′ ≤ max(high, u)

        where u′ is the new setpoint. So a robot that is outside the box may stay or move back in.

        None asks for a hold. A hold also replaces a misshapen or non-finite action, and any action if the
        observation is stale or not finite, or a `fault` was found elsewhere. `now` is in seconds, on the
        clock of `observation.captured_at`.
        """
        if fault := self.fault(observation, now) or fault:
            return SafeCommand(self.hold, [fault], refused=True)
        state = observation.state
        if self.hold is None:
            self.hold = self._motion.hold(state)
        if action is None:
            return SafeCommand(self.hold, [], refused=False)
        if action.shape != self.hold.shape or not np.isfinite(action).all():
            return SafeCommand(self.hold, ["invalid_action"], refused=True)
        # Both from the last command and from where the robot is, which differ if it lags or sags.
        states = self._motion.commanded(state, self.hold), state
        slowed = action.astype(np.float32)
        for each in states:
            slowed = self._motion.limit_speed(each, slowed)
        command = slowed
        for each in states:
            command = self._motion.limit_workspace(each, command)
        changes = {"speed": slowed - action, "workspace": command - slowed}
        if self._limit:
            limited = self._limit(command)
            changes["robot_limit"], command = limited - command, limited
        self.hold = self._motion.hold_after(command)
        return SafeCommand(
            command, [name for name, change in changes.items() if abs(change).max() > 1e-6], False
        )
