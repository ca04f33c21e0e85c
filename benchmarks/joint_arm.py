"""A six-joint arm that states no step limits, with a scripted operator and a perfect base policy."""

from collections.abc import Sequence

import numpy as np

from robot_rl.api import (
    ActionChannel,
    Camera,
    Clock,
    Observation,
    Query,
    RobotSpec,
    StateChannel,
    TeleopInput,
    Timing,
)
from robot_rl.core.types import Array, Images
from robot_rl.data.bundle import Bundle

_GOAL, _SPEED, _NEAR, _SIDE = 45.0, 1.5, 2.0, 48


def _towards_the_goal(pose: Array, ticks: Array | int = 1) -> Array:
    return (pose + np.clip(_GOAL - pose, -_SPEED * ticks, _SPEED * ticks)).astype(np.float32)


class JointArm:
    def __init__(self, clock: Clock) -> None:
        self.spec, self._clock, self._rng = self.describe(), clock, np.random.default_rng(0)
        self.reset(0)

    @staticmethod
    def describe() -> RobotSpec:
        state = tuple(StateChannel(f"joint_{i}", "deg", -180, 180) for i in range(6))
        action = tuple(ActionChannel(c.name, c.unit, c.low, c.high, "absolute", c.name) for c in state)
        return RobotSpec("joint_arm", 30, "joint", state, action, (Camera("front", _SIDE, _SIDE),))

    def reset(self, seed: int) -> None:
        self.pose = np.random.default_rng(seed).uniform(-10, 10, 6).astype(np.float32)

    def observe(self) -> Observation:
        return Observation(self.snapshot(), self.pose, "raise the arm", self._clock.now())

    def command(self, action: Array) -> None:
        self.pose = action

    def snapshot(self) -> Images:
        """A bar for each joint, under sensor noise."""
        bars = np.repeat(np.linspace(-15, 60, _SIDE) < self.pose[:, None], _SIDE // 6, axis=0)
        return {
            "front": (200 * bars[..., None] + self._rng.integers(8, size=(_SIDE, _SIDE, 3))).astype(np.uint8)
        }

    def succeeded(self) -> bool:
        return bool(np.abs(self.pose - _GOAL).max() < _NEAR)

    def blundered(self) -> bool:
        return False

    def close(self) -> None:
        pass


class Operator:
    def __init__(self, robot: JointArm) -> None:
        self._robot = robot

    def begin(self, seed: int, demonstrate: bool) -> None:
        self._demonstrate = demonstrate

    def poll(self, observation: Observation) -> TeleopInput:
        action = _towards_the_goal(observation.state) if self._demonstrate else None
        return TeleopInput(action, end_episode=self._robot.succeeded())

    def verdict(self) -> bool:
        return self._robot.succeeded()

    def close(self) -> None:
        pass


class Raise:
    version, timing = "raise", Timing(16, 8)

    def __init__(self, bundle: Bundle) -> None:
        self.spec = bundle.spec

    def predict(self, queries: Sequence[Query]) -> Array:
        return np.stack([_towards_the_goal(q.future_state, np.arange(1, 17)[:, None]) for q in queries])
