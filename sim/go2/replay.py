"""Stretches of a Go2's recorded walk, walked again in simulation under other conditions."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from robot_rl.core.types import Array
from robot_rl.robots.go2 import COLUMNS, RATE_HZ
from robot_rl.robots.go2_state import GAIT_HZ
from robot_rl.sim.go2.batched import BatchedGo2
from robot_rl.sim.go2.randomisation import DomainRandomisation

_GIVEN = slice(COLUMNS["command"].start, COLUMNS["gait"].stop)
"""The command and the gait clock, which keep the replay in step with the record."""
_TICKS = 25


def stretches_of(pieces: Iterable[Array]) -> list[Array]:
    """Each half second of those states in which the robot walked, with no pause."""
    cut = (piece[end - _TICKS : end] for piece in pieces for end in range(_TICKS, len(piece) + 1, _TICKS))
    return [stretch for stretch in cut if _in_step(stretch[:, COLUMNS["gait"]])]


def _in_step(gait: Array) -> bool:
    return np.allclose((gait[1:] * gait[:-1]).sum(1), np.cos(2 * np.pi * GAIT_HZ / RATE_HZ), atol=0.01)


@torch.no_grad()
def replay(
    robots: BatchedGo2, conditions: DomainRandomisation, policy: Callable[[Tensor], Tensor], recorded: Tensor
) -> Tensor:
    """What each world's sensors read, without noise, when `policy` gets the commands of its `recorded` row.

    `recorded` and the result are states of shape (worlds, ticks, channels). A world starts in the
    first state of its row, as far as the sensors tell it, and sees no more of the record than the commands.
    """
    robots.enter(conditions)
    robots.place(recorded[:, 0])
    states = [recorded[:, 0]]
    for wanted in recorded.unbind(1)[1:]:
        robots.move(policy(states[-1]))
        state = robots.senses(robots.truth().readings, robots.setpoint, wanted[:, COLUMNS["command"]])
        state[:, _GIVEN] = wanted[:, _GIVEN]
        states.append(state)
    return torch.stack(states, 1)
