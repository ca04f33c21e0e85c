"""Pretraining: the scripted expert's episodes in the randomised world, then imitation."""

from contextlib import closing
from pathlib import Path

import msgspec
import torch
from torch.utils.tensorboard import SummaryWriter

from robot_rl.console.terminal import progress
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.seeds import episode_seed
from robot_rl.data.bundle import Bundle
from robot_rl.data.files import write_atomically
from robot_rl.data.run import RunFolder
from robot_rl.policies.compact_vla import CompactVLA, VLAConfig
from robot_rl.policies.encoder import Encoder, EncoderConfig, vocabulary_of
from robot_rl.policies.imitation import imitate
from robot_rl.policies.loading import vla_bundle
from robot_rl.recipes.config import Recipe
from robot_rl.recipes.reading import dump_recipe
from robot_rl.recipes.runs import require_absent


def pretrain(recipe: Recipe, out: Path) -> Path:
    """Train a compact VLA from nothing. `out` becomes its bundle, and is returned."""
    # A robot's computer that never simulates should not pay for importing MuJoCo and Warp.
    from robot_rl.sim.collect import collect
    from robot_rl.sim.franka import SimFranka

    run, config = RunFolder(out.resolve()), recipe.pretrain
    if Bundle.exists(run.root):
        raise InputError(f"{out} already holds a bundle; choose another --out")
    require_absent(run.recipe)
    nominal = msgspec.structs.replace(recipe.robot, options=recipe.robot.options | {"world": "nominal"})
    robot = nominal(LockstepClock())
    if not isinstance(robot, SimFranka):
        raise InputError("pretraining needs the simulated Franka under [robot]")
    motion = MotionModel(robot.spec, recipe.safety.workspace)
    run.root.mkdir(parents=True, exist_ok=True)  # Fail now, not after the training.

    seeds = [episode_seed("pretraining", recipe.seed, number) for number in range(config.episodes)]
    with progress("Collecting", len(seeds)) as show:
        data = collect(robot, motion, seeds, recipe.actor.max_ticks, lambda done: show(done, ""))

    torch.manual_seed(recipe.seed)
    encoder = Encoder(robot.spec, EncoderConfig(vocabulary_of(robot.task.instructions)))
    vla = CompactVLA(encoder, VLAConfig(config.chunk, config.max_delay))
    with progress("Pretraining", config.steps) as show, closing(SummaryWriter(run.tensorboard)) as board:

        def on_step(step: int, losses: dict[str, float]) -> None:
            show(step, f"action loss {losses['action_loss']:.3f}")
            if step % 20 == 0:
                for name, loss in losses.items():
                    board.add_scalar(f"pretrain/{name}", loss, step)

        imitate(
            vla,
            data,
            motion,
            steps=config.steps,
            batch_size=config.batch_size,
            learning_rate=config.learning_rate,
            on_step=on_step,
        )
    vla_bundle(vla).save(run.root)
    write_atomically(run.recipe, dump_recipe(recipe))
    return run.root
