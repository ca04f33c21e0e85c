"""The actor's own work at 30 Hz with two cameras, beside a learner that is never idle.

    python -m benchmarks.actor_load RUN --out DIR [--minutes 10] [--share]

The robot and the operator play back RUN, one of `pick`, since rendering would take a core. A tick's work
is from its waking to its next sleep. The actor has one core, and the learner and the VLA have the other.
With `--share` the VLA runs on the actor's core, and a tick's time includes the VLA's turns on it.
`command_p99_ms` is the part of it until the robot has its command, which is what delays a reaction.
`cpu_p99_ms` is the processor time of the whole work, which other programs disturb less.
`cpu_ms_a_tick` is the mean for the whole actor, with the threads that compress, spool and send.
`stolen` is the share of the time for which a virtual machine's host kept the cores from it.
"""

import argparse
import json
import os
import time
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from msgspec.structs import replace

from robot_rl.core.protocols import Clock
from robot_rl.core.types import Array, Observation, TeleopInput
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import decode_frames
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.subprocesses import inference_process, learner_process
from robot_rl.sim.pick import Pick

SPEC = replace(Pick.controls.spec(), rate_hz=30.0)


class Playback:
    """A `Robot`."""

    spec = SPEC

    def __init__(self, clock: Clock, run: str) -> None:
        with closing(EpisodeStore(RunFolder(Path(run)).store)) as store:
            episodes = [
                (outcome, list(store.episode(outcome.actor, outcome.episode))) for outcome in store.outcomes()
            ]
        self._clock = clock
        self._episodes = cycle(
            [(o, [(t, decode_frames(SPEC, t.frames)) for t in ticks]) for o, ticks in episodes]
        )

    def reset(self, seed: int) -> None:
        self.outcome, ticks = next(self._episodes)
        self._ticks = iter(ticks)

    def observe(self) -> Observation:
        self.tick, images = next(self._ticks)
        return Observation(images, np.array(self.tick.state, "f"), self.tick.instruction, self._clock.now())

    def command(self, action: Array) -> None:
        pass

    def close(self) -> None:
        pass


class Echo:
    """A `Teleop` that does as the run's operator did."""

    def __init__(self, robot: Playback) -> None:
        self._robot = robot

    def begin(self, seed: int, demonstrate: bool) -> None:
        pass

    def poll(self, observation: Observation) -> TeleopInput:
        tick = self._robot.tick
        return TeleopInput(tick.human and np.array(tick.human, "f"), end_episode=tick.last)

    def verdict(self) -> bool:
        return bool(self._robot.outcome.verdict)

    def close(self) -> None:
        pass


def measure(run: Path, out: Path, minutes: float, share: bool = False) -> dict[str, float]:
    Bundle(SPEC, load_recipe("pick").load_bundle().parts).save(out / "start")
    settings = {"bundle": out / "start", "clock": "realtime", "actor.delay": 0, "practice.episodes": 10**6}
    settings |= {"robot.class": "benchmarks.actor_load:Playback", "robot.options.run": str(run)}
    settings |= {"teleop.class": "benchmarks.actor_load:Echo", "learner.updates_per_tick": 100}
    return timed_practice(load_recipe("pick", settings), out / "run", minutes, share)


def timed_practice(recipe: Recipe, run: Path, minutes: float, share: bool = False) -> dict[str, float]:
    cores, works, behind, memory = sorted(os.sched_getaffinity(0)), [], [0], []
    own, whole, commanded = [], [], []
    with ExitStack() as stack:
        os.sched_setaffinity(0, cores[1:2])
        learner = stack.enter_context(learner_process(recipe, run))
        os.sched_setaffinity(0, cores[:1] if share else cores[1:2])
        server = stack.enter_context(inference_process(recipe))
        os.sched_setaffinity(0, cores[:1])
        runtime = stack.enter_context(open_runtime(recipe, server))
        teleop = stack.enter_context(closing(recipe.teleop(runtime.robot)))
        observe, sleep, woke = runtime.robot.observe, runtime.clock.sleep_until, (0.0, 0.0)

        def observing() -> Observation:
            nonlocal woke
            woke = time.perf_counter(), time.thread_time()
            return observe()

        def commanding(action: Array) -> None:
            command(action)
            commanded.append(1000 * (time.perf_counter() - woke[0]))

        def sleeping(deadline: float) -> None:
            works.append(1000 * (time.perf_counter() - woke[0]))
            own.append(1000 * (time.thread_time() - woke[1]))
            whole.append(1000 * time.process_time())
            if health := runtime.console.status.learner:
                behind.append(health.unacknowledged)
            if len(works) % 30 == 1:
                memory.append(psutil.Process().memory_info().rss / 1e6)
            sleep(deadline)

        command, runtime.robot.command = runtime.robot.command, commanding
        runtime.robot.observe, runtime.clock.sleep_until = observing, sleeping
        psutil.cpu_times_percent()
        _, late = practise(
            runtime, teleop, learner, RunFolder(run).store, lambda _: len(works) > 60 * 30 * minutes
        )
        stolen = round(psutil.cpu_times_percent().steal / 100, 3)
    shares = {"median_ms": 50, "p99_ms": 99, "worst_ms": 100}
    return {
        **{"ticks": len(works), "late": late, "stolen": stolen},
        **{k: np.percentile(works, v).round(2) for k, v in shares.items()},
        "command_p99_ms": np.percentile(commanded, 99).round(2),
        "cpu_p99_ms": np.percentile(own, 99).round(2),
        "cpu_ms_a_tick": np.diff(whole).mean().round(2),
        "most_seconds_behind": round(max(behind) / runtime.view.spec.rate_hz, 2),
        **{f"mb_in_fifth_{i}": round(part.max()) for i, part in enumerate(np.array_split(memory, 5), 1)},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--share", action="store_true")
    given = parser.parse_args()
    print(json.dumps(measure(given.run.resolve(), given.out.resolve(), given.minutes, given.share)))
