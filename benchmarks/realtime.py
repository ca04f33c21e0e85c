"""Stalls, time to finish and reaction by the real clock: 30 Hz, 200 ms inference, chunks of 32 actions.

    python -m benchmarks.realtime train --out DIR      # the policies and the residual, in lockstep
    python -m benchmarks.realtime speed --out DIR      # these two on a quiet machine
    python -m benchmarks.realtime reaction --out DIR

A reaction is the time from a jump of the cubes to the first of three commands running that go their
way at half the expert's pace or more. The jump comes once on each tick of sync's cycle.
"""

import argparse
import json
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.heads import train_heads
from benchmarks.paced import PACE
from robot_rl.actor.episode import Episode
from robot_rl.core.seeds import episode_seed
from robot_rl.jobs.eval import evaluate
from robot_rl.policies.compact_vla.model import VLAConfig
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.subprocesses import learner_process

CHUNK, DELAY, QUANTISATION = 32, 7, 3
"""A chunk that takes 200 ms, and a moment to travel, is there on the seventh tick."""
NUDGED = {"robot.options.task": "benchmarks.paced:NudgedPick"}
SYNC = {"actor.inference": "sync", "actor.horizon": CHUNK}
REAL = {"clock": "realtime", "policy.class": "benchmarks.paced:SlowPolicy", "policy.options.seconds": 0.2}
PRACTICE = {
    "practice.demonstrations": 20,
    "practice.episodes": 20,
    "actor.exploration": 0.05,
    "learner.updates_per_tick": 3,
    "learner.gamma": 0.98,
    "learner.cloning": 20.0,
    "learner.input_noise": 0.02,
    "teleop.options": {"noise": 0.05, "reaction_ticks": 0, "patience_ticks": 2, "correction_ticks": 10},
}


def paced(*overrides: dict[str, Any]) -> Recipe:
    common = {
        "robot.options.task": "benchmarks.paced:PacedPick",
        "robot.options.world": "nominal",
        "actor.delay": DELAY,
        "actor.max_ticks": 180,
        "pretrain.episodes": 400,
    }
    return load_recipe("pick", {key: value for more in (common, *overrides) for key, value in more.items()})


def train(out: Path) -> None:
    heads = {out / "plain": VLAConfig(CHUNK, 0), out / "offsets": VLAConfig(CHUNK, QUANTISATION * DELAY)}
    train_heads(paced(), heads, steps=5000)
    recipe = paced({"bundle": out / "offsets"}, NUDGED, PRACTICE)
    with (
        open_runtime(recipe) as runtime,
        closing(recipe.teleop(runtime.robot)) as teleop,
        learner_process(recipe, out / "run") as learner,
    ):
        practise(runtime, teleop, learner)
    print(json.dumps(asdict(evaluate(paced({"bundle": out / "run/bundle"}, NUDGED), 30))))


def speed(out: Path) -> None:
    cells = {
        "sync": ({"bundle": out / "plain"} | SYNC, 100),
        "rollforward": ({"bundle": out / "offsets"}, 30),
        "quantised": ({"bundle": out / "offsets", "actor.quantisation": QUANTISATION}, 100),
    }
    for name, (overrides, episodes) in cells.items():
        print(json.dumps({"cell": name} | asdict(evaluate(paced(REAL, overrides), episodes))), flush=True)


def reaction(out: Path) -> None:
    cells = {
        "sync": {"bundle": out / "plain"} | SYNC,
        "rollforward": {"bundle": out / "offsets"},
        "with the residual": {"bundle": out / "run/bundle"},
    }
    for name, overrides in cells.items():
        seconds = reactions(paced(REAL, NUDGED, overrides))
        figures = {"median": np.median(seconds), "worst": max(seconds), "all": sorted(seconds)}
        print(
            json.dumps({"cell": name} | {k: np.round(v, 3).tolist() for k, v in figures.items()}), flush=True
        )


def reactions(recipe: Recipe) -> list[float]:
    """Infinite if the robot never turned."""
    with (
        open_runtime(recipe) as runtime,
        runtime.actor(load_controller(recipe.load_bundle(), recipe.residual)) as actor,
    ):
        task, send, seconds, following = runtime.robot.task, runtime.robot.command, [], []

        def command(action: np.ndarray) -> None:
            if task.nudged and len(following) < 3:
                following.append(time.monotonic() - task.nudged[0])
                if action[1] * task.nudged[1] < PACE / 2:
                    following.clear()
            send(action)

        runtime.robot.command = command
        for tick in range(DELAY, 2 * DELAY + CHUNK):
            task.ticks, following[:] = [tick], []
            actor.run(
                Episode(tick, episode_seed("evaluation", recipe.seed, tick), stop=lambda: len(following) == 3)
            )
            if task.nudged:
                seconds.append(following[0] if len(following) == 3 else np.inf)
    return seconds


if __name__ == "__main__":
    stages = {stage.__name__: stage for stage in (train, speed, reaction)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=stages)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    stages[given.stage](given.out.resolve())
