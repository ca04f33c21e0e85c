"""The residual controller: it corrects the queued action on every tick, from the newest observation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robot_rl.core.types import Array, Observation
from robot_rl.data.bundle import Bundle
from robot_rl.policies.fast_path.encoders import (
    FrameEncoder,
    NumpyFittedEncoder,
    load_encoder,
    load_fitted_encoder,
)
from robot_rl.policies.fast_path.layers import Layer, building
from robot_rl.policies.normaliser import Normaliser
from robot_rl.policies.parts import FITTED, ResidualConfig

FROZEN_NOISE = 0.2
"""The usual deviation of exploration on a frozen encoder, where an action spans -1..1."""
RESIDUAL, NOISE, MOST_NOISE = 0.4, 0.015, 0.08
"""On a fitted one, the residual's reach, and that deviation with no need to explore and with the most.
Here 1 is a fast tick of the demonstrations."""
_NOISE_LASTS_S = 0.6
"""Noise that is drawn anew for each tick cancels itself before the robot has moved."""
_OPTIMISM = 32
"""With the most need to explore, the residual is magnified by this over the number of actions. The restraint
is a mean over those, so the more there are, the larger the residual already is."""


class NumpyResidual:
    """Runs the weights of a `ResidualPolicy`. It is zero until it has some."""

    def __init__(self, config: ResidualConfig, inputs: int, actions: int) -> None:
        self.config, self.inputs, self.actions, self.version = config, inputs, actions, 0
        self._net: Layer = lambda observed: np.zeros((*observed.shape[:-1], 2 * actions), np.float32)

    def __call__(self, observed: Array) -> Array:
        output, scale = self._net(observed), self.config.scale
        push, share = output[..., : self.actions], output[..., self.actions :]
        return scale * np.tanh((push - np.tanh(share) * observed[..., -self.actions :]) / scale)

    def load(self, weights: Mapping[str, Array], version: int) -> None:
        """All of them or none."""
        with building(weights) as build:
            net = build.mlp("net", self.inputs, self.config.hidden, self.config.hidden, 2 * self.actions)
        self._net, self.version = net, version


@dataclass(frozen=True)
class ResidualController:
    """A frozen encoder and the residual that reads it, in the robot's units."""

    encoder: FrameEncoder
    encoder_version: str
    policy: NumpyResidual
    normaliser: Normaliser

    def features(self, observation: Observation) -> Array:
        return self.encoder.encode(observation.images, observation.instruction)

    def observe(self, features: Array, state: Array, base: Array) -> Array:
        """What the residual and its critics read, for one tick or many."""
        return self.normaliser.observation(features, state, base)

    def scaled(self, state: Array, action: Array) -> Array:
        """An action as the critics read it."""
        return self.normaliser.action(action)

    def residual(self, features: Array, state: Array, base: Array, need: float = 0.0) -> Array:
        """What to add to the `base` action. Both have shape (actions,), in the robot's units."""
        return self.normaliser.change(self.policy(self.observe(features, state, base)))

    def noise(
        self, deviation: Sequence[float] | None, rng: np.random.Generator, need: float = 0.0
    ) -> Iterator[Array]:
        """One episode's exploration, with each action's `deviation` in its own units, or else the usual."""
        while True:
            drawn = rng.standard_normal(self.policy.actions, np.float32)
            yield (
                np.array(deviation, np.float32) * drawn
                if deviation
                else self.normaliser.change(FROZEN_NOISE * drawn)
            )


@dataclass(frozen=True)
class FittedController(ResidualController):
    """A fitted encoder, whose head may stand in for the base policy. Its residual works in `Units`."""

    encoder: NumpyFittedEncoder

    @staticmethod
    def observed_size(encoder: NumpyFittedEncoder) -> int:
        """The width of what `observe` gives."""
        keypoints, actions = encoder.size - encoder.config.features, len(encoder.spec.action)
        return keypoints + 2 * actions + len(encoder.spec.state) + actions

    def observe(self, features: Array, state: Array, base: Array) -> Array:
        """The keypoints, the offsets to the next event and to the end, the state and the action."""
        encoder, (summary, own) = self.encoder, self.encoder.read(features, state)
        keypoints, offsets = features[..., encoder.config.features :], summary[..., : 2 * base.shape[-1]]
        action = own if encoder.drives else self.scaled(state, base)
        columns = keypoints, offsets, summary[..., -state.shape[-1] :], action
        return np.concatenate(columns, axis=-1, dtype=np.float32)

    def scaled(self, state: Array, action: Array) -> Array:
        return self.encoder.units.action(state, action)

    def residual(self, features: Array, state: Array, base: Array, need: float = 0.0) -> Array:
        """With a `need` to explore it goes further the critics' way, by at most `MOST_NOISE`."""
        observed = self.observe(features, state, base)
        change, gain = self.policy(observed), max(1.0, _OPTIMISM / len(base)) ** need
        change += ((gain - 1) * change).clip(-MOST_NOISE, MOST_NOISE)
        command = self.encoder.units.command(state, observed[-len(base) :] + change)
        most = self.normaliser.change(np.full(len(base), self.encoder.config.reach, np.float32))
        return (command - base).clip(-most, most)

    def noise(
        self, deviation: Sequence[float] | None, rng: np.random.Generator, need: float = 0.0
    ) -> Iterator[Array]:
        """By default an Ornstein-Uhlenbeck process: x ← k x + √(1 − k²) ε, with k = exp(−tick / 0.6 s).

        Its size grows with the `need` to explore, which is from 0 to 1.
        """
        if deviation is not None:
            yield from super().noise(deviation, rng)
        kept, step = np.exp(-1 / (_NOISE_LASTS_S * self.encoder.spec.rate_hz)), self.encoder.units.step
        drift, size = np.zeros(len(step)), NOISE + need * (MOST_NOISE - NOISE)
        while True:
            drift = kept * drift + (1 - kept**2) ** 0.5 * rng.standard_normal(len(step))
            yield (size * step * drift).astype(np.float32)


def load_controller(bundle: Bundle, fresh: ResidualConfig) -> ResidualController:
    """The bundle's encoder and residual. If it has no residual, a `fresh` one that changes nothing."""
    stored, normaliser, actions = "residual" in bundle.parts, Normaliser(bundle.spec), len(bundle.spec.action)
    part, config = bundle.part("residual", "residual", ResidualConfig) if stored else (None, fresh)
    controller: ResidualController
    if FITTED in bundle.parts:
        fitted = load_fitted_encoder(bundle)
        config = config if stored else ResidualConfig(fresh.hidden, RESIDUAL)
        policy = NumpyResidual(config, FittedController.observed_size(fitted), actions)
        controller = FittedController(fitted, bundle.parts[FITTED].version, policy, normaliser)
    else:
        encoder = load_encoder(bundle)
        policy = NumpyResidual(config, encoder.size + normaliser.state_size + actions, actions)
        controller = ResidualController(encoder, bundle.parts["encoder"].version, policy, normaliser)
    if part:
        policy.load(part.weights, 0)
    return controller
