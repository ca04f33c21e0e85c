"""Robots for a device to drive, and a way to wait for its thread."""

import time
from types import SimpleNamespace

import numpy as np

from robot_rl.core.spec import ActionChannel, RobotSpec, StateChannel
from robot_rl.core.types import Observation


def robot(*channels):
    """Each channel is a name, a mode and a range."""
    state = tuple(StateChannel(f"at_{name}", "u", -9, 9) for name, *_ in channels)
    action = tuple(ActionChannel(name, "u", *limits, mode, f"at_{name}") for name, mode, limits in channels)
    return SimpleNamespace(spec=RobotSpec("bench", 10, "base", state, action, ()))


def cartesian(names=("dx", "dy", "dz")):
    return robot(*((name, "delta", (-1, 1)) for name in names), ("gripper", "absolute", (0, 2)))


def at(*state):
    return Observation({}, np.array(state, np.float32), "go", 0.0)


def eventually(condition):
    """The limit only keeps a failing test from hanging."""
    for _ in range(5000):
        if result := condition():
            return result
        time.sleep(0.002)
    raise AssertionError("the device's thread never got there")


def poll_until(teleop, observation, wanted):
    return eventually(lambda: wanted(given := teleop.poll(observation)) and given)
