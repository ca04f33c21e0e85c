"""The safety layer that every command passes, whoever made it. Pure: the time is an argument."""

from dataclasses import dataclass

import msgspec
import numpy as np

from robot_rl.core.bounds import Positive
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array, Observation


class SafetyConfig(msgspec.Struct, frozen=True):
    workspace: dict[str, tuple[float, float]] = {}
    max_observation_age: Positive = 0.25
    dry_run: bool = False


@dataclass(frozen=True)
class SafeCommand:
    command: Array | None
    """None before the first sound observation, when not even a hold is known to be safe."""
    violations: list[str]
    refused: bool
    """The action was replaced by a hold, not just shortened."""


class SafetyLayer:
    def __init__(self, motion: MotionModel, max_observation_age: float) -> None:
        self._motion, self._max_age = motion, max_observation_age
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
        """The command to send for `action`. None asks for a hold, and so does a `fault` found elsewhere."""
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
        self.hold = self._motion.hold_after(command)
        return SafeCommand(
            command, [name for name, change in changes.items() if abs(change).max() > 1e-6], False
        )
