from dataclasses import fields

import numpy as np
import pytest

from robot_rl.core.clock import LockstepClock
from robot_rl.core.motion import MotionModel
from robot_rl.core.resets import ResetLimits
from robot_rl.sim.franka import SimFranka
from robot_rl.sim.franka.randomisation import PRETRAINING_HIGH, PRETRAINING_LOW, TWIN, World
from robot_rl.sim.operator import ScriptedOperator
from robot_rl.sim.pick import Pick
from tests.fakes import floats

MOTION = MotionModel(Pick.controls.spec(), {"z": (0.012, 0.25)})


@pytest.fixture(scope="module", params=["nominal", "twin"])
def robot(request):
    return SimFranka(LockstepClock(), world=request.param)


def follow_expert(robot):
    for _ in range(35):
        state = robot.observe().state
        robot.command(MOTION.limit(state, robot.task.expert(robot.truth(), state)))


@pytest.mark.parametrize("name", [field.name for field in fields(World)])
def test_the_twin_is_outside_the_pretraining_range(name):
    twin, low, high = (np.array(getattr(world, name)) for world in (TWIN, PRETRAINING_LOW, PRETRAINING_HIGH))
    assert ((twin < low) | (twin > high)).any()


def test_the_expert_lifts_the_named_cube(robot):
    for seed in range(5):
        robot.reset(seed)
        assert not robot.succeeded()
        follow_expert(robot)
        assert robot.succeeded()


def test_lifting_another_cube_is_a_blunder(robot, monkeypatch):
    robot.reset(0)
    with monkeypatch.context() as patch:
        patch.setattr(robot.task, "objects", robot.task.objects[::-1])
        follow_expert(robot)
    robot.command(floats(0, 0, 0, 0))
    assert (robot.blundered(), robot.succeeded()) == (True, False)


def test_a_seed_fixes_the_episode_whatever_came_before(robot):
    def final(seed):
        robot.reset(seed)
        follow_expert(robot)
        observation = robot.observe()
        return observation.state.tobytes() + observation.images["wrist"].tobytes()

    first, other, again = final(3), final(4), final(3)
    assert first == again != other


def test_rollforward_predicts_the_pretraining_arm_to_5_mm():
    robot = SimFranka(LockstepClock(), world="nominal")
    predicted = robot.observe().state
    for action in [floats(0.02, -0.025, -0.01, 0.08)] * 4:
        predicted = MOTION.step(predicted, action)
        robot.command(action)
    assert predicted == pytest.approx(robot.observe().state, abs=0.005)


def drive(robot, operator, demonstrate):
    """Ticks on which the operator drove, with a policy that never moves."""
    robot.reset(0)
    operator.begin(0, demonstrate)
    driven = []
    for tick in range(50):
        observation = robot.observe()
        given = operator.poll(observation)
        if given.end_episode:
            break
        driven += [tick] * (given.action is not None)
        robot.command(
            MOTION.limit(
                observation.state, MOTION.hold(observation.state) if given.action is None else given.action
            )
        )
    return driven


def test_the_operator_demonstrates_and_stops(robot):
    operator = ScriptedOperator(robot)
    driven = drive(robot, operator, demonstrate=True)
    assert driven == list(range(len(driven)))
    assert len(driven) < 40
    assert operator.verdict()


def test_corrections_are_few_and_short(robot):
    operator = ScriptedOperator(robot, correction_ticks=3, corrections=2)
    driven = drive(robot, operator, demonstrate=False)
    assert len(driven) == 6
    assert driven[0] > 5
    assert driven[3] - driven[2] > 5
    assert not operator.verdict()


def test_with_nobody_to_lay_the_scene_out_a_reset_lets_go_and_moves_only_the_arm():
    robot, guard = SimFranka(LockstepClock()), ResetLimits(MOTION)
    robot.guarded_reset(2, guard)
    start, elsewhere = robot.truth().tool, robot.truth().cube
    robot.reset(1)
    follow_expert(robot)
    assert robot.succeeded()
    lifted, robot.keeps_scene = robot.truth().cube, True
    robot.guarded_reset(2, guard)
    assert robot.truth().cube == pytest.approx([*lifted[:2], 0.02], abs=0.02)
    assert robot.truth().cube != pytest.approx(elsewhere, abs=0.02)
    assert robot.truth().tool == pytest.approx(start, abs=0.005)
    assert robot.truth().width > 0.07
