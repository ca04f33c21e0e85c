"""PPO on action chunks. Under torch.distributed, each process brings a rollout and all step together."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array
from robot_rl.policies.devices import device_of, to_device
from robot_rl.policies.layers import load_moments, load_weights, mlp, moments_of, weights_of
from robot_rl.policies.stochastic import Samples, StochasticPolicy
from robot_rl.rl.config import PosttrainConfig
from robot_rl.rl.hint_loss import HintLoss
from robot_rl.rl.shared_steps import averaged, batches, step

_CLIP, _TRACE, _EPOCHS, _BATCHES = 0.2, 0.8, 4, 4
_CRITIC_RATE, _CRITIC_EPOCHS = 1e-3, 6
_MOST_WEIGHT = 2.0
"""Of a chunk that the present weights find likelier than those that drew it."""
_MOST_SPEEDUP = 30
"""How far the learning rate may rise above the policy's own."""


@dataclass(frozen=True)
class Rollout:
    """Transitions, each from the start of one chunk to that of the next. Those of a world are in order."""

    samples: Samples
    worlds: Array
    seen: Array
    """The critic's input."""
    rewards: Array
    continues: Array
    """The share of what follows that counts: 0 at an episode's end."""
    next_seen: Array


def advantages_of(rollout: Rollout, values: Array, next_values: Array, gamma: float, trace: float) -> Array:
    """Generalised advantage estimation: A = δ + γ λ c A′, with δ = r + γ c V′ − V.

    c is `continues`, and A′ belongs to the same world's next transition, or is 0 if the rollout has none.
    """
    errors = rollout.rewards + gamma * rollout.continues * next_values - values
    advantages, later = np.zeros_like(errors), dict[int, float]()
    for row, world in reversed(list(enumerate(rollout.worlds.tolist()))):
        advantages[row] = later[world] = errors[row] + gamma * trace * rollout.continues[row] * later.get(
            world, 0
        )
    return advantages


class Critic(nn.Module):
    """The value of a state. Its inputs and its output are scaled as those of the first rollout were."""

    centre: Tensor
    spread: Tensor
    scale: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.net = mlp(inputs, 128, 128, 1)
        for name, size in {"centre": inputs, "spread": inputs, "scale": 1}.items():
            self.register_buffer(name, torch.ones(size))

    def measure(self, seen: Tensor, returns: Tensor) -> None:
        self.centre, self.spread = averaged(seen.mean(0)), averaged(seen.std(0)).clamp(min=0.05)
        self.scale = averaged(returns.square().mean()[None]).sqrt().clamp(min=1)

    def forward(self, seen: Tensor) -> Tensor:
        return self.net(((seen - self.centre) / self.spread).clamp(-10, 10))[:, 0] * self.scale


