"""The Go2 driver against the stand-in, in real time, through DDS and the real actor.

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.go2_driver walk'
    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.go2_driver kill'

`walk` holds each command for an episode of 5 s, by the remote's sticks, and ends it at speed. Its errors are
of the true velocity, averaged over each 0.2 s from the second second on. `kill` times from the signal to the
first damping command that the stand-in reads: SIGKILL for a dead actor, SIGSTOP for a frozen one.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.go2_stand_in import Status, stand_in
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.recipes.loader import load_recipe
from robot_rl.robots.go2 import MAX_COMMAND, STIFFNESS
from robot_rl.runtime.robot import RobotRuntime, open_runtime

COMMANDS = (0, 0, 0), (0.5, 0, 0), (1, 0, 0), (-0.5, 0, 0), (0, 0.4, 0), (0, 0, 0.8), (0.6, -0.2, -0.5)
type Ask = Callable[..., Status]


@contextmanager
def driving(ticks: int) -> Iterator[tuple[RobotRuntime, Actor]]:
    recipe = load_recipe("go2", {"robot.options.interface": "lo", "actor.max_ticks": ticks})
    with (
        open_runtime(recipe) as runtime,
        runtime.actor(load_controller(recipe.load_bundle(), recipe.residual)) as actor,
    ):
        yield runtime, actor


def sticks(command: tuple[float, float, float]) -> list[float]:
    forward, left, turn = (command / MAX_COMMAND).tolist()
    return [-left, -turn, 0, forward]


def walk(_: int) -> None:
    with stand_in() as ask, driving(250) as (runtime, actor):
        for command in COMMANDS:
            figures = episode(ask, runtime, actor, command)
            print(json.dumps(figures), flush=True)
            if figures["ended"]:
                sys.exit(1)
        status = ask()
        print(json.dumps({"late_ticks": actor.late_ticks, "bad_commands": status.bad_commands}))


def episode(ask: Ask, runtime: RobotRuntime, actor: Actor, command: tuple[float, float, float]) -> dict:
    ask(sticks=sticks(command))
    looks, ticks = [], iter(range(10**6))

    def look() -> bool:
        if (tick := next(ticks)) >= 50 and tick % 10 == 0:
            looks.append((time.monotonic(), ask()))
        return False

    actor.run(Episode(0, 0, stop=look))
    tilts = [time.sleep(0.05) or ask().tilt for _ in range(30)]
    if ended := runtime.robot.observe().ended:
        return {"command": command, "ended": ended}
    (began, first), (end, last) = looks[0], looks[-1]
    seconds = np.diff([status.seconds for _, status in looks])
    velocity = np.diff([status.travel for _, status in looks], axis=0) / seconds[:, None]
    error = velocity - command
    figures = {
        "velocity": velocity.mean(0),
        "error": np.hypot(*error.T[:2]).mean(),
        "turn_error": abs(error[:, 2]).mean(),
        "tilt_when_stopping": max(tilts),
        "low_cmd_hz": (last.commands - first.commands) / (end - began),
        "share_of_real_time": seconds.sum() / (end - began),
    }
    return {"command": command, "ended": ""} | {k: np.round(v, 3).tolist() for k, v in figures.items()}


def kill(trials: int) -> None:
    with stand_in() as ask:
        for number in (signal.SIGKILL, signal.SIGSTOP):
            times = [round(1000 * time_to_damping(ask, number), 1) for _ in range(trials)]
            print(
                json.dumps({"signal": number.name, "median_ms": np.median(times), "all": times}), flush=True
            )


def time_to_damping(ask: Ask, number: int) -> float:
    ask(reboot=True)
    ask(sticks=sticks((0.5, 0, 0)))
    command = [sys.executable, "-m", "benchmarks.go2_driver", "victim"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1]) as actor:
        try:
            while ask().stiffness != STIFFNESS:
                if actor.poll() is not None:
                    raise RuntimeError("the actor did not start")
                time.sleep(0.05)
            time.sleep(1)
            if ask().damped_at:
                raise RuntimeError("it was damped before the signal; the machine is too busy")
            sent = time.monotonic()
            actor.send_signal(number)
            time.sleep(1)
            damped_at = ask().damped_at or np.inf
        finally:
            actor.kill()
    time.sleep(0.5)  # Its commander leaves.
    return damped_at - sent


def victim(_: int) -> None:
    with driving(3000) as (_, actor):
        actor.run(Episode(0, 0))


if __name__ == "__main__":
    stages = {stage.__name__: stage for stage in (walk, kill, victim)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=stages)
    parser.add_argument("--trials", type=int, default=5)
    given = parser.parse_args()
    stages[given.stage](given.trials)
    print(json.dumps({"load": round(os.getloadavg()[0], 1)}))
