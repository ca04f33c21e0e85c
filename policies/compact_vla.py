"""A VLA small enough to train on a CPU: images, instruction and state to a chunk of actions."""

import msgspec
import numpy as np
import torch
from torch import nn

from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Observation
from robot_rl.policies.encoder import Encoder
from robot_rl.policies.layers import mlp
from robot_rl.policies.scaling import Scaling


class VLAConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    chunk: int
    trained_delay: int
    hidden: int = 256


class CompactVLA:
    """A `Policy`. Its head sees the scene as it was observed, and the state as it will be."""

    def __init__(self, encoder: Encoder, config: VLAConfig, version: str = "untrained") -> None:
        self.spec: RobotSpec = encoder.spec
        self.encoder, self.config, self.version = encoder, config, version
        self.trained_delay = config.trained_delay
        self.scaling = Scaling(self.spec)
        actions = len(self.spec.action)
        inputs = encoder.config.features + 2 * self.scaling.state_size + actions
        self.head = nn.Sequential(
            mlp(inputs, config.hidden, config.hidden, config.hidden, config.chunk * actions),
            nn.Unflatten(-1, (config.chunk, actions)),
        )

    def state_input(self, state: Array, future: Array) -> torch.Tensor:
        scaling = self.scaling
        parts = scaling.state(state), scaling.state(future), scaling.movement(state, future) / 2
        return torch.from_numpy(np.concatenate(parts, axis=-1))

    def decode(self, features: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """Scaled chunks. `features` is broadcast, so one encoding serves many states."""
        fused = features[..., : self.encoder.config.features]
        return self.head(torch.cat([fused.expand(*states.shape[:-1], -1), states], dim=-1))

    @torch.inference_mode()
    def predict(self, observation: Observation, future_state: Array) -> Array:
        features = torch.from_numpy(self.encoder.encode(observation.images, observation.instruction))
        chunk = self.decode(features, self.state_input(observation.state, future_state))
        return self.scaling.command(chunk.clamp(-1, 1).numpy())
