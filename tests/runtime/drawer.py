"""A slider that pulls a drawer which stays where it was left, and whole runs on it with a real learner."""

import json
import sys
from contextlib import closing
from dataclasses import replace
from queue import Queue
from threading import Event, Thread

import numpy as np

from robot_rl.actor.cropping import CroppedRobot
from robot_rl.console.state import ConsoleState
from robot_rl.core.types import TeleopInput, Timing
from robot_rl.data.store import EpisodeStore
from robot_rl.runtime.learner import serve_learner
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import RobotRuntime
from tests.fakes import SPEC, Slider, floats
from tests.learner.fakes import Brightness


class Drawer(Slider):
    """It is open beyond x = 1. Its own reset only clears a fault, and the picture's top half shows x."""

    def __init__(self, clock):
        self.jammed = self.covered = self.flaring = self.colliding = self.slow = False
        self.resets, self.ended = 0, ""
        super().reset(0)
        self.clock, self.stale, self.blind = clock, (), ()

    def reset(self, seed):
        self.resets, self.ended = self.resets + 1, ""

    def lay_out(self):
        self.x = self.setpoint = 0.0

    def observe(self):
        picture = np.zeros((16, 16, 3), np.uint8)
        if not self.covered:
            picture[:8], picture[12:] = 255 if self.flaring else np.clip(100 * self.x + 50, 0, 255), 200
        return replace(super().observe(), images={"eye": picture}, ended=self.ended, busy="slow" * self.slow)

    def command(self, action):
        if self.colliding and action[0] > 0:
            self.ended = "reflex"
        super().command(action * floats(not (self.jammed or self.ended), 1))


class Pulling:
    """A policy that opens the drawer at "go", and shuts it at "stop"."""

    spec, version, timing = SPEC, "fake", Timing(horizon=1)

    def predict(self, queries):
        return np.array([[pull(query.observation)] for query in queries])


def pull(observation):
    goal = 1.6 if observation.instruction == "go" else 0.0
    return floats(np.clip(goal - observation.state[1], -0.2, 0.2), 0.5)


class Openness(Brightness):
    def fit(self, episodes):
        pass

    def watch(self, first, instruction):
        top = lambda images: images["eye"][0, 0, 0]  # noqa: E731
        return lambda images: np.array(
            [float(top(images) > 150 if instruction == "go" else top(images) < 70)]
        )


class Script:
    """An operator who lays the scene out for the task, and who notes each call to it."""

    def __init__(self, robot, calls=0):
        self.robot, self.calls, self.looks = robot, calls, 0

    def begin(self, seed, demonstrate):
        self.demonstrate, self.ticks = demonstrate, 0

    def poll(self, observation):
        self.instruction, self.ticks, self.looks = observation.instruction, self.ticks + 1, self.looks + 1
        if self.ticks == 1 and self.instruction == "go":
            self.robot.lay_out()
        return TeleopInput(pull(observation), self.ticks > 11) if self.demonstrate else TeleopInput()

    def verdict(self):
        opened = self.robot.x > 1
        self.robot.lay_out() if self.tidy else None
        return bool(opened == (self.instruction == "go"))

    tidy = True

    def answers_call(self):
        self.calls -= 1
        self.robot.lay_out()
        self.robot.jammed = False
        return self.calls >= 0


def writing_to(path):
    """An `unattended.command` that adds its message to a file."""
    return [
        sys.executable,
        "-SIc",
        f"import sys; print(sys.argv[1], file=open({json.dumps(str(path))}, 'a'))",
    ]


def runtime_of(recipe, clock):
    robot = Drawer(clock)
    return RobotRuntime(
        recipe, robot, CroppedRobot(robot, {}), clock, ConsoleState(10, ["dx"], "robot"), Pulling()
    )


def run(runtime, teleop, folder, between=lambda count: None):
    """Returns the stored outcomes. `between` is called after each practice episode, with their count."""
    address, stop = Queue(), Event()
    learner = Thread(
        target=serve_learner, args=(runtime.recipe, folder, "tcp://127.0.0.1:0", address.put, stop)
    )
    learner.start()
    try:
        store = folder / "episodes.sqlite"
        practise(runtime, teleop, address.get(timeout=120), store, lambda count: bool(between(count)), False)
    finally:
        stop.set()
        learner.join()
    with closing(EpisodeStore(store)) as stored:
        return stored.outcomes()
