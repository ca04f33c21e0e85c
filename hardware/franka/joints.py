"""A real Franka that takes joint angles."""

import numpy as np

from robot_rl.core.protocols import Clock, ResetGuard
from robot_rl.core.types import Array
from robot_rl.hardware.franka.arm import Arm, ArmError, CameraSource
from robot_rl.hardware.franka.config import JointConfig
from robot_rl.hardware.franka.robot import RESET_STEP, Franka
from robot_rl.hardware.franka.workspace import Workspace
from robot_rl.robots.franka_joints import HIGH, JOINTS, LOW

_FARTHEST = 2.0
"""Radians. From further away, a reset would swing the arm through space that nobody has checked."""
_RISE = 0.1
"""Metres."""


class JointFranka(Franka[JointConfig]):
    """Each action is a joint's target, which the driver keeps within its limits and the workspace."""

    _unit, _reset_leash = "rad", 0.2

    def __init__(self, config: JointConfig, arm: Arm, cameras: CameraSource, clock: Clock) -> None:
        super().__init__(config, arm, cameras, clock)
        self._workspace = Workspace(config.workspace, config.tool_length)

    def limit(self, command: Array) -> Array:
        if self._target is None:
            return command
        joints = self._limit(command[: self._axes].astype(float), self._target, 1 / self._config.rate_hz)
        return np.concatenate([joints, command[self._axes :]], dtype=np.float32)

    def _derived(self, position: Array) -> Array:
        return self._workspace.tool(position)

    def _next_target(self, action: Array, target: Array, position: Array) -> Array:
        step = self._config.max_step
        wanted = np.clip(action, position - step, position + step)
        return self._limit(wanted, target, 1 / self._config.rate_hz)

    def _limit(self, wanted: Array, target: Array, seconds: float) -> Array:
        """A joint that is outside its range, like a tool outside the box, may stay or move back in."""
        wanted = np.clip(wanted, np.minimum(LOW, target), np.maximum(HIGH, target))
        distance = np.linalg.norm(self._workspace.tool(wanted) - self._workspace.tool(target))
        if distance > (reach := self._config.max_speed * seconds):
            wanted = target + (wanted - target) * reach / distance
        return self._workspace.limit(wanted, target)

    def _start(self, rng: np.random.Generator) -> Array:
        start = np.array(self._config.start)
        drawn = start + np.array(self._config.start_spread or 0.0) * rng.uniform(-1, 1, len(JOINTS))
        return self._workspace.limit(drawn.clip(LOW, HIGH), start)

    def _require_near(self, here: Array, start: Array) -> None:
        away = np.abs(here - start)[:-1]  # The last joint only spins the hand.
        if not away.max() <= _FARTHEST:
            raise ArmError(
                f"{JOINTS[away.argmax()]} is {away.max():.1f} rad from its start; guide it nearer by hand"
            )

    def _way_up(self, here: Array, start: Array) -> list[Array]:
        below = self._workspace.tool(start)[2] - self._workspace.tool(here)[2]
        return self._workspace.rise(here, min(_RISE, below))

    def _reset_target(self, wanted: Array, target: Array, guard: ResetGuard) -> Array:
        step = self._config.reset_speed * RESET_STEP  # A joint that a wall held back does not leap after it.
        wanted = super()._reset_target(np.clip(wanted, target - step, target + step), target, guard)
        return self._limit(wanted, target, RESET_STEP)

    def _length(self, change: Array) -> float:
        return float(np.abs(change).max())
