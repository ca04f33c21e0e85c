"""The fast path on a fitted encoder: a small residual on the base policy's action, or on the head's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robot_rl.core.types import Array
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.residual import Corrector

RESIDUAL, NOISE = 0.4, 0.015
"""The residual's reach and the exploration's deviation, where 1 is a fast tick of the demonstrations."""
_NOISE_LASTS_S = 0.6
"""Noise that is drawn anew for each tick cancels itself before the robot has moved."""


@dataclass(frozen=True)
class FittedCorrector(Corrector):
    """Its residual and critics work in the demonstrations' `Units`."""

    encoder: FittedEncoder

    def observe(self, features: Array, state: Array, base: Array) -> Array:
        summary, own = self.encoder.read(features, state)
        action = own if self.encoder.drives else self.scaled(state, base)
        return np.concatenate([summary, action], axis=-1)

    def scaled(self, state: Array, action: Array) -> Array:
        return self.encoder.units.action(state, action)

    def residual(self, features: Array, state: Array, base: Array) -> Array:
        observed = self.observe(features, state, base)
        command = self.encoder.units.command(state, observed[-len(base) :] + self._infer(observed))
        most = self.policy.scaling.change(np.full(len(base), self.encoder.config.reach, np.float32))
        return (command - base).clip(-most, most)

    def noise(self, deviation: Sequence[float] | None, rng: np.random.Generator) -> Iterator[Array]:
        if deviation is not None:
            yield from super().noise(deviation, rng)
        kept, step = (
            np.exp(-1 / (_NOISE_LASTS_S * self.encoder.spec.rate_hz)),
            self.encoder.units.step.numpy(),
        )
        drift = np.zeros(len(step))
        while True:
            drift = kept * drift + (1 - kept**2) ** 0.5 * rng.standard_normal(len(step))
            yield (NOISE * step * drift).astype(np.float32)
