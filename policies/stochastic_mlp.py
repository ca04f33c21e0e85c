"""A small policy that reads the state alone, in PPO."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from robot_rl.core.types import Array, Query
from robot_rl.data.bundle import FolderPart, Part
from robot_rl.policies.devices import device_of, to_device
from robot_rl.policies.loading import mlp_bundle
from robot_rl.policies.mlp_policy import MlpPolicy
from robot_rl.policies.stochastic import GaussianNoise, Samples


class StochasticMlp:
    """A `StochasticPolicy` whose chunks have one tick. The noise is in the units of its own outputs."""

    features, learning_rate, micro_batch, timing = 0, 3e-4, 4096, MlpPolicy.timing

    def __init__(self, policy: MlpPolicy, noise: float) -> None:
        self._policy, self._gaussian = policy, GaussianNoise(1, np.full(len(policy.spec.action), noise))
        self.network: nn.Module = policy

    @torch.no_grad()
    def sample(self, queries: Sequence[Query], generator: torch.Generator) -> tuple[Array, Samples]:
        states = np.stack([query.observation.state for query in queries])
        outputs, drawn = self._gaussian.sample(self._outputs(states), generator)
        samples = {"state": states, "features": states[:, :0]} | drawn
        return self._policy.action_map.command(outputs).cpu().numpy(), samples

    def log_likelihoods(self, samples: Samples) -> Tensor:
        return self._gaussian.log_likelihoods(self._outputs(samples["state"]), samples)

    def parts(self, scratch: Path) -> Mapping[str, Part | FolderPart]:
        return mlp_bundle(self._policy).parts

    def _outputs(self, states: Array) -> Tensor:
        policy = self._policy
        return policy.net(policy.action_map.read(to_device(states, device_of(policy))))[:, None]
