"""System identification: the conditions under which the simulator walks as a recorded Go2 did."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from cmaes import CMA
from torch import Tensor

from robot_rl.core.types import Array
from robot_rl.data.adaptation import Estimate, Fit
from robot_rl.robots.go2 import COLUMNS, JOINTS
from robot_rl.sim.go2.batched import BatchedGo2
from robot_rl.sim.go2.least_squares import gauss_newton
from robot_rl.sim.go2.randomisation import DomainRandomisation
from robot_rl.sim.go2.replay import replay

FITTED = {
    "payload": (-2.0, 0.0, 12.0),
    **{f"balance_{axis}": (-0.1, 0.0, 0.1) for axis in "xyz"},
    "friction": (0.15, 0.8, 1.5),
    **dict.fromkeys(JOINTS, (0.2, 1.0, 1.5)),
    "damping": (0.3, 1.0, 3.0),
    "delay": (0.0, 0.4, 1.0),
}
"""The least, the first guess and the most of each number that is fitted. A joint's is its strength."""
_LOW, _GUESS, _HIGH = np.array(list(FITTED.values())).T
_LOGARITHMIC = np.isin(list(FITTED), ("friction", "damping"))
_BIAS = np.array([0.0, *[0.01] * 3, 0.02, *[0.02] * 12, 0.05, 0.03])
"""How far fits to twins were off beyond their scatter, each in its own unit. It widens the intervals."""
_SETTLING = 3
"""Ticks that the guess at a stretch's first state spoils."""
_CANDIDATES, _STRETCHES = 24, 10
_REFINEMENTS = 32, 32, 32, 48, 96
"""How many stretches each Gauss-Newton step reads."""
_NUDGE, _LONGEST_STEP = 0.05, 0.25
"""Its finite difference and its bound, as shares of each range."""
_COMPARED = "position", "speed", "torque", "setpoint", "gyro", "gravity", "velocity"


def conditions_of(values: Array, device: str = "cpu") -> DomainRandomisation:
    """A world for each row of `values`, whose columns are those of `FITTED`."""
    payload, balance, friction, strength, damping, delay = (
        torch.tensor(values, device=device).float().split([1, 3, 1, 12, 1, 1], 1)
    )
    return DomainRandomisation(
        payload[:, 0], balance, friction[:, 0], strength, damping.expand(-1, 12), delay[:, 0]
    )


def identify(
    stretches: Sequence[Array],
    policy: Callable[[Tensor], Tensor],
    generations: int,
    seed: int,
    on_step: Callable[[], None] = lambda: None,
) -> Fit:
    """Fit `FITTED` to `stretches` of a walk under `policy`, each the states (ticks, channels) of one.

    From the first state of each, the policy walks on in the simulator under the recorded commands,
    and r(θ) is the scaled difference between the two walks in all that the sensors read.
    CMA-ES minimises mean |r| over a few stretches, drawn anew for each generation. Gauss-Newton steps on
    many more then settle what it leaves, and give the intervals.
    `on_step` is called `steps(generations)` times.
    """
    record = _Record(stretches, policy, seed)
    search = CMA(_to_unit(_GUESS), 0.2, seed=seed % 2**32, population_size=_CANDIDATES)
    for _ in range(generations):
        points = np.array([search.ask() for _ in range(_CANDIDATES)])
        costs = np.abs(record.differences(points.clip(0, 1), record.draw(_STRETCHES))).mean((1, 2, 3))
        search.tell(list(zip(points, costs + np.square(points - points.clip(0, 1)).sum(1), strict=True)))
        on_step()
    point = search.mean.clip(0, 1)
    for count in _REFINEMENTS:
        point, margin = _refine(record, point, record.draw(count))
        on_step()
    both = np.array([_to_unit(_GUESS), point])
    before, after = np.abs(record.differences(both, record.draw(_REFINEMENTS[-1]))).mean((1, 2, 3))
    sides = (_from_unit((point + side * margin).clip(0, 1)) + side * _BIAS for side in (0, -1, 1))
    ends = (each.clip(_LOW, _HIGH).round(4).tolist() for each in sides)
    estimates = {name: Estimate(*numbers) for name, *numbers in zip(FITTED, *ends, strict=True)}
    return Fit(estimates, round(float(before), 3), round(float(after), 3))


def steps(generations: int) -> int:
    return generations + len(_REFINEMENTS)


class _Record:
    """The stretches in which the robot walked, and the simulator that they are compared with."""

    def __init__(self, stretches: Sequence[Array], policy: Callable[[Tensor], Tensor], seed: int) -> None:
        self._stretches, self._policy = np.array(stretches, np.float32), policy
        self._rng, variances = np.random.default_rng(seed), self._stretches.var((0, 1))
        self._scale = np.concatenate(
            [
                np.full_like(each, each.mean() ** 0.5 + 1e-3)
                for each in (variances[COLUMNS[n]] for n in _COMPARED)
            ]
        )
        self._robots: BatchedGo2 | None = None

    def draw(self, count: int) -> Array:
        return self._stretches[self._rng.permutation(len(self._stretches))[:count]]

    def differences(self, points: Array, stretches: Array) -> Array:
        """Replay less record, of shape (points, stretches, ticks, channels)."""
        recorded = torch.from_numpy(stretches).repeat(len(points), 1, 1)
        if not self._robots or self._robots.physics.count != len(recorded):
            self._robots = BatchedGo2(len(recorded), "mujoco", 0)
        conditions = conditions_of(_from_unit(points).repeat(len(stretches), 0))
        difference = replay(self._robots, conditions, self._policy, recorded) - recorded
        return (
            difference.unflatten(0, (len(points), -1)).numpy()[:, :, _SETTLING:, : len(self._scale)]
            / self._scale
        )


def _refine(record: _Record, point: Array, stretches: Array) -> tuple[Array, Array]:
    """One Gauss-Newton step in the unit cube. Returns the new point, and half the width of its intervals."""
    nudges = _NUDGE * np.eye(len(point))
    above, below = (point + nudges).clip(0, 1), (point - nudges).clip(0, 1)
    differences = record.differences(np.concatenate([point[None], above, below]), stretches).astype(float)
    higher, lower = np.split(differences[1:], 2)
    jacobian = (higher - lower) / (above - below).diagonal()[:, None, None, None]
    step, margin = gauss_newton(differences[0], jacobian, stretches[:, _SETTLING:])
    moved = (point + step.clip(-_LONGEST_STEP, _LONGEST_STEP)).clip(0, 1)
    return moved, margin + np.abs(moved - point)  # A number that is still moving has not settled.


def _warped(values: Array) -> Array:
    return np.where(_LOGARITHMIC, np.log(np.abs(values) + 1e-12), values)


def _to_unit(values: Array) -> Array:
    return (_warped(values) - _warped(_LOW)) / (_warped(_HIGH) - _warped(_LOW))


def _from_unit(points: Array) -> Array:
    warped = _warped(_LOW) + points * (_warped(_HIGH) - _warped(_LOW))
    return np.where(_LOGARITHMIC, np.exp(warped), warped)
