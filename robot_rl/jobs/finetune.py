"""Fine-tuning a VLA for a delay, on a dataset or on a run's successes and corrections."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from msgspec.structs import replace

from robot_rl.core.errors import InputError, needs_lerobot
from robot_rl.core.lag import fit_lag
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.defaults import Defaults
from robot_rl.data.run import RunFolder
from robot_rl.jobs.pretrain_bc import watched_steps
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.compact_vla.training import TrainableCompactVLA
from robot_rl.policies.devices import Device, keep_freed_memory
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.encoders.language import vocabulary_of
from robot_rl.policies.imitation.batches import BatchSampler, Demonstrations
from robot_rl.policies.imitation.trainer import TrainablePolicy, Trainer
from robot_rl.policies.lerobot.checkpoint import KIND as LEROBOT
from robot_rl.policies.loading import load_compact
from robot_rl.policies.parts import KeypointConfig, cloning_pixels
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.bc_dataset import open_demonstrations
from robot_rl.runtime.defaults import derive
from robot_rl.runtime.runs import (
    require_absent,
    require_no_bundle,
    require_same_job,
    save_trained,
    sole_writer,
)

_log = logging.getLogger(__name__)
_SAVE_EVERY = 60.0
"""Seconds between checkpoints."""
_FREE = ("device", "micro_batch", "gradient_checkpointing", "bf16")
"""The keys that only fit a training into a machine, and so may change when it is resumed."""
_STEPS_A_TICK, _FEWEST_STEPS = 5, 500
"""A new compact VLA has learned all that a few demonstrations show long before the usual steps."""


@dataclass(frozen=True)
class Finetuned:
    """Where `finetune` saved the bundle, and how much data it learned from."""

    bundle: str
    trained_delay: int
    episodes: int
    ticks: int
    """Those that were imitated."""
    lag: dict[str, float]
    """By action, as fitted from the data."""
    broken: dict[str, str]


class _Progress(msgspec.Struct):
    steps: int
    job: dict[str, Any]


def finetune(recipe: Recipe, data: str | Path | Sequence[str | Path], out: str | Path) -> Finetuned:
    """Train the recipe's VLA on `data`, one source or several, or a new compact one if it names none.

    `out` becomes the bundle; an unfinished training there goes on.
    """
    sources = [str(source) for source in ([data] if isinstance(data, str | Path) else data)]
    if not sources:
        raise InputError("fine-tuning needs a run or a dataset")
    start = recipe.load_bundle() if recipe.bundle else Bundle(recorded_robot(recipe, sources), {})
    return finetune_on(recipe, start, sources, Path(out).expanduser())


def finetune_on(recipe: Recipe, start: Bundle, sources: Sequence[str], out: Path) -> Finetuned:
    """`start` has no parts if the VLA is to be a new one."""
    run = RunFolder(out.resolve())
    require_no_bundle(run.root)
    require_absent(run.store, run.bundle)
    pixels = cloning_pixels(start)
    with sole_writer(run), open_demonstrations(sources, start.spec, run.root, pixels) as (shown, broken):
        if not start.parts:
            enough = max(_FEWEST_STEPS, _STEPS_A_TICK * int(shown.taught.sum()))
            recipe = recipe.filled({"finetune.steps": min(enough, recipe.finetune.steps)})
        config = recipe.finetune
        spec = fit_lag(start.spec, shown.states, shown.executed, shown.episodes)
        torch.manual_seed(recipe.seed)
        keep_freed_memory()
        trainable = _trainable(Bundle(spec, start.parts), shown, recipe)
        motion = MotionModel(spec, recipe.safety.workspace)
        trainer = Trainer(
            trainable,
            BatchSampler(shown, motion, config.max_delay, trainable.ticks, trainable.history),
            steps=config.steps,
            batch_size=config.batch_size,
            rate=config.learning_rate or trainable.learning_rate,
            seed=recipe.seed,
        )
        job = _job(recipe, start, shown)
        _resume(trainer, run, job)
        saved = time.monotonic()
        for steps in watched_steps(trainer, config.steps, "Fine-tuning", run.tensorboard):
            if steps == 1 or time.monotonic() - saved > _SAVE_EVERY:
                part = Part("finetuning", {"steps": steps, "job": job}, trainer.checkpoint())
                Bundle(spec, {"trainer": part}).save(run.checkpoint)
                saved = time.monotonic()
        # The residual corrected the old VLA, and a new round trains its own reward.
        kept = {name: part for name, part in start.parts.items() if name == "encoder"}
        kept |= Defaults(
            derive(recipe, spec, True, (np.bincount(shown.episodes) - 1).tolist(), None).values
        ).parts()
        save_trained(run, Bundle(spec, kept), trainable.parts)
    lag = {channel.name: round(channel.lag, 3) for channel in spec.action}
    episodes, ticks = int(shown.episodes[-1]) + 1, int(shown.taught.sum())
    return Finetuned(str(run.root), config.max_delay, episodes, ticks, lag, broken)


def recorded_robot(recipe: Recipe, sources: Sequence[str]) -> RobotSpec:
    """A LeRobot dataset does not state it, so it is then the recipe's."""
    bundles = (RunFolder(Path(source).expanduser()).bundle for source in sources)
    saved = next(filter(Bundle.exists, bundles), None)
    return Bundle.load(saved).spec if saved else recipe.describe_robot()


def _trainable(bundle: Bundle, data: Demonstrations, recipe: Recipe) -> TrainablePolicy:
    config = recipe.finetune
    device = recipe.device if config.device == "auto" else config.device
    if bundle.parts and bundle.kind("vla") == LEROBOT:
        with needs_lerobot("this policy"):
            from robot_rl.policies.lerobot.training import TrainableLeRobot
        return TrainableLeRobot(bundle, data, replace(config, device=device))
    if bundle.parts:
        vla = load_compact(bundle)
        vla.config = replace(vla.config, trained_delay=config.max_delay)
    else:
        encoder = KeypointEncoder(bundle.spec, KeypointConfig(vocabulary_of(set(data.instructions))))
        new = recipe.pretrain
        shape = VLAConfig(new.chunk, config.max_delay, knows_lead=new.knows_lead, flow=new.flow)
        vla = CompactVLA(encoder, shape)
    keep = config.keep_keypoints and bool(bundle.parts)
    trainable = TrainableCompactVLA(vla, keep_keypoints=keep, noise=config.keypoint_noise)
    trainable.network.to(Device.named(device).where)
    return trainable


def _job(recipe: Recipe, start: Bundle, data: Demonstrations) -> dict[str, Any]:
    """What has to stay the same for a checkpoint to be taken up."""
    digest = hashlib.sha256(data.states.tobytes() + data.labels.tobytes() + data.taught.tobytes())
    return {
        "seed": recipe.seed,
        "finetune": msgspec.to_builtins(recipe.finetune),
        "starting policy": start.parts["vla"].version if start.parts else "none",
        "data": digest.hexdigest()[:12],
    }


def _resume(trainer: Trainer, run: RunFolder, job: dict[str, Any]) -> None:
    if not Bundle.exists(run.checkpoint):
        return
    part, progress = Bundle.load(run.checkpoint).part("trainer", "finetuning", _Progress)
    require_same_job(run, progress.job, job, _FREE)
    trainer.restore(part.weights, progress.steps)
    _log.info("resumed the weights, optimiser and schedule at step %d", progress.steps)
