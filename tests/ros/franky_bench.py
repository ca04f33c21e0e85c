"""A simulated Franka that speaks libfranka's protocol, and trajectories for the drivers to follow on it."""

import math
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from robot_rl.hardware.franka.direct import DirectFranka, DirectJointFranka
from tests.ros.isolation import peer, require_isolation


class Simulator:
    """A `Clock` too: it runs slower than real time, by as much as the machine is loaded."""

    lockstep = False

    def __init__(self, folder):
        require_isolation()  # It binds to every interface.
        self._shared = np.memmap(folder / "shared", np.int64, "w+", shape=3)
        script = Path(__file__).with_name("franky_server.py")
        self._process = subprocess.Popen([peer(".venv-franky-sim") / "bin/python", script, folder / "shared"])
        self.sleep_until(0.01)
        self.run_free()

    def now(self):
        return self._shared[0] / 1000

    def sleep_until(self, deadline):
        self._shared[2] = math.ceil(1000 * deadline)
        while self.now() < deadline:
            assert self._process.poll() is None, "franky-sim has died"
            time.sleep(0.003)

    def reflex(self):
        self._shared[1] = 1

    def run_free(self):
        """Before a call that waits for the robot by itself."""
        self._shared[2] = 0

    def close(self):
        self._process.kill()
        self._process.wait()


def franka_on_simulator(folder, **more):
    options = {"rate_hz": 30, "speed": 0.01, "start": [0.35, 0.0, 0.42], "reset_speed": 0.2} | more
    return _on_simulator(DirectFranka, folder, options)


def joint_franka_on_simulator(folder, **options):
    return _on_simulator(DirectJointFranka, folder, options)


@contextmanager
def _on_simulator(driver, folder, options):
    with (
        closing(Simulator(folder)) as simulator,
        closing(driver(simulator, host="127.0.0.1", realtime_kernel=False, **options)) as robot,
    ):
        yield robot, simulator


def drive(robot, clock, moves, width):
    """The observation at the end of each tick."""
    seen, began = [], clock.now()
    for tick, move in enumerate(moves, 1):
        robot.command(np.array([*move, width], np.float32))
        clock.sleep_until(began + tick / robot.spec.rate_hz)
        seen.append(robot.observe())
    clock.run_free()
    return seen


def follow_loop(robot, clock, radius, seconds):
    """Round a tilted circle. Returns each tick's distance from where the trajectory says to be, in metres."""
    angles = np.linspace(0, 2 * np.pi, round(seconds * robot.spec.rate_hz) + 1)
    path = radius * np.stack([0.8 * np.sin(angles), 1 - np.cos(angles), 0.6 * np.sin(angles)], axis=1)
    origin = drive(robot, clock, np.zeros((10, 3)), 0.08)[-1].state[4:7]
    reached = [seen.state[:3] for seen in drive(robot, clock, np.diff(path, axis=0), 0.08)]
    return np.linalg.norm(reached - (origin + path[1:]), axis=1)


def follow_swing(robot, clock, radians, seconds):
    """Each joint goes out by so many `radians` and back. Returns the commands and each tick's last state."""
    phases = np.linspace(0, 2 * np.pi, round(seconds * robot.spec.rate_hz) + 1)[1:]
    origin = robot.observe().state[8:15]
    drive(robot, clock, [origin] * 5, 0.08)
    path = origin + radians * np.outer((1 - np.cos(phases)) / 2, [1, 1, -1, 1, -1, 1, 1])
    return path, np.array([seen.state for seen in drive(robot, clock, path, 0.08)])
