"""The residual policy as the learner trains it. `fast_path.controller` runs its weights on the robot."""

from collections.abc import Mapping

import torch
from torch import nn

from robot_rl.core.types import Array
from robot_rl.policies.layers import load_weights, mlp
from robot_rl.policies.parts import ResidualConfig


class ResidualPolicy(nn.Module):
    """A deterministic correction to the base action, as in residual RL (Johannink, 2019; Silver, 2018).

    It works in scaled units, where an action spans -1..1, and starts at exactly zero.
    """

    def __init__(self, config: ResidualConfig, inputs: int, actions: int) -> None:
        super().__init__()
        self.config, self.inputs, self.actions, self.version = config, inputs, actions, 0
        self.net = mlp(inputs, config.hidden, config.hidden, 2 * actions)
        for parameter in self.net[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, observed: torch.Tensor) -> torch.Tensor:
        """residual = c tanh((p − tanh(k) b) / c), of shape (..., actions), from (..., inputs).

        The network gives p and k, the base action b is the input's last columns, and c is `config.scale`.
        With k it can cancel a share of a bad base action, which an offset p alone would do imprecisely.
        """
        push, share = self.net(observed).chunk(2, dim=-1)
        wanted = push - share.tanh() * observed[..., -self.actions :]
        return self.config.scale * (wanted / self.config.scale).tanh()

    def act(self, observed: torch.Tensor) -> torch.Tensor:
        """Base plus residual, not yet clipped."""
        return observed[..., -self.actions :] + self(observed)

    def load(self, weights: Mapping[str, Array], version: int) -> None:
        load_weights(self, weights)
        self.version = version
