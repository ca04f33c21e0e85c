"""RL of the VLA's own weights on `pick-few`, beside its controls, scored in the pretraining world.

    python -m benchmarks.posttraining cloned ppo self-cloning --out DIR [--seed N] [--flow]

`cloned` is what `pretrain` gives, and `ppo` what `posttrain` makes of it. `self-cloning` imitates its own
successes instead, from as many episodes as `ppo` had. `hints-only` and `ppo-only` each leave out one of the
two losses. `speed` times one process on one core, and two on two.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from robot_rl.api import evaluate, load_recipe, posttrain, pretrain
from robot_rl.data.bundle import Bundle
from robot_rl.policies.compact_vla.model import CompactVLA
from robot_rl.policies.loading import vla_bundle
from robot_rl.recipes.schema import Recipe
from robot_rl.rl.ppo import Rollout
from robot_rl.rl.shared_steps import batches, step
from robot_rl.runtime.posttraining import open_posttraining

CHANGES = {"ppo": {}, "hints-only": {"posttrain.warm_up": 10**9}, "ppo-only": {"posttrain.hints": False}}


class SelfCloning:
    """In PPO's place: pretraining's two losses on the whole VLA, with the actions of its own successes.

    It explores as PPO does, and the hint loss sees the same frames, with the same steps and rates.
    """

    def __init__(self, vla: CompactVLA) -> None:
        self._vla, self._running, self.iterations, self.progress = vla, defaultdict(list), 0, 0.0
        self._optimiser = torch.optim.Adam([*vla.encoder.parameters(), *vla.head.parameters()], fused=True)

    def update(self, rollout: Rollout, generator: torch.Generator) -> dict[str, float]:
        rows = []
        for row, world in enumerate(rollout.worlds.tolist()):
            sample = {key: values[row] for key, values in rollout.samples.items()}
            self._running[world].append(sample | {"reward": rollout.rewards[row]})
            if not rollout.continues[row]:
                episode = self._running.pop(world)
                rows += [each | {"won": any(other["reward"] for other in episode)} for each in episode]
        vla, data = self._vla, {key: np.array([each[key] for each in rows]) for key in rows[0]}
        self._optimiser.param_groups[0]["lr"] = 1e-3 * min(1.0, 0.03 + 1.5 * max(0, 1 - self.progress))
        for chosen in batches(len(rows), 32, generator):
            batch = {key: torch.from_numpy(values[chosen]) for key, values in data.items()}
            features = vla.encoder(batch["frames"], batch["bags"])
            inputs = vla.head_input(features, *(data[key][chosen] for key in ("state", "future", "lead")))
            errors = vla.head.errors(inputs, batch["chunk"]).mean(1)
            hints = (features[:, : batch["truth"].shape[1]] - batch["truth"]).abs().mean()
            (hints + (errors * batch["won"]).sum() / batch["won"].sum().clamp(min=1)).backward()
            step(self._optimiser)
        self.iterations += 1
        return {}


def clone_successes(recipe: Recipe, episodes: int, out: Path) -> int:
    with open_posttraining(recipe) as training:
        vla, sample, done = training.policy.vla, training.acting.sample, 0

        def keeping_chunks(*inputs: object) -> tuple:
            chunks, samples = sample(*inputs)
            return chunks, samples | {"chunk": vla.normaliser.action(chunks)}

        training.acting.sample, cloning = keeping_chunks, SelfCloning(vla)
        for _, ended in replace(training, ppo=cloning).iterate(10**9):
            done += len(ended)
            cloning.progress = done / episodes
            if done >= episodes:
                break
    vla_bundle(vla).save(out)
    return done


def speed(start: Path) -> dict[str, object]:
    """It wants a quiet machine."""
    figures, cores = {}, sorted(os.sched_getaffinity(0))
    for name, processes, count in (
        ("one core", 1, 1),
        ("one process, two cores", 1, 2),
        ("two processes", 2, 2),
    ):
        command = ["taskset", "-c", ",".join(map(str, cores[:count])), sys.executable]
        command += ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", "--local-addr=127.0.0.1"]
        command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", "robot_rl", "posttrain"]
        command += ["pick-few", f"--bundle={start}", "--posttrain.iterations=6", "--posttrain.warm_up=0"]
        with TemporaryDirectory() as out:
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            result = json.loads(
                subprocess.check_output([*command, f"--out={out}", "--json"], env=environment)
            )
        total = sum(result["seconds"].values())
        shares = {stage: round(spent / total, 2) for stage, spent in result["seconds"].items()}
        figures[name] = {"ticks_per_second": result["ticks_per_second"], **shares}
    return figures


def main(given: argparse.Namespace, name: str) -> dict[str, object]:
    keys = {key: json.loads(value) for key, value in (each.split("=", 1) for each in given.set)}
    keys |= {"seed": given.seed, "pretrain.flow": given.flow}
    folder = given.out.resolve() / f"{'flow' if given.flow else 'regression'}-seed-{given.seed}"
    start, out, figures = folder / "cloned", folder / name, {}
    began = time.process_time()
    if not Bundle.exists(start):
        pretrain(load_recipe("pick-few", keys), start)
    if name == "speed":
        return speed(start)
    recipe = load_recipe("pick-few", keys | {"bundle": start} | CHANGES.get(name, {}))
    if name in CHANGES:
        figures = asdict(posttrain(recipe, out))
        (folder / f"{name}.json").write_text(json.dumps(figures))
    elif name == "self-cloning":
        episodes = json.loads((folder / "ppo.json").read_text())["episodes"]
        figures = {"episodes": clone_successes(recipe, episodes, out)}
    figures["cpu_minutes"] = round((time.process_time() - began) / 60, 1)
    score = evaluate(load_recipe("pick-few", keys | {"bundle": out, "robot.options.world": "nominal"}), 100)
    return {"name": name, "seed": given.seed, "flow": given.flow, "success": score.success} | figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=["cloned", *CHANGES, "self-cloning", "speed"])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--flow", action="store_true")
    parser.add_argument("--set", action="append", default=[], help="a recipe key, and its value as JSON")
    torch.set_num_threads(1)
    arguments = parser.parse_args()
    for each in arguments.names:
        print(json.dumps(main(arguments, each)), flush=True)
