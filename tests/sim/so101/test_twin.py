from itertools import product

import mujoco
import numpy as np
import pytest

from benchmarks.so101_operator import POLICIES, episode
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.sim.so101.model import from_radians
from robot_rl.sim.so101.operator import ScriptedLeader
from robot_rl.sim.so101.robot import HOME, SimSO101
from robot_rl.sim.so101.task import BOWL_AREA, CUBE_AREA


@pytest.fixture(scope="module")
def robot():
    return SimSO101(LockstepClock())


def place(robot, cube, bowl=None):
    robot.data.joint("cube").qpos[: len(cube)] = cube
    if bowl:
        robot.data.mocap_pos[0, :2] = bowl
    mujoco.mj_forward(robot.model, robot.data)


def coloured(frame, channel):
    return frame[..., channel] > 2 * np.delete(frame, channel, -1).max(-1).astype(int)


def test_joints_follow_their_goals_late_and_in_lerobots_units(robot):
    robot.reset(0)
    start, goal = robot.observe().state, np.array([*(HOME[:5] - 10), 100])
    robot.command(goal)
    assert 0 < start[0] - robot.observe().state[0] < 3
    for _ in range(30):
        robot.command(goal)
    assert robot.observe().state == pytest.approx(goal, abs=2)
    assert np.degrees(robot.data.qpos[[0, 5]]) == pytest.approx([-10, 100], abs=0.5)


def test_a_seed_gives_its_own_layout_every_time(robot):
    frames = []
    for seed in 1, 2, 1:
        robot.reset(seed)
        frames.append(robot.observe().images["front"])
    assert (frames[0] == frames[2]).all()
    assert all((coloured(frames[0], c) != coloured(frames[1], c)).any() for c in (0, 2))


def test_the_front_camera_sees_the_whole_work_area(robot):
    robot.reset(0)
    corners = (product(*zip(*area, strict=True)) for area in (CUBE_AREA, BOWL_AREA))
    for cube, bowl in zip(*corners, strict=True):
        place(robot, cube, bowl)
        frame = robot.observe().images["front"]
        assert frame.shape == (96, 128, 3)
        assert coloured(frame, 0).sum() > 50
        things = coloured(frame, 0) | coloured(frame, 2)
        assert things.sum() == things[1:-1, 1:-1].sum() > 500


def test_the_wrist_camera_sees_the_cube_between_both_jaws(robot):
    commands, _ = episode(robot, ScriptedLeader(robot), 0, None)
    robot.reset(0)
    for command in commands:
        robot.command(command)
        if robot.truth().held:
            break
    frame = robot.observe().images["wrist"].astype(int)
    rows, columns = np.nonzero(coloured(frame, 0))
    jaws = np.flatnonzero((frame[..., 1] > 2 * frame[..., 2])[round(rows.mean())])
    assert len(rows) > 400
    assert jaws.min() < columns.min() < columns.max() < jaws.max()


def test_only_a_cube_that_lies_in_the_bowl_is_a_success(robot):
    robot.reset(0)
    for cube, wanted in ((0.2, 0.15, 0.018), True), ((0.2, 0.15, 0.07), False), ((0.2, 0.075, 0.014), False):
        place(robot, cube, (0.2, 0.15))
        assert robot.succeeded() == wanted


@pytest.mark.parametrize("seed", range(6))
def test_a_demonstration_is_smooth_succeeds_and_is_ended(robot, seed):
    operator = ScriptedLeader(robot)
    commands, human = episode(robot, operator, seed, None)
    assert operator.verdict()
    assert human.all()
    assert 75 < len(commands) < 180
    assert np.abs(np.diff(commands[:, :5], axis=0)).max() < 3
    assert np.abs(np.diff(commands[:, :5], 2, axis=0)).max() < 2


@pytest.mark.parametrize(("fault", "seed"), [("stalls", 0), ("misses the cube", 3), ("drops the cube", 0)])
def test_the_operator_takes_over_without_a_jump_and_recovers(robot, fault, seed):
    alone = ScriptedLeader(robot, corrections=0)
    _, human = episode(robot, alone, seed, POLICIES[fault](robot, seed))
    assert not human.any()
    assert not alone.verdict()

    operator = ScriptedLeader(robot)
    commands, human = episode(robot, operator, seed, POLICIES[fault](robot, seed))
    takeovers = np.flatnonzero(human[1:] & ~human[:-1])
    assert operator.verdict()
    assert 1 <= len(takeovers) <= 3
    assert np.abs(np.diff(commands, axis=0)[takeovers]).max() < 2


def test_a_good_policy_is_left_alone_and_its_episode_is_ended(robot):
    operator = ScriptedLeader(robot)
    commands, _ = episode(robot, operator, 4, None)
    rows = iter(commands)
    _, human = episode(robot, operator, 4, lambda observation: next(rows))
    assert (human.any(), len(human), operator.verdict()) == (False, len(commands), True)


def test_a_takeover_that_is_ignored_does_not_run_ahead_of_the_follower(robot):
    operator = ScriptedLeader(robot)
    robot.reset(0)
    operator.begin(0, demonstrate=False)
    actions = [operator.poll(None).action for _ in range(90)]
    assert np.abs(actions[-1] - from_radians(robot.data.ctrl)).max() < 4


def test_a_cube_out_of_reach_ends_the_episode_as_a_failure(robot):
    operator = ScriptedLeader(robot)
    robot.reset(0)
    operator.begin(0, demonstrate=False)
    place(robot, (0.5, 0.0))
    assert operator.poll(None).end_episode
    assert not operator.verdict()


def test_bad_options_name_their_cause(robot):
    with pytest.raises(InputError, match="did you mean 'corrections'"):
        ScriptedLeader(robot, corections=1)
    with pytest.raises(InputError, match="noise"):
        ScriptedLeader(robot, noise=-1)
    with pytest.raises(InputError, match="needs a simulated SO-101"):
        ScriptedLeader(object())
    with pytest.raises(InputError, match="a width and a height"):
        SimSO101.describe(pixels=64)
