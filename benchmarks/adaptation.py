"""Adaptation on twins of the Go2, through the real actor, scored by the simulator's truth.

    python -m benchmarks.adaptation twin drawn-1 unfitted nominal --out RUNS [--seed N] [--set KEY=VALUE]

`twin` and `nominal` are the recipe's worlds, `drawn-N` is a twin drawn from seed N outside the pretraining
range, and `unfitted` is `twin` on a slope of 5° with friction in its joints. `--set adapt.rounds=0` runs
residual RL in place of adaptation, and `--bundle B` only scores a bundle. The control that is pretrained on
all of them comes from `robot-rl pretrain go2-walk --worlds.class benchmarks.adaptation:WideWalk --out B`.
"""

import argparse
import json
import os
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import torch

from benchmarks.walking import score
from robot_rl.data.adaptation import read_adaptation
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.adapt import adapt
from robot_rl.policies.loading import load_whole
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe, find_bundle
from robot_rl.robots.go2 import JOINTS, RATE_HZ
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.subprocesses import learner_process
from robot_rl.sim.go2.conditions import TWIN
from robot_rl.sim.go2.randomisation import draw
from robot_rl.sim.go2.walk import Walk

SHIPPED, NOMINAL_ERROR = "shipped:go2-walk", 0.077
"""The loss is counted from that bundle's error in the pretraining range, as `benchmarks.walking` gives it."""


class WideWalk(Walk):
    """A range that holds the pretraining range and every twin here. Each world has one weakened motor."""

    def __init__(self, count: int, backend: str, seed: int) -> None:
        super().__init__(count, backend, seed)
        low = {"payload": -1, "balance": [-0.04] * 3, "friction": 0.3, "delay": 0}
        high = {"payload": 7, "balance": [0.04] * 3, "friction": 1.25, "delay": 1}
        low |= {"strength": [0.9] * 12, "damping": [0.7] * 12}
        high |= {"strength": [1.1] * 12, "damping": [1.4] * 12}
        drawn = draw((low, high), count, self.robots.rng)
        weak = self.robots.uniform(12).argmax(1)
        drawn.strength[torch.arange(count), weak] = 0.725 + 0.275 * self.robots.uniform()
        self.robots.enter(drawn)


def world_of(name: str) -> dict[str, object]:
    """As options of the robot."""
    if name == "unfitted":
        return {"conditions": msgspec.to_builtins(TWIN) | {"slope": 0.087, "joint_friction": 0.5}}
    if not name.startswith("drawn-"):
        return {"world": name}
    rng = np.random.default_rng(int(name.removeprefix("drawn-")))
    ranges = {"payload": (3, 7), "friction": (0.3, 0.5), "damping": (0.7, 1.4), "delay": (0, 1)}
    drawn: dict[str, object] = {key: round(rng.uniform(*ends), 2) for key, ends in ranges.items()}
    drawn["balance"] = rng.uniform(-0.04, 0.04, 3).round(3).tolist()
    return {"conditions": drawn | {"strength": {str(rng.choice(JOINTS)): round(rng.uniform(0.45, 0.7), 2)}}}


def run_on_twin(recipe: Recipe, run: RunFolder) -> dict[str, object]:
    began = sum(os.times()[:4])
    with open_runtime(recipe) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        if recipe.adapt.rounds:
            adapt(runtime, teleop, run)
        else:
            with learner_process(recipe, run.root) as learner:
                practise(runtime, teleop, learner, run.store)
    with closing(EpisodeStore(run.store)) as store:
        ticks = sum(outcome.ticks for outcome in store.outcomes())
    return {
        "robot_minutes": round(ticks / RATE_HZ / 60, 2),
        "cpu_minutes": round((sum(os.times()[:4]) - began) / 60, 1),
        "said": read_adaptation(run).sentences(),
    }


def main(given: argparse.Namespace, name: str) -> dict[str, object]:
    world, bundle, figures = world_of(name), given.bundle, {}
    if not bundle:
        changes = {key: json.loads(value) for key, value in (each.split("=", 1) for each in given.set)}
        recipe = load_recipe("go2-walk", {"seed": given.seed, "robot.options": world} | changes)
        run = RunFolder(given.out.resolve() / f"{name}-seed-{given.seed}")
        figures, bundle = run_on_twin(recipe, run), str(run.bundle)
    before, after = (score(load_whole(find_bundle(b)), given.episodes, **world) for b in (SHIPPED, bundle))
    if name != "nominal":
        figures["won_back"] = round((before["error"] - after["error"]) / (before["error"] - NOMINAL_ERROR), 3)
    return {"name": name, "seed": given.seed, **world, **figures, "before": before, "after": after}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("twins", nargs="+")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--out", type=Path)
    what.add_argument("--bundle")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=200, help="that each score is taken over")
    parser.add_argument("--set", action="append", default=[], help="a recipe key, and its value as JSON")
    torch.set_num_threads(1)
    arguments = parser.parse_args()
    for twin in arguments.twins:
        print(json.dumps(main(arguments, twin)), flush=True)
