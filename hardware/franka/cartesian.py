"""A real Franka that takes moves of its tool, as the twin does."""

from collections.abc import Sequence

import numpy as np

from robot_rl.core.types import Array
from robot_rl.hardware.franka.arm import ArmError
from robot_rl.hardware.franka.config import CartesianConfig
from robot_rl.hardware.franka.robot import Franka

_RADIANS_A_METRE = 5.0
"""How a reset weighs turns against distances, in its speed, leash and tolerance."""
_FARTHEST, _MOST_TURNED = 0.6, 2.0


class CartesianFranka(Franka[CartesianConfig]):
    """Takes the twin's commands, and gives the twin's state: the measured values, then the setpoints."""

    _unit, _reset_leash = "m", 0.05

    def _next_target(self, action: Array, target: Array, position: Array) -> Array:
        axes = self._axes
        speeds = np.array([channel.high for channel in self.spec.action[:axes]])
        tool, reach = position[:axes], self._config.leash * speeds + np.abs(action)
        return np.concatenate([np.clip(target[:axes] + action, tool - reach, tool + reach), target[axes:]])

    def _start(self, rng: np.random.Generator) -> Array:
        return _padded(self._config.start) + _padded(self._config.start_spread) * rng.uniform(-1, 1, 6)

    def _require_near(self, here: Array, start: Array) -> None:
        distance, turn = np.linalg.norm(here[:3] - start[:3]), np.linalg.norm(here[3:] - start[3:])
        if not (distance <= _FARTHEST and turn <= _MOST_TURNED):
            raise ArmError(
                f"the tool is {distance:.2f} m and {turn:.1f} rad from its start; guide it nearer by hand"
            )

    def _way_up(self, here: Array, start: Array) -> list[Array]:
        above = here.copy()
        above[2] = max(here[2], start[2])
        return [above]

    def _length(self, change: Array) -> float:
        return float(max(np.linalg.norm(change[:3]), np.linalg.norm(change[3:]) / _RADIANS_A_METRE))


def _padded(pose: Sequence[float]) -> Array:
    return np.pad(np.array(pose, float), (0, 6 - len(pose)))
