"""The franky drivers, with the real franky and libfranka, against franky-sim."""

import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from robot_rl.core.clock import RealtimeClock
from robot_rl.core.errors import InputError
from robot_rl.hardware.franka.direct import DirectFranka
from tests.ros.franky_bench import (
    drive,
    follow_loop,
    follow_swing,
    franka_on_simulator,
    joint_franka_on_simulator,
)
from tests.ros.isolation import peer, run_cases

STILL = np.zeros((30, 3))


def test_on_the_simulator(tmp_path):
    peer(".venv-franky-sim")
    run_cases(__file__, tmp_path)


def test_no_address_is_assumed():
    with pytest.raises(InputError, match=r"needs robot\.options\.host"):
        DirectFranka(RealtimeClock())


def test_a_missing_franky_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "franky", None)
    with pytest.raises(InputError, match=r"\.\[franka\]"):
        DirectFranka(RealtimeClock(), host="127.0.0.1")


def case_a_robot_that_does_not_answer_is_named():
    with pytest.raises(InputError, match=r"cannot open the Franka at 127\.0\.0\.1"):
        DirectFranka(RealtimeClock(), host="127.0.0.1", realtime_kernel=False)


def case_it_waits_for_a_reset_follows_grips_and_recovers_from_a_reflex(tmp_path):
    with franka_on_simulator(tmp_path) as (robot, simulator):
        found = robot.observe().state
        untouched = drive(robot, simulator, [[0.01, 0, 0]] * 8, 0.0)[-1].state
        assert untouched[:3] == pytest.approx(found[:3], abs=2e-3)

        robot.reset(0)
        assert not robot.observe().ended
        assert follow_loop(robot, simulator, radius=0.03, seconds=3).max() < 0.01
        assert drive(robot, simulator, STILL, 0.0)[-1].state[3] < 0.01

        simulator.reflex()
        assert drive(robot, simulator, STILL[:10], 0.0)[-1].ended == "reflex"
        robot.reset(1)
        seen = drive(robot, simulator, [[0, 0.003, 0]] * 15, 0.08)[-1]
        assert not seen.ended
        assert seen.state[:4] == pytest.approx([0.35, 0.045, 0.42, 0.08], abs=0.012)


def case_in_joint_space_it_follows_at_15_hz_and_does_not_go_back_after_a_reflex(tmp_path):
    start = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785])
    with joint_franka_on_simulator(tmp_path, start=start.tolist(), reset_speed=1.0) as (robot, simulator):
        robot.reset(0)
        path, states = follow_swing(robot, simulator, radians=0.3, seconds=1.4)
        assert abs(states[:, :7] - path).mean() < 0.06 and (np.ptp(states[:, :7], axis=0) > 0.2).all()

        simulator.reflex()
        assert drive(robot, simulator, [start + 0.15] * 3, 0.08)[-1].ended == "reflex"
        robot.reset(1)
        seen = robot.observe()
        assert not seen.ended and seen.state[:7] == pytest.approx(start, abs=0.08)


def case_a_tool_is_grasped_once_and_only_the_control_thread_has_libfrankas_priority(tmp_path, monkeypatch):
    import franky

    class Raising(franky.Robot):
        """libfranka raises the thread that constructs it. This policy needs no privilege."""

        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

        def set_collision_behavior(self, torques, forces):
            thresholds.extend([torques, forces])
            super().set_collision_behavior(torques, forces)

    def grasp(hand, *arguments):
        grasps.append(real_grasp(hand, *arguments))

    thresholds, grasps, real_grasp = [], [], franky.Gripper.grasp
    monkeypatch.setattr(franky, "Robot", Raising)
    monkeypatch.setattr(franky.Gripper, "grasp", grasp)
    with franka_on_simulator(tmp_path, grip=0.02) as (robot, simulator):
        for seed in range(2):
            robot.reset(seed)
            simulator.sleep_until(simulator.now() + 1)
            simulator.run_free()
        assert (robot.observe().ended, grasps) == ("", [True])
        tasks = [int(task.name) for task in Path("/proc/self/task").iterdir()]
        raised = {task for task in tasks if os.sched_getscheduler(task) == os.SCHED_BATCH}
        assert raised and not raised & {thread.native_id for thread in threading.enumerate()}
    assert max(*thresholds[0][4:], *thresholds[1][3:]) < 12, "the wrist's joints are rated for 12 Nm"
