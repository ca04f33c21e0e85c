"""The off-policy update: RLPD's ensemble and mixed batches, on a deterministic residual as in TD3."""

from collections.abc import Mapping
from copy import deepcopy

import msgspec
import torch
from torch import nn

from robot_rl.core.bounds import Count, Positive, PositiveCount, Share, Size, Weight
from robot_rl.core.errors import InputError
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.layers import load_moments, load_weights, moments_of, weights_of
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.rl.critics import Critics
from robot_rl.rl.limits import GrowingLimit, LimitConfig
from robot_rl.rl.replay import Batch

_AVERAGED_SHARE, _LONGEST_AVERAGE = 1 / 8, 2000
"""The running average spans this share of the policy's updates so far, and at most so many."""
_DYNAMICS_EVERY = 4


class LearnerConfig(msgspec.Struct, frozen=True):
    updates_per_tick: Count = 5
    warm_up_updates: Count = 1000
    capacity: PositiveCount = 100_000
    reuse_features: bool = False
    batch_size: Size = 128
    critics: Size = 4
    hidden: Size = 128
    gamma: Share = 0.95
    return_steps: PositiveCount = 4
    rescue_credit: Share = 0.5
    critic_rate: Positive = 1e-3
    policy_rate: Positive = 1e-3
    policy_every: PositiveCount = 2
    target_rate: Share = 0.02
    target_noise: Weight = 0.1
    weight_decay: Weight = 0.1
    cloning: Weight = 1.0
    self_imitation: Weight = 0.15
    restraint: Weight = 0.001
    steadiness: Weight = 0.0
    caution: Weight = 0.0
    input_noise: Weight = 0.05
    publish_every: PositiveCount = 25
    limit: LimitConfig = LimitConfig()


class Agent(nn.Module):
    """Gradients move the `student`. The `policy`, which actors get, is its running average: steadier."""

    def __init__(self, policy: ResidualPolicy, config: LearnerConfig) -> None:
        super().__init__()
        self.policy, self._config = policy, config
        self.student = deepcopy(policy)
        self.critics = Critics(config.critics, policy.inputs + policy.actions, config.hidden)
        self.targets = deepcopy(self.critics).requires_grad_(False)
        self.register_buffer("_updates", torch.zeros((), dtype=torch.int64))
        self.limit = (
            GrowingLimit(config.limit, policy.inputs, policy.actions) if config.limit.penalty else None
        )
        self._optimisers = {
            name: torch.optim.AdamW(net.parameters(), rate, weight_decay=config.weight_decay, fused=True)
            for name, net, rate in (
                ("critics", self.critics, config.critic_rate),
                ("policy", self.student, config.policy_rate),
                ("limit", self.limit, config.critic_rate),
            )
            if net is not None
        }

    @property
    def updates(self) -> int:
        return int(self.get_buffer("_updates"))

    def update(self, batch: Batch) -> dict[str, float]:
        """One step for the critics and, after their warm-up, every so often one for the policy."""
        self.get_buffer("_updates").add_(1)
        metrics = self._update_critics(batch)
        if self.updates > self._config.warm_up_updates and self.updates % self._config.policy_every == 0:
            metrics |= self._update_policy(batch)
        if self.limit:
            self.limit.grow()
            if self.updates % _DYNAMICS_EVERY == 0:
                self._descend("limit", self.limit.error(batch))
            metrics["limit"] = self.limit.size
        return metrics

    def bequest(self) -> Part:
        """The critics, for a bundle to hand on."""
        return Part("critics", {}, weights_of(self.critics))

    def inherit(self, bundle: Bundle) -> None:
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
    def appraise(self, observed: Array, action: Array) -> tuple[float, float]:
        """The mean and standard deviation of the critics' Q."""
        q = self.critics(torch.tensor(observed)[None], torch.tensor(action)[None])
        return q.mean().item(), q.std().item()

    def _update_critics(self, batch: Batch) -> dict[str, float]:
        config = self._config
        with torch.no_grad():
            action = self.policy.act(batch.next_observed)
            action = (action + config.target_noise * torch.randn_like(action)).clamp(-1, 1)
            pair = torch.randperm(config.critics)[:2]
            target = batch.reward + batch.discount * self.targets(batch.next_observed, action, pair).amin(0)
        q = self.critics(self._jitter(batch.observed), batch.action)
        loss = (q - target).square().mean()
        self._descend("critics", loss)
        _follow(self.targets, self.critics, config.target_rate)
        return {"critic_loss": loss.item(), "q": q.mean().item(), "reward": batch.reward.mean().item()}

    def _update_policy(self, batch: Batch) -> dict[str, float]:
        config, observed = self._config, self._jitter(batch.observed)
        wanted = self.student.act(observed)
        action = wanted.clamp(-1, 1)
        value = self.critics(batch.observed, action).mean()
        errors = (wanted - batch.action).square().mean(1)
        cloning, own = _mean_over(batch.human, errors), _mean_over(batch.winning, errors)
        # Clipping hides the gradient, so an action past its range is pulled back instead.
        overshoot = (wanted - action).square().mean()
        residual = wanted - observed[:, -self.policy.actions :]
        size = residual.square().mean()
        if self.limit:
            value = value - self.limit.penalty(residual)
        if config.steadiness:  # The critics know a lasting offset's worth far better than each state's own.
            value = value - config.steadiness * residual.var(0).mean()
        imitation = config.cloning * cloning + config.self_imitation * own + config.caution * errors.mean()
        self._descend("policy", -value + imitation + config.restraint * size + 0.1 * overshoot)
        self.policy.version += 1
        span = min(_AVERAGED_SHARE * self.policy.version, _LONGEST_AVERAGE)
        _follow(self.policy, self.student, min(config.target_rate, 1 / span))
        terms = {"value": -value, "cloning": cloning, "self_imitation": own, "restraint": size}
        terms |= {"caution": errors.mean(), "overshoot": overshoot}
        return {f"{name}_loss": term.item() for name, term in terms.items()} | {
            "residual_size": size.item() ** 0.5
        }

    def _jitter(self, observed: torch.Tensor) -> torch.Tensor:
        return observed + self._config.input_noise * torch.randn_like(observed)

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
        load_weights(self, {key: array for key, array in arrays.items() if not key.startswith("adam.")})
        for name, optimiser in self._optimisers.items():
            load_moments(optimiser, f"adam.{name}", arrays)


@torch.no_grad()
def _follow(slow: nn.Module, fast: nn.Module, rate: float) -> None:
    for average, latest in zip(slow.parameters(), fast.parameters(), strict=True):
        average.lerp_(latest, rate)


def _mean_over(chosen: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)
