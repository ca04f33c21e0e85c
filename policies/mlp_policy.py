"""A small network from the state to one action, such as a walking policy. It runs inside the actor's loop."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Query, Timing
from robot_rl.policies.parts import MlpConfig, Wiring


class ActionMap(nn.Module):
    """The one path between a robot's units and such a network, in training and on the robot."""

    columns: torch.Tensor
    centre: torch.Tensor
    radius: torch.Tensor
    rest: torch.Tensor
    scale: torch.Tensor
    low: torch.Tensor
    high: torch.Tensor

    def __init__(self, spec: RobotSpec, wiring: Wiring) -> None:
        super().__init__()
        if not len(wiring.rest) == len(wiring.scale) == len(spec.action):
            raise InputError(f"the policy's rest and scale each need {len(spec.action)} numbers")
        columns = [spec.state_index(name) for name in wiring.inputs]
        read = [spec.state[column] for column in columns]
        for name, values in {
            "centre": [(channel.high + channel.low) / 2 for channel in read],
            "radius": [(channel.high - channel.low) / 2 for channel in read],
            "rest": wiring.rest,
            "scale": wiring.scale,
            "low": [channel.low for channel in spec.action],
            "high": [channel.high for channel in spec.action],
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        self.register_buffer("columns", torch.tensor(columns), persistent=False)

    def scaled(self, inputs: torch.Tensor) -> torch.Tensor:
        return (inputs - self.centre) / self.radius

    def read(self, state: torch.Tensor) -> torch.Tensor:
        return self.scaled(state[..., self.columns])

    def command(self, output: torch.Tensor) -> torch.Tensor:
        return (self.rest + self.scale * output).clamp(self.low, self.high)


class MlpPolicy(nn.Module):
    """A `Policy` that reads the state alone. It starts at rest."""

    timing = Timing(horizon=1)

    def __init__(self, spec: RobotSpec, config: MlpConfig, version: str = "") -> None:
        super().__init__()
        self.spec, self.config, self.version = spec, config, version
        self.action_map = ActionMap(spec, config)
        sizes = pairwise((len(config.inputs), *config.hidden, len(spec.action)))
        layers = [layer for inputs, outputs in sizes for layer in (nn.Linear(inputs, outputs), nn.ELU())]
        self.net = nn.Sequential(*layers[:-1])
        for parameter in self.net[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """From the channels that `config.inputs` names to an action, both in the robot's units."""
        return self.action_map.command(self.net(self.action_map.scaled(inputs)))

    def act(self, state: torch.Tensor) -> torch.Tensor:
        return self(state[..., self.action_map.columns])

    @torch.inference_mode()
    def predict(self, queries: Sequence[Query]) -> Array:
        states = np.stack([query.observation.state for query in queries])
        return self.act(torch.from_numpy(states)).numpy()[:, None]
