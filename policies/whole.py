"""A small policy and its residual as one network on tensors, for batched worlds and for export."""

import numpy as np
import torch
from torch import nn

from robot_rl.core.errors import InputError
from robot_rl.policies.mlp_policy import MlpPolicy
from robot_rl.policies.normaliser import Normaliser
from robot_rl.policies.residual import ResidualPolicy


class WholePolicy(nn.Module):
    """From the whole state to an action, in the robot's units."""

    matrix: torch.Tensor
    offset: torch.Tensor

    def __init__(self, base: MlpPolicy, residual: ResidualPolicy) -> None:
        super().__init__()
        normaliser = Normaliser(base.spec)
        if residual.inputs > normaliser.state_size + residual.actions:
            raise InputError("this residual reads cameras, and only one that reads the state alone will do")
        self.base, self.residual = base, residual
        # `observation` is affine, so probing it gives the same map without a second copy of its rules.
        size = len(base.spec.state)
        probes = np.eye(size + residual.actions + 1)[:, :-1]
        seen = torch.tensor(normaliser.observation(probes[:, :0], probes[:, :size], probes[:, size:]))
        self.register_buffer("matrix", seen[:-1] - seen[-1])
        self.register_buffer("offset", seen[-1].clone())

    def observe(self, state: torch.Tensor) -> torch.Tensor:
        return torch.cat([state, self.base.act(state)], -1) @ self.matrix + self.offset

    def command(self, scaled: torch.Tensor) -> torch.Tensor:
        low, high = self.base.action_map.low, self.base.action_map.high
        return low + (high - low) * (scaled.clamp(-1, 1) + 1) / 2

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        return self.command(self.residual.act(self.observe(state)))
