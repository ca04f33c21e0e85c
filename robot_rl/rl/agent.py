"""The off-policy update: RLPD's ensemble and mixed batches, on a deterministic residual as in TD3."""

import re
from collections.abc import Mapping
from copy import deepcopy

import torch
from torch import nn

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.devices import CPU, noise_like, to_device
from robot_rl.policies.layers import load_moments, load_weights, moments_of, weights_of
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.rl import losses
from robot_rl.rl.config import LearnerConfig
from robot_rl.rl.critics import Critics
from robot_rl.rl.limits import GrowingLimit
from robot_rl.rl.replay import Batch
from robot_rl.rl.targets import td_target

_AVERAGED_SHARE, _LONGEST_AVERAGE = 1 / 8, 2000
"""The running average spans this share of the policy's updates on these features, and at most so many."""
_DYNAMICS_EVERY = 4
_OVERSHOOT_WEIGHT = 0.1


class Agent(nn.Module):
    """The residual policy, its critics and their optimisers.

    Gradients move the `online` network. Actors get `policy`, its running average, which is steadier.
    The networks move to `device`, `policy` too, and the counters stay on the CPU.
    """

    def __init__(self, policy: ResidualPolicy, config: LearnerConfig, device: torch.device = CPU) -> None:
        super().__init__()
        self.policy, self._config, self.device = policy.to(device), config, device
        self.online = deepcopy(policy)
        self.critics = Critics(config.critics, policy.inputs + policy.actions, config.hidden).to(device)
        self.targets = deepcopy(self.critics).requires_grad_(False)
        self._averaged_from = 0
        self.register_buffer("_updates", torch.zeros((), dtype=torch.int64))
        self.limit = (
            GrowingLimit(config.limit, policy.inputs, policy.actions, device)
            if config.limit.penalty
            else None
        )
        self._optimisers = {
            name: torch.optim.AdamW(net.parameters(), rate, weight_decay=config.weight_decay, fused=True)
            for name, net, rate in (
                ("critics", self.critics, config.critic_rate),
                ("policy", self.online, config.policy_rate),
                ("limit", self.limit, config.critic_rate),
            )
            if net is not None
        }

    @property
    def updates(self) -> int:
        return int(self.get_buffer("_updates"))

    def update(self, batch: Batch) -> dict[str, float]:
        """One step for the critics and, after their warm-up, every so often one for the policy.

        The `batch` is on the CPU. The host waits for the device once, to read the metrics.
        """
        self.get_buffer("_updates").add_(1)
        batch = self._on_device(batch)
        terms = self._update_critics(batch)
        if self.updates > self._config.warm_up_updates and self.updates % self._config.policy_every == 0:
            terms |= self._update_policy(batch)
        if self.limit:
            self.limit.grow()
            if self.updates % _DYNAMICS_EVERY == 0:
                self._descend("limit", self.limit.error(batch))
        metrics = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
        if "restraint_loss" in metrics:
            metrics["residual_size"] = metrics["restraint_loss"] ** 0.5
        return metrics | ({"limit": self.limit.size} if self.limit else {})

    def restart_average(self) -> None:
        """For new features. The weights so far were right for the old ones."""
        self._averaged_from = self.policy.version

    def export_critics(self) -> Part:
        """The critics, for a bundle to hand on."""
        return Part("critics", {}, weights_of(self.critics))

    def load_critics(self, bundle: Bundle) -> None:
        """Start from the bundle's critics, if it has any."""
        if "critics" not in bundle.parts:
            return
        try:
            for critics in (self.critics, self.targets):
                load_weights(critics, bundle.part("critics", "critics", dict)[0].weights)
        except InputError as error:
            raise InputError(
                f"the bundle's critics need their learner.critics and .hidden: {error}"
            ) from error

    @torch.inference_mode()
    def q_stats(self, observed: Array, action: Array) -> tuple[float, float]:
        """The mean and standard deviation of the critics' Q."""
        q = self.critics(
            *(to_device(torch.tensor(row)[None], self.device) for row in (observed, action))
        ).cpu()
        return q.mean().item(), q.std().item()

    @torch.inference_mode()
    def td_errors(self, batch: Batch) -> tuple[float, float]:
        """The critics' mean squared error at the actions that were taken, and at the base actions instead.

        If the first is no lower on transitions that they have not seen, they cannot tell what an action does.
        """
        batch = self._on_device(batch)
        next_q = self.targets(batch.next_observed, self.policy.act(batch.next_observed).clamp(-1, 1))
        target = batch.reward + batch.discount * next_q.mean(0)
        taken, base = (
            losses.critic_loss(self.critics(batch.observed, action).mean(0), target).item()
            for action in (batch.action, batch.observed[:, -self.policy.actions :])
        )
        return taken, base

    def _on_device(self, batch: Batch) -> Batch:
        return Batch(**{name: to_device(column, self.device) for name, column in vars(batch).items()})

    def _update_critics(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Regress every critic on y = R + D min Q′(s′, clip(π(s′) + ε)), with TD3's target smoothing ε."""
        config = self._config
        with torch.no_grad():
            action = self.policy.act(batch.next_observed)
            action = (action + config.target_noise * noise_like(action)).clamp(-1, 1)
            pair = to_device(torch.randperm(config.critics)[:2], self.device)
            target = td_target(batch.reward, batch.discount, self.targets(batch.next_observed, action, pair))
        q = self.critics(self._jitter(batch.observed), batch.action)
        self._descend("critics", loss := losses.critic_loss(q, target))
        polyak_update(self.targets, self.critics, config.target_rate)
        return {"critic_loss": loss.detach(), "q": q.detach().mean(), "reward": batch.reward.mean()}

    def _update_policy(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Descend the weighted sum of the terms in `losses`, and move the average towards the result."""
        config, observed = self._config, self._jitter(batch.observed)
        action, executed = self.online.act(observed), batch.action
        residual = action - observed[:, -self.policy.actions :]
        terms = {
            "value": (1.0, losses.value_loss(self.critics(batch.observed, action.clamp(-1, 1)))),
            "cloning": (config.cloning, losses.cloning_loss(action, executed, batch.human)),
            "self_imitation": (
                config.self_imitation,
                losses.self_imitation_loss(action, executed, batch.self_imitation_mask),
            ),
            "caution": (config.caution, losses.caution_loss(action, executed)),
            "restraint": (config.restraint, losses.restraint_loss(residual)),
            "steadiness": (config.steadiness, losses.steadiness_loss(residual)),
            "overshoot": (_OVERSHOOT_WEIGHT, losses.overshoot_loss(action)),
        }
        if self.limit:
            terms["limit"] = 1.0, self.limit.penalty(residual)
        self._descend(
            "policy", torch.stack([weight * term for weight, term in terms.values() if weight]).sum()
        )
        self.policy.version += 1
        span = min(_AVERAGED_SHARE * (self.policy.version - self._averaged_from), _LONGEST_AVERAGE)
        polyak_update(self.policy, self.online, min(config.target_rate, 1 / span))
        return {f"{name}_loss": term.detach() for name, (_, term) in terms.items()}

    def _jitter(self, observed: torch.Tensor) -> torch.Tensor:
        return observed + self._config.input_noise * noise_like(observed)

    def _descend(self, name: str, loss: torch.Tensor) -> None:
        optimiser = self._optimisers[name]
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()

    def checkpoint(self) -> dict[str, Array]:
        """Networks, the update count and the optimisers' moments."""
        arrays = weights_of(self)
        for name, optimiser in self._optimisers.items():
            arrays |= moments_of(optimiser, f"adam.{name}")
        return arrays

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """From a `checkpoint`. Those of format 1 may call the online network `student`."""
        networks = {re.sub(r"^student\.", "online.", key): array for key, array in arrays.items()}
        load_weights(self, {key: array for key, array in networks.items() if not key.startswith("adam.")})
        for name, optimiser in self._optimisers.items():
            load_moments(optimiser, f"adam.{name}", arrays)


@torch.no_grad()
def polyak_update(slow: nn.Module, fast: nn.Module, rate: float) -> None:
    """slow ← (1 − rate) slow + rate fast, for every parameter."""
    for average, latest in zip(slow.parameters(), fast.parameters(), strict=True):
        average.lerp_(latest, rate)
