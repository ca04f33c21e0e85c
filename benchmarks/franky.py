"""How closely the franky drivers follow trajectories on franky-sim, and how long the hand takes.

    make peers && python -m benchmarks.franky [cartesian] [joints]

The tool goes round a circle at 30 Hz. The joints swing out and back at 15 Hz, under the default gains and
under stiff ones. An error is from a tick's command to where the arm is when that tick ends.
It moves into a loopback-only network namespace. Times are the simulator's, which runs slower than real time.
"""

import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from robot_rl.core.motion import MotionModel
from robot_rl.hardware.franka.config import JointConfig
from robot_rl.robots.franka_joints import TOOL, frames
from tests.ros.franky_bench import (
    drive,
    follow_loop,
    follow_swing,
    franka_on_simulator,
    joint_franka_on_simulator,
)
from tests.ros.isolation import ISOLATED

STIFF = {
    "joint_stiffness": [600, 600, 600, 600, 250, 150, 50],
    "joint_damping": [30, 30, 30, 30, 10, 10, 5],
    "max_step": 0.05,
}


def show(**figures):
    print(json.dumps(figures), flush=True)


def summary(unit, errors):
    """Of errors in metres or radians."""
    mean, most = 1000 * float(errors.mean()), 1000 * float(errors.max())
    return {f"mean_{unit}": round(mean, 1), f"max_{unit}": round(most, 1)}


def cartesian():
    with TemporaryDirectory() as folder, franka_on_simulator(Path(folder)) as (robot, simulator):
        robot.reset(0)
        began = time.monotonic(), simulator.now()
        for radius, seconds in ((0.05, 6), (0.05, 4), (0.05, 2)):
            errors = follow_loop(robot, simulator, radius, seconds)
            show(m_per_s=round(2 * np.pi * radius / seconds, 3), **summary("mm", errors))
        for width in (0.0, 0.08):
            there = [
                abs(seen.state[3] - width) < 0.003
                for seen in drive(robot, simulator, np.zeros((45, 3)), width)
            ]
            show(width=width, seconds=round((there.index(True) + 1) / 30, 2))
        show(share_of_real_time=round((simulator.now() - began[1]) / (time.monotonic() - began[0]), 2))


def joints():
    for gains, options in (("default", {}), ("stiff", STIFF)):
        with (
            TemporaryDirectory() as folder,
            joint_franka_on_simulator(Path(folder), **options) as (robot, simulator),
        ):
            robot.reset(0)
            for radians, seconds in ((0.4, 6), (0.4, 3)):
                path, states = follow_swing(robot, simulator, radians, seconds)
                assert not robot.observe().ended
                tool = [frames(each, JointConfig().tool_length)[TOOL, :3, 3] for each in path]
                commands = np.column_stack([path, np.full(len(path), 0.08)])
                predicted = MotionModel(robot.spec).step(states[:-1], commands[1:])
                show(
                    gains=gains,
                    most_rad_per_s=round(np.pi * radians / seconds, 2),
                    **summary("mrad", np.abs(states[:, :7] - path)),
                    **summary("mm", np.linalg.norm(states[:, -3:] - tool, axis=1)),
                    **summary("rollforward_mrad", np.abs(predicted - states[1:])[:, :7]),
                )


if __name__ == "__main__":
    if sys.argv[1:2] != ["isolated"]:
        command = [sys.executable, "-m", "benchmarks.franky", "isolated", *sys.argv[1:]]
        os.execvp(ISOLATED[0], [*ISOLATED, *command])
    for name in sys.argv[2:] or ["cartesian", "joints"]:
        {"cartesian": cartesian, "joints": joints}[name]()
