"""A scripted operator: stands for a person at a teleoperation device, slow and shaky as people are."""

from collections import deque
from typing import Any

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Robot
from robot_rl.core.types import Array, Observation, TeleopInput
from robot_rl.policies.normaliser import Normaliser
from robot_rl.sim.franka import SimFranka

_PICK_UP_TICKS = 7
"""What the operator allows the policy to get going, at the start and after a takeover."""


class ScriptedOperator:
    """A `Teleop` that sees the simulator's true state, `reaction_ticks` late.

    It takes over when the task has come no nearer for `patience_ticks`, drives for
    `correction_ticks` and lets go, at most `corrections` times an episode. Its hand has `noise`, as
    a share of full speed, that drifts from tick to tick. In unattended practice it answers so many `calls`
    for a person, by laying the scene out again.
    """

    def __init__(
        self,
        robot: Robot,
        reaction_ticks: int = 2,
        noise: float = 0.15,
        patience_ticks: int = 2,
        correction_ticks: int = 5,
        corrections: int = 2,
        calls: int = 0,
    ) -> None:
        if not isinstance(robot, SimFranka):
            raise InputError(
                "the scripted operator needs a simulated Franka; name another class under [teleop]"
            )
        self._robot, self._task, self._normaliser = robot, robot.task, Normaliser(robot.spec)
        self._reaction, self._patience = reaction_ticks, patience_ticks
        self._correction_ticks, self._corrections = correction_ticks, corrections
        self._calls_left = calls
        self._noise = noise * np.array([channel.mode == "delta" for channel in robot.spec.action])

    def begin(self, seed: int, demonstrate: bool) -> None:
        self._demonstrate, self._rng = demonstrate, np.random.default_rng([seed, 3])
        self._seen: deque[Any] = deque(maxlen=self._reaction + 1)
        self._tremor = self._rng.normal(0.0, self._noise)
        self._best, self._stalled = np.inf, -_PICK_UP_TICKS
        self._driving, self._corrections_left = 0, self._corrections
        self._saw_success = False

    def poll(self, observation: Observation) -> TeleopInput:
        self._seen.append(self._robot.truth())
        truth = self._seen[0]
        if self._task.blundered(truth) or (self._demonstrate and self._saw_success):
            return TeleopInput(end_episode=True)
        self._saw_success = bool(self._task.succeeded(truth))
        if self._demonstrate or self._correcting(truth):
            return TeleopInput(self._drive(truth, observation.state))
        return TeleopInput()

    def verdict(self) -> bool:
        return self._robot.succeeded()

    def answers_call(self) -> bool:
        self._calls_left -= 1
        return self._calls_left >= 0

    def close(self) -> None:
        pass

    def _correcting(self, truth: Any) -> bool:
        remaining = float(self._task.remaining(truth))
        if self._driving:
            self._driving -= 1
            self._best, self._stalled = np.inf, -_PICK_UP_TICKS
        elif self._stalled < 0:
            self._best, self._stalled = remaining, self._stalled + 1
        elif remaining < self._best - 0.25 or self._saw_success:
            self._best, self._stalled = remaining, 0
        else:
            self._stalled += 1
            if self._stalled >= self._patience and self._corrections_left:
                self._driving, self._corrections_left = self._correction_ticks, self._corrections_left - 1
        return self._driving > 0

    def _drive(self, truth: Any, state: Array) -> Array:
        """The scene is seen late, but a person knows where their own hand is."""
        self._tremor = 0.6 * self._tremor + 0.8 * self._rng.normal(0.0, self._noise)
        return (self._task.expert(truth, state) + self._normaliser.change(self._tremor)).astype(np.float32)
