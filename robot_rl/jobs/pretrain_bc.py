"""Pretraining: the scripted expert's episodes in the randomised world, then imitation."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch.utils.tensorboard import SummaryWriter

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.plugins import load_class
from robot_rl.data.files import write_atomically
from robot_rl.data.run import RunFolder
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.compact_vla.training import TrainableCompactVLA
from robot_rl.policies.devices import Device
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.encoders.language import vocabulary_of
from robot_rl.policies.imitation.batches import BatchSampler, Demonstrations
from robot_rl.policies.imitation.trainer import Trainer
from robot_rl.policies.loading import vla_bundle
from robot_rl.policies.parts import KeypointConfig
from robot_rl.recipes.loader import dump_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.runtime.runs import require_absent, require_no_bundle

if TYPE_CHECKING:  # A robot's computer that never simulates should not pay for importing MuJoCo and Warp.
    from robot_rl.sim.franka.vec_env import FrankaVecEnv

_CPU_WORLDS, _GPU_WORLDS = 32, 512


def pretrain(recipe: Recipe, out: Path) -> Path:
    """Train a compact VLA from nothing. `out` becomes its bundle, and is returned."""
    run, config = RunFolder(out.resolve()), recipe.pretrain
    require_no_bundle(run.root)
    require_absent(run.recipe)
    device, envs = Device.named(recipe.device), pretraining_env(recipe)
    motion = MotionModel(envs.spec, recipe.safety.workspace)
    run.root.mkdir(parents=True, exist_ok=True)  # Fail now, not after the training.
    data = expert_episodes(recipe, envs)

    torch.manual_seed(recipe.seed)
    encoder = KeypointEncoder(envs.spec, KeypointConfig(vocabulary_of(envs.task.instructions)))
    shape = VLAConfig(config.chunk, config.max_delay, knows_lead=config.knows_lead, flow=config.flow)
    trainable = TrainableCompactVLA(vla := CompactVLA(encoder, shape).to(device.where))
    trainer = Trainer(
        trainable,
        BatchSampler(data, motion, config.max_delay, trainable.ticks),
        steps=config.steps,
        batch_size=config.batch_size,
        rate=config.learning_rate,
        seed=recipe.seed,
    )
    for _ in watched_steps(trainer, config.steps, "Pretraining", run.tensorboard):
        pass
    vla_bundle(vla).save(run.root)
    write_atomically(run.recipe, dump_recipe(recipe))
    return run.root


def pretraining_env(recipe: Recipe) -> "FrankaVecEnv":
    """The recipe's simulated Franka, many times over and in the pretraining world."""
    from robot_rl.sim.batched.physics import on_gpu
    from robot_rl.sim.franka import SimFranka
    from robot_rl.sim.franka.cell import PICK
    from robot_rl.sim.franka.vec_env import FrankaVecEnv

    config, task = recipe.pretrain, recipe.robot.options.get("task", PICK)
    if load_class(recipe.robot.name) is not SimFranka:
        raise InputError("pretraining needs the simulated Franka under [robot], or a class under [worlds]")
    count = min(config.episodes, config.worlds or (_GPU_WORLDS if on_gpu(config.backend) else _CPU_WORLDS))
    return FrankaVecEnv(count, config.backend, recipe.seed, task, ticks=recipe.actor.max_ticks)


def expert_episodes(recipe: Recipe, envs: "FrankaVecEnv") -> Demonstrations:
    from robot_rl.sim.franka.collect import collect

    motion, episodes = MotionModel(envs.spec, recipe.safety.workspace), recipe.pretrain.episodes
    with progress("Collecting", episodes) as show:
        return collect(envs, motion, episodes, recipe.seed, lambda done: show(done, ""))


def watched_steps(trainer: Trainer, steps: int, title: str, log_folder: Path) -> Iterator[int]:
    """Train up to `steps`, with a progress bar and curves. Yields after each step."""
    with progress(title, steps) as show, closing(SummaryWriter(log_folder)) as writer:
        while trainer.steps < steps:
            losses = trainer.step()
            show(trainer.steps, ", ".join(f"{name} {loss:.3f}" for name, loss in losses.items()))
            if trainer.steps % 20 == 0:
                for name, loss in losses.items():
                    writer.add_scalar(f"imitation/{name}", loss, trainer.steps)
            yield trainer.steps