class Ppo:
    """Updates a policy from rollouts that slightly older weights may have drawn.

    As in decoupled PPO (Hilton et al., 2021), the clip is centred on the weights π₀ that an update
    begins with, and an importance weight makes up for the weights μ that drew the chunk:

        loss = −min(π₀ / μ, 2) min(r A, clip(r, 0.8, 1.2) A),   with r = π / π₀

    The learning rate follows the KL divergence of each update, so that it suits a network of any size.
    """

    def __init__(
        self, policy: StochasticPolicy, config: PosttrainConfig, inputs: int, hints: HintLoss | None = None
    ) -> None:
        """`inputs` is the width of `Rollout.seen`."""
        self._policy, self._config, self._device = policy, config, device_of(policy.network)
        self._trained = nn.ParameterList(p for p in policy.network.parameters() if p.requires_grad)
        self._critic, self._rate = Critic(inputs).to(self._device), policy.learning_rate
        self._optimisers = {
            "policy_adam": torch.optim.Adam(self._trained, self._rate, fused=True),
            "critic_adam": torch.optim.Adam(self._critic.parameters(), _CRITIC_RATE, fused=True),
        }
        if hints:
            self._optimisers["hints_adam"] = hints.optimiser
        self._hints, self.iterations = hints, 0

    def update(self, rollout: Rollout, generator: torch.Generator) -> dict[str, float]:
        advantages, metrics = self._update_critic(rollout, generator)
        if self.iterations >= self._config.warm_up:
            try:
                metrics |= self._update_policy(rollout.samples, advantages, generator)
            except torch.OutOfMemoryError as error:
                raise InputError(
                    "the GPU ran out of memory; lower posttrain.worlds or finetune.micro_batch, or train "
                    "fewer weights with finetune.lora"
                ) from error
        if self._hints:
            metrics |= self._hints.update(
                rollout.samples, self.iterations / self._config.iterations, generator
            )
        self.iterations += 1
        return metrics

    def checkpoint(self) -> dict[str, Array]:
        """What training changes. Frozen weights, which may be gigabytes, are left out."""
        arrays = {f"weights.{name}": each for name, each in weights_of(self._changing()).items()}
        for name, optimiser in self._optimisers.items():
            arrays |= moments_of(optimiser, name)
        return arrays | {"rate": np.array([self._rate])}

    def restore(self, arrays: Mapping[str, Array], iterations: int) -> None:
        weights = {k.removeprefix("weights."): v for k, v in arrays.items() if k.startswith("weights.")}
        load_weights(self._changing(), weights)
        for name, optimiser in self._optimisers.items():
            load_moments(optimiser, name, arrays)
        self._rate, self.iterations = float(arrays["rate"][0]), iterations

    def _changing(self) -> nn.Module:
        return nn.ModuleDict({"policy": self._trained, "critic": self._critic})

    def _update_critic(self, rollout: Rollout, generator: torch.Generator) -> tuple[Tensor, dict[str, float]]:
        """Gives the advantages, as the critic had them before it saw this rollout."""
        critic, gamma = self._critic, self._config.gamma
        seen, next_seen = (to_device(each, self._device) for each in (rollout.seen, rollout.next_seen))
        if not self.iterations:
            zeros = np.zeros_like(rollout.rewards)
            critic.measure(seen, to_device(advantages_of(rollout, zeros, zeros, gamma, 1), self._device))
        with torch.no_grad():
            values, next_values = critic(seen), critic(next_seen)
        found = advantages_of(rollout, values.cpu().numpy(), next_values.cpu().numpy(), gamma, _TRACE)
        advantages = to_device(found, self._device)
        targets = values + advantages
        for _ in range(_CRITIC_EPOCHS):
            for rows in batches(len(seen), _BATCHES, generator):
                which = to_device(rows, self._device)
                ((critic(seen[which]) - targets[which]) / critic.scale).square().mean().backward()
                step(self._optimisers["critic_adam"])
        explained = 1 - advantages.var() / targets.var().clamp(min=1e-12)
        return advantages, {"value": values.mean().item(), "explained_variance": explained.item()}

    def _update_policy(
        self, samples: Samples, advantages: Tensor, generator: torch.Generator
    ) -> dict[str, float]:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        first, target = self._log_likelihoods(samples), self._config.kl
        stale = (first - to_device(samples["log_likelihood"], self._device)).exp()
        weighted = stale.clamp(max=_MOST_WEIGHT) * advantages
        self._optimisers["policy_adam"].param_groups[0]["lr"] = self._rate
        for rows in (rows for _ in range(_EPOCHS) for rows in batches(len(first), _BATCHES, generator)):
            divergence = torch.zeros((), device=self._device)
            for part in self._micro_batches(rows):
                which = to_device(part, self._device)
                change = self._policy.log_likelihoods(_rows(samples, part)) - first[which]
                ratio, gain = change.clamp(max=10).exp(), weighted[which]
                clipped = torch.minimum(ratio * gain, ratio.clamp(1 - _CLIP, 1 + _CLIP) * gain)
                (-clipped.sum() / len(rows)).backward()
                divergence += _divergences(change.detach()).sum() / len(rows)
            if (kl := averaged(divergence).item()) > 3 * target:
                self._optimisers["policy_adam"].zero_grad()
                break
            step(self._optimisers["policy_adam"])
        metrics = {"kl": kl, "learning_rate": self._rate, "ratio_error": (stale - 1).abs().mean().item()}
        factor = float(np.clip(np.sqrt(target / max(kl, 1e-12)), 0.5, 1.5))
        self._rate = min(self._rate * factor, _MOST_SPEEDUP * self._policy.learning_rate)
        return metrics

    @torch.no_grad()
    def _log_likelihoods(self, samples: Samples) -> Tensor:
        parts = self._micro_batches(np.arange(len(samples["log_likelihood"])))
        return torch.cat([self._policy.log_likelihoods(_rows(samples, part)) for part in parts])

    def _micro_batches(self, rows: Array) -> list[Array]:
        return np.array_split(rows, -(-len(rows) // self._policy.micro_batch))


def _divergences(change: Tensor) -> Tensor:
    """An estimate of the KL divergence from each change of log-likelihood, which no one row can dominate."""
    return change.clamp(-3, 3).square() / 2


def _rows(samples: Samples, rows: Array) -> Samples:
    return {key: values[rows] for key, values in samples.items()}
