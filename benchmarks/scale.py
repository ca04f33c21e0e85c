"""One learner under a fleet, and on a large store. Both replay the practice of a finished `pick` run.

python -m benchmarks.scale fleet RUN --out DIR [--actors 32] [--seconds 60]
python -m benchmarks.scale store RUN --out DIR [--ticks 1000000]
"""

import argparse
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import count, cycle
from pathlib import Path

import numpy as np
import psutil
import torch
from msgspec.structs import replace

from robot_rl.actor.link import LearnerLink
from robot_rl.core.types import Outcome, Tick
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.learner import open_learner
from robot_rl.runtime.subprocesses import learner_process
from robot_rl.transport.config import LinkConfig
from robot_rl.transport.messages import PROTOCOL, Join, OutcomeReport

RATE_HZ = 30
type Episode = tuple[list[Tick], Outcome, np.ndarray]


def recorded(run: RunFolder) -> list[Episode]:
    with closing(EpisodeStore(run.store)) as store:
        keys = [(o, (o.actor, o.episode)) for o in store.outcomes() if not o.demonstration]
        return [(list(store.episode(*key)), outcome, store.embeddings(*key)) for outcome, key in keys]


def play(link: LearnerLink, name: str, episodes: list[Episode]) -> Iterator[None]:
    """A tick for each `next`. All actors share a thread, so none waits for its outcome's answer."""
    for number, (ticks, outcome, _) in enumerate(cycle(episodes)):
        for tick in ticks:
            link.send(replace(tick, actor=name, episode=number), {})
            link.catch_up()
            if tick.last:
                link._report(OutcomeReport(replace(outcome, actor=name, episode=number)))
            yield


def fleet(recipe: Recipe, run: RunFolder, actors: int, seconds: int) -> dict[str, float]:
    episodes, bundle = recorded(run), recipe.load_bundle()
    controller, config = load_controller(bundle, recipe.residual), LinkConfig(spool=str(run.root / "spool"))
    with learner_process(recipe, run.root) as address, ExitStack() as stack:
        links, players, waits = [], [], []
        for number in range(actors):
            join = Join(PROTOCOL, f"replay{number}", bundle.spec, controller.encoder_version, False)
            links.append(
                stack.enter_context(closing(LearnerLink(address, join, controller.policy, 600, config)))
            )
            players.append(play(links[-1], join.actor, episodes[number:] + episodes[:number]))
        began, updates = time.monotonic(), []
        for tick in range(RATE_HZ * seconds):
            time.sleep(max(0, began + tick / RATE_HZ - time.monotonic()))
            for player in players:
                next(player)
            waits.append(max(link.staleness for link in links))
            updates.append(links[0].health()[2])
        sent = time.monotonic()
        while any(link.catch_up() or link.health()[0] for link in links):
            time.sleep(0.01)
        drained = time.monotonic()
    with closing(EpisodeStore(run.store)) as store:
        stored = sum(length for (actor, _), length in store.lengths().items() if actor.startswith("replay"))
    return {
        "sent": actors * RATE_HZ * seconds,
        "stored": stored,
        "seconds_to_send": round(sent - began, 1),
        "seconds_to_drain": round(drained - sent, 1),
        "median_wait_seconds": round(np.median(waits), 2),
        "longest_wait_seconds": round(max(waits), 2),
        "updates": updates[-1] - min(filter(None, updates)),
    }


def grow(run: RunFolder, wanted: int) -> None:
    episodes = cycle(recorded(run))
    with closing(EpisodeStore(run.store)) as store:
        stored, numbers = sum(store.lengths().values()), count(store.next_episode("copy"))
        store._db.execute("PRAGMA synchronous = OFF")
        while stored < wanted:
            (ticks, outcome, embeddings), key = next(episodes), {"actor": "copy", "episode": next(numbers)}
            store.add_tick(*(replace(tick, **key) for tick in ticks))
            store.add_outcome(replace(outcome, **key))
            store.set_embeddings(*key.values(), embeddings)
            stored += len(ticks)


def resume(recipe: Recipe, run: RunFolder) -> dict[str, float]:
    began = time.monotonic()
    with learner_process(recipe, run.root):
        seconds = time.monotonic() - began
        [child] = psutil.Process().children()
        status = Path(f"/proc/{child.pid}/status").read_text()
    with open_learner(recipe, run.root) as reception:
        times = []
        for _ in range(2000):
            began = time.perf_counter()
            reception.learner.updater.sample()
            times.append(time.perf_counter() - began)
        ticks = reception.learner.registry.ticks
    return {
        "ticks": ticks,
        "store_gb": round(run.store.stat().st_size / 1e9, 2),
        "resume_seconds": round(seconds, 1),
        "peak_mb": int(status.split("VmHWM:")[1].split()[0]) // 1000,
        "sample_ms": round(1000 * np.median(times), 3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=["fleet", "store"])
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    for flag, default in {"--actors": 32, "--seconds": 60, "--ticks": 10**6}.items():
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    torch.set_num_threads(1)
    copy = RunFolder(shutil.copytree(given.run, given.out.resolve()))
    if given.stage == "fleet":
        shared = load_recipe(copy.recipe, {"learner.reuse_features": True})
        print(json.dumps(fleet(shared, copy, given.actors, given.seconds)))
    else:
        for size in (100_000, given.ticks):
            grow(copy, size)
            print(json.dumps(resume(load_recipe(copy.recipe), copy)), flush=True)
