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
_SETTLING = 3
"""Ticks that the guess at a stretch's first state spoils."""
_CANDIDATES, _STRETCHES = 24, 10
_REFINEMENTS = (24, 0.1), (24, 0.08), (24, 0.05), (96, 0.05)
"""For each Gauss-Newton step, how many stretches it reads and its finite difference."""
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
    many more then settle what it leaves. The covariance is the sandwich estimate

        H⁻¹ (Σ_s g_s g_sᵀ) H⁻¹,   H = Σ_s J_sᵀ W J_s,   g_s = J_sᵀ W r_s

    over the stretches s, with Huber's weights W, since the errors within a stretch are not independent.
    `on_step` is called `steps(generations)` times.
    """
    rng = np.random.default_rng(seed)
    record = _Record(stretches, policy, rng)
    search = CMA(_to_unit(_GUESS), 0.2, seed=seed % 2**32, population_size=_CANDIDATES)
    for _ in range(generations):
        points = np.array([search.ask() for _ in range(_CANDIDATES)])
        costs = np.abs(record.differences(points.clip(0, 1), _STRETCHES)).mean((1, 2, 3))
        search.tell(list(zip(points, costs + np.square(points - points.clip(0, 1)).sum(1), strict=True)))
        on_step()
    point = search.mean.clip(0, 1)
    for count, step in _REFINEMENTS:
        point, deviation = _refine(record, point, count, step)
        on_step()
    before, after = np.abs(record.differences(np.array([_to_unit(_GUESS), point]), 64)).mean((1, 2, 3))
    ends = (_from_unit((point + side * 1.96 * deviation).clip(0, 1)).round(4).tolist() for side in (0, -1, 1))
    estimates = {name: Estimate(*numbers) for name, *numbers in zip(FITTED, *ends, strict=True)}
    return Fit(estimates, round(float(before), 3), round(float(after), 3))


def steps(generations: int) -> int:
    return generations + len(_REFINEMENTS)


class _Record:
    """The stretches in which the robot walked, and the simulator that they are compared with."""

    def __init__(
        self, stretches: Sequence[Array], policy: Callable[[Tensor], Tensor], rng: np.random.Generator
    ) -> None:
        self._stretches, self._policy, self._rng = torch.tensor(np.array(stretches)).float(), policy, rng
        spreads = self._stretches.flatten(0, 1).var(0)
        self._scale = torch.cat(
            [spreads[COLUMNS[n]] * 0 + spreads[COLUMNS[n]].mean().sqrt() for n in _COMPARED]
        )
        self._robots: dict[int, BatchedGo2] = {}

    def differences(self, points: Array, stretches: int) -> Array:
        """Of shape (points, stretches, ticks, channels). Every point meets the same stretches, drawn at random."""
        chosen = self._stretches[self._rng.permutation(len(self._stretches))[:stretches]]
        recorded = chosen.repeat(len(points), 1, 1)
        if (count := len(recorded)) not in self._robots:
            self._robots = {count: BatchedGo2(count, "mujoco", 0)}
        conditions = conditions_of(_from_unit(points).repeat(len(chosen), 0))
        difference = replay(self._robots[count], conditions, self._policy, recorded) - recorded
        scaled = difference[:, _SETTLING:, : len(self._scale)] / self._scale
        return scaled.unflatten(0, (len(points), -1)).numpy()


def _refine(record: _Record, point: Array, stretches: int, step: float) -> tuple[Array, Array]:
    """One Gauss-Newton step in the unit cube. Returns the new point and its standard errors."""
    nudges = step * np.eye(len(point))
    above, below = (point + nudges).clip(0, 1), (point - nudges).clip(0, 1)
    differences = record.differences(np.concatenate([point[None], above, below]), stretches).astype(float)
    differences = _moments(differences @ _whitening(differences[0]))
    residual, (higher, lower) = differences[0], np.split(differences[1:], 2)
    jacobian = (higher - lower) / (above - below).diagonal()[:, None, None]
    weighted = jacobian / np.maximum(1, np.abs(residual) / np.abs(residual).mean())
    curvature = np.einsum("psr,qsr->pq", weighted, jacobian, optimize=True)
    inverse = np.linalg.inv(curvature + 1e-3 * np.eye(len(point)))
    pulls = inverse @ np.einsum("psr,sr->ps", weighted, residual)
    return (point - pulls.sum(1)).clip(0, 1), pulls.std(1) * np.sqrt(pulls.shape[1])


def _whitening(differences: Array) -> Array:
    """The matrix that makes the channels' errors alike and independent, so that each counts by its worth."""
    rows = differences.reshape(-1, differences.shape[-1])
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return axes / np.sqrt(variances + 1e-3 * variances.mean())


def _moments(differences: Array) -> Array:
    """Each channel's mean over the stride, and its first harmonic. The instant of a footfall is not smooth."""
    angle = np.linspace(0, 2 * np.pi, differences.shape[2], endpoint=False)
    waves = np.stack([np.ones_like(angle), 2**0.5 * np.cos(angle), 2**0.5 * np.sin(angle)]) / len(angle)
    return (waves @ differences).reshape(*differences.shape[:2], -1)


def _warped(values: Array) -> Array:
    return np.where(_LOGARITHMIC, np.log(np.abs(values) + 1e-12), values)


def _to_unit(values: Array) -> Array:
    return (_warped(values) - _warped(_LOW)) / (_warped(_HIGH) - _warped(_LOW))


def _from_unit(points: Array) -> Array:
    warped = _warped(_LOW) + points * (_warped(_HIGH) - _warped(_LOW))
    return np.where(_LOGARITHMIC, np.exp(warped), warped)
