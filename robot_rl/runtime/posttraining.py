"""A recipe's policy, worlds and rollouts, put together for RL of the policy's own weights."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from time import thread_time

import torch
from msgspec.structs import replace

from robot_rl.actor.base_policy import schedule
from robot_rl.actor.config import ActorConfig
from robot_rl.core.errors import InputError, needs_lerobot
from robot_rl.core.lag import with_lag_of
from robot_rl.core.motion import MotionModel
from robot_rl.core.seeds import episode_seed
from robot_rl.core.spec import require_match
from robot_rl.core.types import Timing
from robot_rl.data.bundle import Bundle
from robot_rl.data.defaults import Defaults
from robot_rl.policies.compact_vla.stochastic import StochasticCompactVLA
from robot_rl.policies.devices import Device
from robot_rl.policies.lerobot.checkpoint import KIND as LEROBOT
from robot_rl.policies.lerobot.checkpoint import is_checkpoint
from robot_rl.policies.loading import load_compact, load_mlp
from robot_rl.policies.parts import MLP
from robot_rl.policies.stochastic import StochasticPolicy
from robot_rl.policies.stochastic_mlp import StochasticMlp
from robot_rl.recipes.schema import BLANK, BUNDLES_POLICY, Recipe, find_bundle
from robot_rl.rl.hint_loss import HintLoss
from robot_rl.rl.ppo import Ppo, Rollout
from robot_rl.runtime.progress_potential import ProgressPotential
from robot_rl.runtime.rollouts import Ended, Rollouts
from robot_rl.runtime.worlds import open_worlds

_FEWEST_CHUNKS = 8


@dataclass(frozen=True)
class Posttraining:
    """The policy that learns, and the copy of it that acts in the rollouts."""

    start: Bundle
    policy: StochasticPolicy
    acting: StochasticPolicy
    rollouts: Rollouts
    ppo: Ppo
    chunks: int
    """Of each rollout of this process."""
    seed: int

    def publish(self) -> None:
        """Give the acting copy the learned weights."""
        for acting, learned in zip(
            self.acting.network.parameters(), self.policy.network.parameters(), strict=True
        ):
            if learned.requires_grad:
                acting.data.copy_(learned.data)

    def iterate(self, iterations: int) -> Iterator[tuple[dict[str, float], list[Ended]]]:
        """Yields each update's metrics and its rollout's episodes, while nothing runs.

        The next rollout is collected during an update. So a chunk is learned from one update after the
        weights that drew it, or two if it was still running when its rollout ended.
        """
        generator = torch.Generator().manual_seed(self.seed + 1)
        ppo, rollouts, chunks = self.ppo, self.rollouts, self.chunks

        def update(rollout: Rollout) -> dict[str, float]:
            began, metrics = thread_time(), ppo.update(rollout, generator)
            rollouts.seconds["updates"] += thread_time() - began
            return metrics

        self.publish()
        with ThreadPoolExecutor(1, "update") as updater:
            following = rollouts.collect(chunks) if ppo.iterations < iterations else None
            while following:
                (rollout, ended), more = following, ppo.iterations + 1 < iterations
                updating = updater.submit(update, rollout)
                following = rollouts.collect(chunks) if more else None
                metrics = updating.result()
                self.publish()
                yield metrics, ended


@contextmanager
def open_posttraining(
    recipe: Recipe, rank: int = 0, processes: int = 1, iteration: int = 0
) -> Iterator[Posttraining]:
    """Each process has layouts of its own, and so has a training that goes on from an `iteration`."""
    if recipe.policy.name != BUNDLES_POLICY:
        raise InputError(f"posttrain needs the policy's weights, and {recipe.policy.name} does not give them")
    if not recipe.bundle:
        raise InputError("the recipe names no bundle; give --bundle, or make one with `robot-rl pretrain`")
    if recipe.bundle != BLANK and not is_checkpoint(recipe.bundle):
        limit = Defaults.of(find_bundle(recipe.bundle)).max_ticks
        recipe = recipe.filled({"actor.max_ticks": limit} if limit else {})
    device, seed = Device.named(recipe.device), episode_seed(f"posttraining {rank}", recipe.seed, iteration)
    with closing(open_worlds(recipe, seed)) as worlds:
        start = recipe.load_bundle(worlds.spec)
        require_match(start.spec, worlds.spec, "the bundle")
        motion = MotionModel(with_lag_of(worlds.spec, start.spec), recipe.safety.workspace)
        potential = ProgressPotential(recipe, worlds.spec) if recipe.posttrain.reward_model else None
        torch.manual_seed(recipe.seed)  # Every process begins with the same adapters and critic.
        policy, actor = _stochastic(start, recipe, device)
        config, hints = recipe.posttrain, None
        chunks = max(_FEWEST_CHUNKS, config.chunks // processes)
        if config.hints and isinstance(policy, StochasticCompactVLA):
            hints = HintLoss(policy.vla.encoder, chunks)
        frozen = {id(p): p for p in policy.network.parameters() if not p.requires_grad}
        acting = copy.deepcopy(policy, frozen)
        with closing(Rollouts(worlds, acting, motion, actor, seed, potential)) as rollouts:
            ppo = Ppo(policy, config, rollouts.critic_inputs, hints)
            yield Posttraining(start, policy, acting, rollouts, ppo, chunks, seed)


def _stochastic(bundle: Bundle, recipe: Recipe, device: Device) -> tuple[StochasticPolicy, ActorConfig]:
    """The bundle's policy, and how the actor would schedule it."""
    noise = recipe.posttrain.noise
    if bundle.kind("vla") == MLP:
        actor = replace(recipe.actor, inference="sync", horizon=1, delay_jitter=0)
        return StochasticMlp(load_mlp(bundle).to(device.where), noise), actor
    if bundle.kind("vla") != LEROBOT:
        vla = load_compact(bundle).to(device.where)
        actor, ticks = _scheduled(recipe.actor, vla.timing)
        return StochasticCompactVLA(vla, ticks, noise), actor
    with needs_lerobot("this policy"):
        from robot_rl.policies.lerobot.stochastic import StochasticLeRobot
    policy = StochasticLeRobot(bundle, recipe.finetune, device)
    actor, ticks = _scheduled(recipe.actor, policy.timing)
    policy.explore(ticks, noise)
    return policy, actor


def _scheduled(actor: ActorConfig, timing: Timing) -> tuple[ActorConfig, int]:
    """Also gives how far into a chunk the robot gets before the next takes over."""
    if actor.inference == "rtc":
        raise InputError(
            "posttrain cannot give rtc's guided chunks a likelihood; choose another actor.inference"
        )
    (mode, horizon), latency = schedule(actor, timing), actor.delay + actor.delay_jitter
    ticks = horizon if mode == "sync" else max(horizon, latency) + latency * (mode == "naive")
    return replace(actor, inference=mode, horizon=horizon), ticks * actor.quantisation
