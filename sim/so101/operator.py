"""A scripted operator for the SO-101's twin, which stands for a person with a leader arm."""

from collections import deque
from typing import Annotated, Any

import msgspec
import numpy as np

from robot_rl.core.bounds import Count, Positive
from robot_rl.core.errors import InputError
from robot_rl.core.plugins import read_options
from robot_rl.core.protocols import Robot
from robot_rl.core.types import Observation, TeleopInput
from robot_rl.robots.so101 import RATE_HZ
from robot_rl.sim.so101.expert import lifted, out_of_reach, remaining
from robot_rl.sim.so101.leader import Leader
from robot_rl.sim.so101.robot import SimSO101
from robot_rl.sim.so101.task import Truth

_REACTION_TICKS = 3
_PICK_UP_TICKS = 12
"""What the operator allows the policy to get going, at the start and after a takeover."""
_SURE_TICKS = 9
"""For how long it looks at the cube in the bowl before it ends the episode."""
_NEARER, _ASTRAY = 0.005, 0.05
"""Metres of the remaining way: what counts as progress, and what loss as going wrong."""


class _Options(msgspec.Struct, frozen=True):
    noise: Annotated[float, msgspec.Meta(ge=0, le=10)] = 1.0
    patience_s: Positive = 0.8
    correction_s: Positive = 4.0
    corrections: Count = 3


class ScriptedLeader:
    """A `Teleop` that sees the simulator's true state a moment late, and gives absolute joint goals.

    It takes over when the task has gone backwards, or has come no nearer for `patience_s`, at most
    `corrections` times an episode. It lets go once it has lifted the cube, or after `correction_s`.
    """

    def __init__(self, robot: Robot, **options: Any) -> None:
        if not isinstance(robot, SimSO101):
            raise InputError(
                "the scripted leader needs a simulated SO-101; name another class under [teleop]"
            )
        self._robot = robot
        self._options = read_options(
            _Options, options, "option of the scripted leader", "the options of the scripted leader"
        )

    def begin(self, seed: int, demonstrate: bool) -> None:
        self._demonstrate, self._corrections_left = demonstrate, self._options.corrections
        self._leader = Leader(self._robot, np.random.default_rng([seed, 3]), self._options.noise)
        self._seen: deque[Truth] = deque(maxlen=_REACTION_TICKS + 1)
        self._best, self._stalled = np.inf, -_PICK_UP_TICKS
        self._driving, self._fetching, self._done = 0.0, False, 0

    def poll(self, observation: Observation) -> TeleopInput:
        self._seen.append(self._robot.truth())
        seen = self._seen[0]
        self._done = self._done + 1 if seen.succeeded else 0
        if self._done >= _SURE_TICKS or out_of_reach(seen):
            return TeleopInput(end_episode=True)
        if self._demonstrate or self._correcting(seen):
            return TeleopInput(self._leader.lead(seen))
        self._leader.let_go()
        return TeleopInput()

    def verdict(self) -> bool:
        return self._robot.succeeded()

    def close(self) -> None:
        pass

    def _correcting(self, seen: Truth) -> bool:
        left = remaining(seen)
        if self._driving > 0:
            self._driving = 0 if self._fetching and lifted(seen) else self._driving - 1
            self._best, self._stalled = left, -_PICK_UP_TICKS
        elif left < self._best - _NEARER or seen.succeeded:
            self._best, self._stalled = left, min(0, self._stalled + 1)
        else:
            self._stalled += 1
            wrong = self._stalled >= self._options.patience_s * RATE_HZ or left > self._best + _ASTRAY
            if wrong and self._corrections_left:
                self._driving, self._fetching = self._options.correction_s * RATE_HZ, not lifted(seen)
                self._corrections_left -= 1
        return self._driving > 0
