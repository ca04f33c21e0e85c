"""Pretraining by reinforcement in batched worlds. Under torchrun, PPO spreads over its processes."""

from contextlib import closing
from pathlib import Path

import torch
from torch.utils.tensorboard import SummaryWriter

from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.files import write_atomically
from robot_rl.data.run import RunFolder
from robot_rl.jobs.pretrain_off_policy import OffPolicy
from robot_rl.policies.devices import has_gpu
from robot_rl.recipes.loader import dump_recipe, load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.runtime.peers import peers
from robot_rl.runtime.runs import require_absent, require_no_bundle
from robot_rl.sim.batched.ppo import OnPolicy

_CPU_WORLDS, _GPU_WORLDS = 256, 4096
_CHECKPOINTS = 20
_SHOWN = 4
"""Figures beside the progress bar."""


def pretrain_in_worlds(recipe: Recipe, out: Path) -> Path:
    """`out` becomes the bundle. A training that was interrupted there goes on."""
    run, config = RunFolder(out.resolve()), recipe.pretrain
    require_no_bundle(run.root)
    if not (Bundle.exists(run.checkpoint) and load_recipe(run.recipe) == recipe):
        require_absent(run.recipe, run.checkpoint)
    on_policy = config.algorithm == "ppo"
    iterations = recipe.ppo.iterations if on_policy else config.steps
    on_gpu = config.backend in ("auto", "warp") and has_gpu()
    count = config.worlds or (_GPU_WORLDS if on_gpu and on_policy else _CPU_WORLDS)
    if not on_policy and torch.distributed.is_torchelastic_launched():
        raise InputError("off-policy pretraining runs in one process; start it without torchrun")
    with peers(on_gpu) as (rank, _):
        torch.manual_seed(seed := recipe.seed + 1_000_003 * rank)
        with closing(recipe.worlds(count, config.backend, seed)) as worlds:
            trainer = OnPolicy(worlds, recipe.ppo) if on_policy else OffPolicy(worlds, recipe)
            done = 0
            if Bundle.exists(run.checkpoint):
                part, counters = Bundle.load(run.checkpoint).part("trainer", config.algorithm, dict[str, int])
                trainer.restore(part.weights)
                done = counters["iterations"]
            if rank:
                for iteration in range(done, iterations):
                    trainer.iterate(iteration / iterations)
                return run.root
            with (
                progress("Pretraining", iterations) as show,
                closing(SummaryWriter(run.tensorboard)) as writer,
            ):
                while done < iterations:
                    metrics, done = trainer.iterate(done / iterations), done + 1
                    show(done, ", ".join(f"{name} {metrics[name]:.3f}" for name in list(metrics)[:_SHOWN]))
                    for name, value in metrics.items():
                        writer.add_scalar(f"pretrain/{name}", value, done)
                    if done % max(1, iterations // _CHECKPOINTS) == 0:
                        part = Part(config.algorithm, {"iterations": done}, trainer.checkpoint())
                        write_atomically(run.recipe, dump_recipe(recipe))
                        Bundle(worlds.spec, {"trainer": part}).save(run.checkpoint)
            trainer.bundle().save(run.root)
    return run.root
