"""On-policy pretraining: RSL-RL's PPO over any `Worlds`, with a privileged critic and CaT."""

from collections import defaultdict
from collections.abc import Mapping

import msgspec
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict
from torch import nn

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle
from robot_rl.policies.layers import load_moments, load_weights, moments_of, weights_of
from robot_rl.policies.loading import mlp_bundle
from robot_rl.policies.mlp_policy import ActionMap, MlpPolicy
from robot_rl.policies.parts import MlpConfig
from robot_rl.sim.batched.config import PpoConfig
from robot_rl.sim.batched.worlds import Seen, Worlds

_GROUPS = {"actor": ["policy"], "critic": ["policy", "privileged"]}


class OnPolicy:
    """If torch.distributed is set up, every process has worlds of its own and they share gradients."""

    def __init__(self, worlds: Worlds, config: PpoConfig) -> None:
        self._worlds, self._config, device = worlds, config, worlds.device
        self._wired = ActionMap(worlds.spec, worlds.wiring).to(device)
        self._observed = observed = self._observe(worlds.reset())
        actions, shared = len(worlds.spec.action), torch.distributed.is_initialized()
        gaussian = {"class_name": "GaussianDistribution", "init_std": config.noise, "std_type": "log"}
        actor = MLPModel(observed, _GROUPS, "actor", actions, config.hidden, distribution_cfg=gaussian)
        critic = MLPModel(observed, _GROUPS, "critic", 1, config.critic_hidden)
        with torch.no_grad():  # It starts at rest.
            for parameter in actor.mlp[-1].parameters():
                parameter *= 0.01
        storage = RolloutStorage("rl", worlds.count, config.ticks, observed, [actions], device)
        storage.dones = storage.dones.float()  # Under CaT an episode ends in part.
        peers = None
        if shared:
            peers = {
                "global_rank": torch.distributed.get_rank(),
                "world_size": torch.distributed.get_world_size(),
            }
        self._ppo = PPO(
            actor,
            critic,
            storage,
            num_learning_epochs=config.epochs,
            num_mini_batches=config.batches,
            gamma=config.gamma,
            entropy_coef=config.entropy,
            lam=config.trace,
            schedule="fixed",  # By KL the rate swings wildly on batches as small as a CPU's.
            device=device,
            multi_gpu_cfg=peers,
        )
        if shared:
            self._ppo.broadcast_parameters()
        self._networks = nn.ModuleDict({"actor": actor, "critic": critic})

    def start_from(self, policy: MlpPolicy) -> None:
        """Take the weights of a `policy` that has the worlds' wiring and the config's sizes."""
        load_weights(self._ppo.actor.mlp, weights_of(policy.net))

    def iterate(self, progress: float, critic_only: bool = False) -> dict[str, float]:
        """Gather a rollout and learn from it. Steps shrink as `progress` nears 1."""
        config, ppo = self._config, self._ppo
        ppo.actor.requires_grad_(not critic_only)
        sums: dict[str, torch.Tensor | float] = defaultdict(float)
        with torch.no_grad():
            for _ in range(config.ticks):
                step = self._worlds.step(self._wired.command(ppo.act(self._observed)))
                # Values of about unit size suit PPO's clipping of them.
                earned = 5 * (1 - config.gamma) * step.reward
                if step.truncated.any():
                    earned += config.gamma * step.truncated * ppo.critic(self._observe(step.final))[:, 0]
                ends = 1 - step.survival * ~(step.terminated | step.truncated)
                self._observed = self._observe(step.seen)
                ppo.process_env_step(self._observed, step.survival * earned, ends, {})
                for name, values in {"reward": step.reward, **step.measures}.items():
                    sums[name] += values.mean()
            ppo.compute_returns(self._observed)
        if not ppo.storage.returns.isfinite().all():
            raise InputError("the simulator gave a state or reward that is not finite")
        ppo.optimizer.param_groups[0]["lr"] = config.rate * min(1.0, 0.05 + 1.5 * (1 - progress))
        ppo.update()
        means = {name: float(total) / config.ticks for name, total in sums.items()}
        return means | {"noise": ppo.actor.output_std.mean().item()}

    def bundle(self) -> Bundle:
        config = MlpConfig(**msgspec.structs.asdict(self._worlds.wiring), hidden=self._config.hidden)
        policy = MlpPolicy(self._worlds.spec, config)
        load_weights(policy.net, weights_of(self._ppo.actor.mlp))
        return mlp_bundle(policy)

    def checkpoint(self) -> dict[str, Array]:
        return weights_of(self._networks) | moments_of(self._ppo.optimizer, "adam")

    def restore(self, arrays: Mapping[str, Array]) -> None:
        load_weights(self._networks, {key: array for key, array in arrays.items() if key[:5] != "adam."})
        load_moments(self._ppo.optimizer, "adam", arrays)

    def _observe(self, seen: Seen) -> TensorDict:
        groups = {"policy": self._wired.read(seen.state), "privileged": seen.privileged}
        return TensorDict(groups, [self._worlds.count])
