"""A simulated Go2 behind the `Robot` protocol."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, ResetGuard
from robot_rl.core.resets import ResetLimits
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Observation
from robot_rl.reward_models.walking import LIMITS, excess, tracking_errors
from robot_rl.robots.go2 import MAX_COMMAND, SPEC
from robot_rl.sim.go2.filming import Film
from robot_rl.sim.go2.getting_up import get_up
from robot_rl.sim.go2.randomisation import draw
from robot_rl.sim.go2.walk import COMMAND_TICKS, draw_commands, exact_state, is_down, open_go2s

_log = logging.getLogger(__name__)
TRACKED = 0.15, 0.25
"""The mean errors, in metres and radians a second, below which an episode without a fall succeeds."""


class SimGo2:
    """`world` is `twin`, or `nominal` for a fresh draw of the pretraining range each episode.

    `conditions` take its place, and make any other twin: their keys are the fields of `Conditions`.
    It is told a new velocity every 5 seconds unless an operator steers, or it does not `wander`.
    """

    spec = SPEC

    def __init__(
        self,
        clock: Clock,
        world: str = "twin",
        wander: bool = True,
        conditions: Mapping[str, Any] | None = None,
    ) -> None:
        self._clock, self._wander = clock, wander
        self.robots, self._span = open_go2s(1, "mujoco", 0, world, conditions)
        self._steered: torch.Tensor | None = None
        self._fell = False
        self.reset(0)

    @staticmethod
    def describe(**options: Any) -> RobotSpec:
        return SPEC

    def reset(self, seed: int) -> None:
        self.guarded_reset(seed, ResetLimits(MotionModel(SPEC, {})))

    @torch.inference_mode()
    def guarded_reset(self, seed: int, guard: ResetGuard) -> None:
        """After a fall it gets up where it lies. Otherwise it is put at the start."""
        robots = self.robots
        robots.rng.manual_seed(seed)
        robots.enter(draw(self._span, 1, robots.rng))
        if self._fell and get_up(robots, guard, self._clock):
            robots.senses.reset()
        else:
            if self._fell:
                _log.warning("The simulated Go2 could not get up, so it is put back on its feet")
            robots.reset(torch.ones(1, dtype=torch.bool))
        self._ticks, self._sums, self._fell = 0, np.zeros(2 + len(LIMITS)), False
        self._sense(0)

    def observe(self) -> Observation:
        return Observation({}, self._state[0].numpy(), "walk", self._clock.now(), "fell" * self._fell)

    @torch.inference_mode()
    def command(self, action: Array) -> None:
        asked = self._command
        self.robots.move(torch.tensor(action, dtype=torch.float32)[None])
        self._ticks += 1
        self._sense(1)
        truth = self._truth
        errors = tracking_errors(truth.velocity, truth.readings.gyro[:, 2], asked)
        over = excess(exact_state(self._state, truth)).numpy()[0] > 0
        self._sums += [*map(float, errors), *(over[part].any() for part in LIMITS.values())]
        self._fell |= bool(is_down(truth))

    def steer(self, axes: Sequence[float] | None) -> None:
        self._steered = None
        if axes is not None:
            self._steered = torch.tensor([axes], dtype=torch.float32).clamp(-1, 1) * torch.tensor(MAX_COMMAND)

    def close(self) -> None:
        pass

    def succeeded(self) -> bool:
        return not self._fell and bool((self._sums[:2] < self._ticks * np.array(TRACKED)).all())

    def blundered(self) -> bool:
        return self._fell

    def measures(self) -> dict[str, float]:
        names = "error", "turn_error", *(f"over_{name}" for name in LIMITS)
        return dict(zip(names, (self._sums / max(1, self._ticks)).tolist(), strict=True))

    def snapshot(self) -> Images:
        return self._film.shoot(self.robots.physics.data("qpos")[0].numpy())

    @cached_property
    def _film(self) -> Film:
        return Film()

    def _sense(self, ticks: int) -> None:
        if self._ticks % COMMAND_TICKS == 0:
            self._drawn = draw_commands(self.robots) * self._wander
        self._command = self._drawn if self._steered is None else self._steered
        self._truth = self.robots.truth()
        self._state = self.robots.sense(self._truth, self._command, ticks)
