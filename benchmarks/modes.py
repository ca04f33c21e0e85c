"""Success and time to finish by inference mode and delay, in the pretraining world.

    python -m benchmarks.modes pick|conveyor --out DIR

Three heads are trained on the same episodes and keypoints: one with offsets for rollforward, one
without for sync and naive, and a flow head for rtc. Sync runs more of a chunk the longer it waits.
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.heads import train_heads
from robot_rl.jobs.eval import evaluate_on
from robot_rl.policies.compact_vla.model import VLAConfig
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.robot import open_runtime

DELAYS, CHUNK = (0, 1, 2, 4, 8), 16
HEADS = {
    "offsets": (VLAConfig(CHUNK, max(DELAYS), knows_lead=True), ("rollforward",)),
    "plain": (VLAConfig(CHUNK, 0), ("sync", "naive")),
    "flow": (VLAConfig(CHUNK, 0, flow=True), ("rtc",)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--episodes", type=int, default=100, help="in each cell")
    given = parser.parse_args()
    shapes = {given.out / name: shape for name, (shape, _) in HEADS.items()}
    train_heads(load_recipe(given.recipe, {"pretrain.episodes": 1000}), shapes, steps=6000)
    for name, (_, modes) in HEADS.items():
        common = {"bundle": given.out / name, "robot.options.world": "nominal", "actor.max_ticks": 60}
        with open_runtime(recipe := load_recipe(given.recipe, common)) as runtime:
            controller = load_controller(recipe.load_bundle(), recipe.residual)
            for mode, delay in ((mode, delay) for mode in modes for delay in DELAYS):
                horizon = max(4, 2 * delay) if mode == "sync" else 4
                cell = {"actor.inference": mode, "actor.delay": delay, "actor.horizon": horizon}
                here = replace(runtime, recipe=load_recipe(given.recipe, common | cell))
                result = evaluate_on(here, controller, given.episodes, f"{mode} at {delay}")
                print(json.dumps({"inference": mode, "delay": delay} | asdict(result)), flush=True)
