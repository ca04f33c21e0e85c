"""APRL: a soft limit on the residual, which grows with practice and shrinks when the world surprises."""

import torch
from torch import nn

from robot_rl.policies.devices import CPU, device_of, to_device
from robot_rl.policies.layers import mlp
from robot_rl.rl.config import LimitConfig
from robot_rl.rl.replay import Batch

_SETTLED = 8
"""Checks before the dynamics model's usual error is known."""


class GrowingLimit(nn.Module):
    """Penalises a residual beyond a bound, which shrinks when a dynamics model's error jumps."""

    grown: torch.Tensor
    """0..1, from the starting limit to the last."""
    usual: torch.Tensor
    checks: torch.Tensor

    def __init__(self, config: LimitConfig, inputs: int, actions: int, device: torch.device = CPU) -> None:
        """Only the dynamics model is on `device`."""
        super().__init__()
        self._config, self.dynamics = config, mlp(inputs + actions, 128, inputs).to(device)
        for name in ("grown", "usual", "checks"):
            self.register_buffer(name, torch.zeros(()))

    @property
    def size(self) -> float:
        return self._config.start + float(self.grown) * (self._config.end - self._config.start)

    def grow(self) -> None:
        self.grown.add_(1 / self._config.updates).clamp_(max=1)

    def penalty(self, residual: torch.Tensor) -> torch.Tensor:
        """APRL's L1 penalty on what lies beyond the soft limit c = `size`, as a scalar:

            w mean Σ_j max(0, |r_j| − c),   with c = start + grown (end − start)

        The `residual` r is (batch, actions), in the policy's scaled units, and w is the config's `penalty`.
        """
        return self._config.penalty * (residual.abs() - self.size).relu().sum(1).mean()

    def error(self, batch: Batch) -> torch.Tensor:
        columns = batch.observed, batch.action, batch.next_observed
        observed, action, following = (to_device(column, device_of(self)) for column in columns)
        return (observed + self.dynamics(torch.cat([observed, action], 1)) - following).square().mean()

    @torch.no_grad()
    def check(self, fresh: Batch) -> None:
        """`fresh` holds the newest ticks, which the model has hardly been trained on."""
        error = self.error(fresh).cpu()
        self.checks += 1
        if self.checks > _SETTLED and error > self._config.surprise * self.usual:
            self.grown *= self._config.shrink
        self.usual.lerp_(error, max(1 / float(self.checks), 0.25))
