"""RL of a policy's own weights, by PPO in parallel worlds. Under torchrun it spreads over the processes."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from torch.utils.tensorboard import SummaryWriter

from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.defaults import Defaults
from robot_rl.data.run import RunFolder
from robot_rl.policies.devices import Device
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.terminal import progress
from robot_rl.runtime.peers import peers, summed
from robot_rl.runtime.posttraining import Posttraining, open_posttraining
from robot_rl.runtime.runs import (
    require_absent,
    require_no_bundle,
    require_same_job,
    save_trained,
    sole_writer,
)

_log = logging.getLogger(__name__)
_SAVE_EVERY = 30.0
"""Seconds between checkpoints."""
_FREE = ("iterations", "worlds", "reward_model")
"""The keys that may change when a training is resumed."""
_ENOUGH = 100
"""Episodes for the figures of a training's start and end."""


@dataclass(frozen=True)
class Posttrained:
    """Where `posttrain` saved the bundle, and how the episodes of all its processes went."""

    bundle: str
    episodes: int
    ticks: int
    first: dict[str, float]
    last: dict[str, float]
    """The mean `return` and, if the worlds judge it, `success` of the first and the last episodes."""
    ticks_per_second: float
    seconds: dict[str, float]
    """Of the first process's processor time, by stage. These two count from the last resumption."""


class _Progress(msgspec.Struct):
    job: dict[str, Any] = {}
    iterations: int = 0
    ticks: int = 0


def posttrain(recipe: Recipe, out: str | Path) -> Posttrained | None:
    """`out` becomes the bundle; an unfinished training there goes on. Only rank 0 gets a result."""
    run = RunFolder(Path(out).expanduser().resolve())
    require_no_bundle(run.root)
    require_absent(run.store, run.bundle, run.recipe)
    with (
        peers(Device.named(recipe.device).where.type == "cuda") as (rank, processes),
        nullcontext() if rank else sole_writer(run),
    ):
        saved, past = None, _Progress()
        if Bundle.exists(run.checkpoint):
            saved, past = Bundle.load(run.checkpoint).part("trainer", "posttraining", _Progress)
        with open_posttraining(recipe, rank, processes, past.iterations) as training:
            job = _job(recipe, training.start)
            if saved:
                require_same_job(run, past.job, job, _FREE)
                training.ppo.restore(saved.weights, past.iterations)
                _log.info("resumed the weights, critic and optimisers after iteration %d", past.iterations)
            elif "residual" in training.start.parts:
                _log.warning("the bundle's residual is left out: posttrain trains its base policy alone")
            if rank:
                for _ in _tallied(training, recipe.posttrain.iterations):
                    pass
                return None
            tallies = saved.weights["tallies"].tolist() if saved else []
            return _lead(training, recipe.posttrain.iterations, run, replace(past, job=job), tallies)


def _lead(
    training: Posttraining, iterations: int, run: RunFolder, past: _Progress, tallies: list[list[float]]
) -> Posttrained:
    """Train as rank 0, which also shows the progress and writes the files."""
    ppo, ticks = training.ppo, 0
    began = checkpointed = time.monotonic()
    with progress("Post-training", iterations) as show, closing(SummaryWriter(run.tensorboard)) as writer:
        for metrics, tally, ticks in _tallied(training, iterations):
            tallies.append(tally)
            recent = _means(tallies[::-1])
            show(ppo.iterations, ", ".join(f"{name} {value:.3g}" for name, value in recent.items()))
            for name, value in (recent | metrics).items():
                writer.add_scalar(f"posttrain/{name}", value, ppo.iterations)
            if ppo.iterations == 1 or time.monotonic() - checkpointed > _SAVE_EVERY:
                now = msgspec.to_builtins(_Progress(past.job, ppo.iterations, past.ticks + ticks))
                part = Part("posttraining", now, ppo.checkpoint() | {"tallies": np.array(tallies)})
                Bundle(training.start.spec, {"trainer": part}).save(run.checkpoint)
                checkpointed = time.monotonic()
    rate = round(ticks / (time.monotonic() - began), 1)
    _save(training, run)
    episodes, first, last = int(sum(each[0] for each in tallies)), _means(tallies), _means(tallies[::-1])
    seconds = {stage: round(spent, 2) for stage, spent in training.rollouts.seconds.items()}
    return Posttrained(str(run.root), episodes, past.ticks + ticks, first, last, rate, seconds)


def _tallied(training: Posttraining, iterations: int) -> Iterator[tuple[dict[str, float], list[float], int]]:
    """Adds each iteration's episodes, return, verdicts and successes, and the ticks so far, of all ranks."""
    for metrics, ended in training.iterate(iterations):
        verdicts = [each.success for each in ended if each.success is not None]
        own = len(ended), sum(each.reward for each in ended), len(verdicts), sum(verdicts)
        *tally, ticks = summed([*own, training.rollouts.ticks])
        yield metrics, tally, int(ticks)


def _means(tallies: Sequence[Sequence[float]]) -> dict[str, float]:
    """Over as many of the first `tallies` as hold enough episodes."""
    totals = np.cumsum(tallies, axis=0)
    episodes, reward, judged, successes = totals[
        min((totals[:, 0] < _ENOUGH).sum(), len(totals) - 1)
    ].tolist()
    return ({"success": successes / judged} if judged else {}) | (
        {"return": reward / episodes} if episodes else {}
    )


def _job(recipe: Recipe, start: Bundle) -> dict[str, Any]:
    """What has to stay the same for a checkpoint to be taken up."""
    keys = {name: getattr(recipe, name) for name in ("seed", "robot", "actor", "safety", "posttrain")}
    keys |= {"[worlds]": recipe.worlds, "finetune.lora": recipe.finetune.lora}
    return msgspec.json.decode(msgspec.json.encode(keys | {"starting policy": start.parts["vla"].version}))


def _save(training: Posttraining, run: RunFolder) -> None:
    """A residual corrected the old weights, and its encoder, critics and reward model go with it."""
    start = training.start
    kept = {"encoder": start.parts["encoder"]} | Defaults(Defaults.of(start).values).parts()
    save_trained(run, Bundle(start.spec, kept), training.policy.parts)
