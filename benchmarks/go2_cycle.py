"""Adaptation through the driver and DDS, on a stand-in with a load, a weak knee and a slippery floor.

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.go2_cycle --out RUN'

A scripted operator presses the console's buttons and moves the remote's sticks. The first round is the whole
cycle. The second skips the computing and tries the shipped policy again, which the trial should refuse.
The stand-in's physics waits for each command, also between episodes, so a busy machine only slows this.
"""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Thread
from unittest.mock import patch

import msgspec
import numpy as np

from benchmarks.go2_driver import Ask, sticks
from benchmarks.go2_stand_in import stand_in
from robot_rl.console.state import Command, ConsoleState
from robot_rl.core.types import Array
from robot_rl.data.adaptation import read_adaptation
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.hardware.go2.robot import Go2
from robot_rl.jobs.adapt import adapt
from robot_rl.recipes.loader import load_recipe
from robot_rl.robots.go2 import MAX_COMMAND
from robot_rl.runtime.robot import open_runtime

CONDITIONS = {"payload": 6.0, "friction": 0.35, "strength": [1.0] * 11 + [0.5]}
_PATIENT = {"interface": "lo", "silence": 60.0, "timeout": 60.0}


class Stepped:
    """Takes the place of the robot's `command`: it also steps the stand-in, and moves the sticks."""

    def __init__(self, robot: Go2, ask: Ask) -> None:
        self._robot, self._ask, self._send = robot, ask, robot.command
        self._rng, self._ticks = np.random.default_rng(0), 0

    def __call__(self, action: Array) -> None:
        if self._ticks % 150 == 0:
            self._ask(paused=True, sticks=sticks(MAX_COMMAND * self._rng.uniform(-1, 1, 3)))
        self._ticks += 1
        self._send(action)
        _until(lambda: np.allclose(self._ask().target, action))
        status = self._ask(steps=4)
        _until(lambda: np.allclose(self._robot._link.report.sensed.position, status.joints, 0, 1e-6))


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError("the stand-in does not follow; it may have fallen")
        time.sleep(0.003)


def press_buttons(console: ConsoleState) -> None:
    """Every verdict is a success, so that only the readings decide."""
    while not console.stopped:
        if verb := {"waiting": "start", "verdict": "success"}.get(console.status.phase):
            console.submit(Command(verb))
        time.sleep(0.5)


def cycle(run: RunFolder, changes: dict[str, object]) -> None:
    recipe = load_recipe("go2", {"robot.options": _PATIENT, "safety.max_observation_age": 60.0} | changes)
    with stand_in() as ask, open_runtime(recipe) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        ask(**CONDITIONS)
        runtime.robot.command, start = Stepped(runtime.robot, ask), recipe.load_bundle()
        Thread(target=press_buttons, args=[runtime.console], daemon=True).start()
        adapt(runtime, teleop, run)
        adapted = Bundle.load(run.bundle).parts["vla"].version
        again = msgspec.structs.replace(recipe, adapt=msgspec.structs.replace(recipe.adapt, rounds=2))
        fit = read_adaptation(run).rounds[0].fit
        with patch.multiple("robot_rl.jobs.adapt", identify=lambda *_: fit, retrain=lambda *_: start):
            adapt(replace(runtime, recipe=again), teleop, run)
        for each in read_adaptation(run).rounds:
            print(json.dumps({"found": each.findings, "trial": each.trial.sentence}))
        kept = Bundle.load(run.bundle).parts["vla"].version == adapted != start.parts["vla"].version
        print(json.dumps({"holds_the_adapted_policy": kept, "bad_commands": ask().bad_commands}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], help="a recipe key, and its value as JSON")
    given = parser.parse_args()
    pairs = (each.split("=", 1) for each in given.set)
    cycle(RunFolder(given.out.resolve()), {key: json.loads(value) for key, value in pairs})
