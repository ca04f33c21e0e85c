"""The scripted motion by which a fallen Go2 gets back on its feet, from its belly, its side or its back."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch

from robot_rl.core.protocols import Clock, ResetGuard
from robot_rl.core.types import Array
from robot_rl.robots.go2 import RATE_HZ, SPEC, STAND
from robot_rl.sim.go2.batched import BatchedGo2
from robot_rl.sim.go2.walk import is_down

_STIFFER, _MORE_DAMPED = 3.0, 2.0
"""Factors on the motors' gains. With the policy's own, a loaded robot cannot lever itself over."""
_LOW, _HIGH = np.array([(channel.low, channel.high) for channel in SPEC.action]).T
_FOLDED = 0.0, 1.36, -2.65
_ROLL = (
    ((-1.0, 1.8, -2.65), (1.0, 1.36, -2.65)),
    ((-1.0, 3.45, -2.65), (1.0, 1.36, -2.65)),
    ((1.0, 3.45, -2.65), (1.0, 1.36, -2.65)),
    ((1.0, 3.45, -0.9), (1.0, 0.8, -2.45)),
    ((1.0, 3.45, -0.9), (-1.0, 3.45, -2.7)),
)
"""Hip, thigh and knee of the left legs and of the right. The left reach over the back and push it over.

These are within the joints' travel, but beyond the range of the policy's actions.
"""
_LEVEL = -0.8
"""Gravity's z in the base's frame, below which the robot is the right way up."""
_ATTEMPTS = 3


def get_up(robot: BatchedGo2, guard: ResetGuard, clock: Clock) -> bool:
    """Whether the one `robot` stands afterwards. The `guard` can stop it, and keeps it within a workspace."""
    usual, last = robot.randomisation, robot.truth().readings.position[0].numpy()
    robot.enter(replace(usual, strength=_STIFFER * usual.strength, damping=_MORE_DAMPED * usual.damping))
    try:
        for target in _targets(last, lambda: float(robot.truth().gravity[0, 2])):
            due, fenced = clock.now() + 1 / RATE_HZ, ~np.isclose(guard.goal(target), target.clip(_LOW, _HIGH))
            last = np.where(fenced, guard.clear(target, last), target)
            robot.move(torch.tensor(last, dtype=torch.float32)[None])
            clock.sleep_until(due)
    finally:
        robot.enter(usual)
    return not is_down(robot.truth())


def _targets(joints: Array, gravity_z: Callable[[], float]) -> Iterator[Array]:
    """One a tick, from the measured `joints`. They end at the stand, unless the robot stays on its back."""
    folded = np.tile(_FOLDED, 4)
    yield from _ramp(joints, folded, 0.8)
    for attempt in range(_ATTEMPTS + 1):
        yield from _ramp(folded, folded, 0.5)
        if gravity_z() < _LEVEL:
            yield from _ramp(folded, STAND, 1.2)
            yield from _ramp(STAND, STAND, 0.3)
            return
        if attempt < _ATTEMPTS:
            poses = [folded, *(_pose(*legs, mirrored=attempt % 2 == 1) for legs in _ROLL), folded]
            for start, end in pairwise(poses):
                yield from _ramp(start, end, 0.5)


def _pose(left: tuple[float, ...], right: tuple[float, ...], mirrored: bool) -> Array:
    """The other side's legs push in every second attempt, since a motor may be weak."""
    return np.tile(np.array([right, left]) * [-1, 1, 1] if mirrored else [left, right], (2, 1)).ravel()


def _ramp(start: Array, end: Array, seconds: float) -> Array:
    return np.linspace(start, end, round(seconds * RATE_HZ) + 1)[1:]
