"""`pick` at 30 Hz and a teleoperator's pace, with a policy that takes 200 ms. For benchmarks.realtime."""

import time
from collections.abc import Sequence

import mujoco
import numpy as np

from robot_rl.core.types import Array, Query
from robot_rl.data.bundle import Bundle
from robot_rl.policies.loading import load_vla
from robot_rl.robots.franka import Controls
from robot_rl.sim.franka.model import TOOL
from robot_rl.sim.pick import Pick, PickTruth

PACE = 0.004
"""The expert's metres a tick, which is 12 cm/s. The controller allows a little over three times that."""
NUDGE = 0.05


class PacedPick(Pick):
    controls = Controls(speed=0.0125, rate_hz=30.0)

    def expert(self, truth: PickTruth, state: Array) -> Array:
        action = super().expert(truth, state)
        action[..., :3] = np.clip(action[..., :3] / 2, -PACE, PACE)
        return action

    def remaining(self, truth: PickTruth) -> Array:
        return super().remaining(truth) * self.controls.speed / PACE


class NudgedPick(PacedPick):
    """At each of `ticks` all cubes jump along y, so that the named one is on the tool's other side."""

    ticks: Sequence[int] | None = None
    """By default they are drawn for each episode."""

    def reset(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, spread: float
    ) -> tuple[str, Array]:
        instruction, tool = super().reset(model, data, rng, spread)
        self._due, self._tick = self.ticks or rng.integers(8, 50, size=3).tolist(), 0
        self.nudged: tuple[float, float] | None = None
        """When the cubes last jumped, on the monotonic clock, and to which side."""
        return instruction, np.array([*tool[:2], 0.22])

    def advance(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        tool, cube = data.body(TOOL).xpos, data.body(self.objects[0]).xpos
        if self._tick in self._due and tool[2] > 0.06:
            side = -np.sign(cube[1] - tool[1] if abs(cube[1] - tool[1]) > 0.01 else tool[1])
            jump = tool[1] + side * NUDGE - cube[1]
            for name in self.objects:
                data.joint(name).qpos[1] += jump
            self.nudged = time.monotonic(), side
        self._tick += 1


class SlowPolicy:
    def __init__(self, bundle: Bundle, seconds: float) -> None:
        self._policy, self._seconds = load_vla(bundle), seconds
        self.spec, self.version, self.timing = self._policy.spec, self._policy.version, self._policy.timing

    def predict(self, queries: Sequence[Query]) -> Array:
        due = time.monotonic() + self._seconds
        chunks = self._policy.predict(queries)
        time.sleep(max(0.0, due - time.monotonic()))
        return chunks
