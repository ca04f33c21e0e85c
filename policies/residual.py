"""The residual policy: corrects the VLA's queued action on every tick, from the newest observation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np
import torch
from torch import nn

from robot_rl.core.bounds import Positive, Size
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Observation
from robot_rl.policies.layers import load_weights, mlp
from robot_rl.policies.scaling import Scaling

NOISE = 0.2
"""The usual deviation of exploration on a frozen encoder, where an action spans -1..1."""


class ResidualConfig(msgspec.Struct, frozen=True):
    hidden: Size = 128
    scale: Positive = 2.0


class ResidualPolicy(nn.Module):
    """Works in scaled units, where an action spans -1..1. It starts at exactly zero."""

    def __init__(self, spec: RobotSpec, features: int, config: ResidualConfig, inputs: int = 0) -> None:
        """Without a number of `inputs`, they are those of `observe`."""
        super().__init__()
        self.config, self.scaling, self.version = config, Scaling(spec), 0
        self.features, self.actions = features, len(spec.action)
        self.inputs = inputs or features + self.scaling.state_size + self.actions
        self.net = mlp(self.inputs, config.hidden, config.hidden, 2 * self.actions)
        for parameter in self.net[-1].parameters():
            nn.init.zeros_(parameter)

    def observe(self, features: Array, state: Array, base: Array) -> Array:
        """The input of this policy and of its critics. It ends with the base action."""
        parts = features, self.scaling.state(state), self.scaling.action(base)
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def forward(self, observed: torch.Tensor) -> torch.Tensor:
        """A push, less a share of the base action: cancelling a bad base by pushes alone is imprecise."""
        push, share = self.net(observed).chunk(2, dim=-1)
        wanted = push - share.tanh() * observed[..., -self.actions :]
        return self.config.scale * (wanted / self.config.scale).tanh()

    def act(self, observed: torch.Tensor) -> torch.Tensor:
        """Base plus residual, not yet clipped."""
        return observed[..., -self.actions :] + self(observed)

    def load(self, weights: Mapping[str, Array], version: int) -> None:
        load_weights(self, weights)
        self.version = version


class FrameEncoder(Protocol):
    spec: RobotSpec
    size: int

    def encode(self, images: Images, instruction: str) -> Array: ...


@dataclass(frozen=True)
class Corrector:
    """The actor's fast path: the frozen encoder and the residual, in the robot's units."""

    encoder: FrameEncoder
    encoder_version: str
    policy: ResidualPolicy

    def features(self, observation: Observation) -> Array:
        return self.encoder.encode(observation.images, observation.instruction)

    def observe(self, features: Array, state: Array, base: Array) -> Array:
        """What the residual and its critics read, for one tick or many."""
        return self.policy.observe(features, state, base)

    def scaled(self, state: Array, action: Array) -> Array:
        """An action as the critics read it."""
        return self.policy.scaling.action(action)

    def residual(self, features: Array, state: Array, base: Array) -> Array:
        return self.policy.scaling.change(self._infer(self.observe(features, state, base)))

    def noise(self, deviation: Sequence[float] | None, rng: np.random.Generator) -> Iterator[Array]:
        """One episode's exploration, with each action's `deviation` in its own units, or else the usual."""
        while True:
            drawn = rng.standard_normal(self.policy.actions, np.float32)
            yield (
                np.array(deviation, np.float32) * drawn
                if deviation
                else self.policy.scaling.change(NOISE * drawn)
            )

    @torch.inference_mode()
    def _infer(self, observed: Array) -> Array:
        scaled: Array = self.policy(torch.from_numpy(observed)).numpy()
        return scaled
