import numpy as np
import pytest

from robot_rl.core.clock import LockstepClock
from robot_rl.core.lag import fit_lag
from robot_rl.core.motion import MotionModel
from robot_rl.recipes.loader import load_recipe
from robot_rl.sim.conveyor import SPEEDS
from robot_rl.sim.insert import CLEARANCE


def set_up(name, world):
    recipe = load_recipe(name, {"robot.options.world": world})
    robot = recipe.robot(LockstepClock())
    return recipe, robot, MotionModel(robot.spec, recipe.safety.workspace)


def follow(recipe, robot, motion, seed, misread=lambda truth: truth):
    """Ticks until the expert succeeds, or None."""
    robot.reset(seed)
    for tick in range(recipe.actor.max_ticks):
        if robot.succeeded():
            return tick
        state = robot.observe().state
        robot.command(motion.limit(state, robot.task.expert(misread(robot.truth()), state)))
    return None


@pytest.mark.parametrize("world", ["nominal", "twin"])
@pytest.mark.parametrize(("name", "least"), [("stack", 60), ("insert", 12), ("conveyor", 11)])
def test_the_expert_does_the_task_and_takes_its_time(name, least, world):
    runtime = set_up(name, world)
    ticks = [follow(*runtime, seed) for seed in range(5)]
    assert None not in ticks
    assert np.mean(ticks) >= least


def test_a_cube_that_is_still_held_is_not_stacked():
    recipe, robot, motion = set_up("stack", "nominal")
    for _ in range(recipe.actor.max_ticks):
        state = robot.observe().state
        action = robot.task.expert(robot.truth(), state)
        action[3] *= robot.truth().fingers < 2
        robot.command(motion.limit(state, action))
        assert not robot.succeeded()
    assert robot.truth().placed(0.01, 0.006)


@pytest.mark.parametrize(("field", "error"), [("mouth", (2.5 * CLEARANCE, 0, 0)), ("turn", (0, 0, 0.3))])
def test_a_peg_that_is_off_or_turned_does_not_go_in(field, error):
    def misread(truth):
        getattr(truth, field)[:] += error
        return truth

    assert follow(*set_up("insert", "nominal"), 0, misread) is None


def test_rollforward_predicts_all_six_axes():
    _, robot, motion = set_up("insert", "nominal")
    predicted = robot.observe().state
    for action in [np.array([0.005, -0.005, 0.003, 0.02, -0.01, 0.04], np.float32)] * 4:
        action = motion.limit(predicted, action)
        predicted = motion.step(predicted, action)
        robot.command(action)
    error = np.abs(predicted - robot.observe().state)
    assert error[:3].max() < 0.002
    assert error[3:6].max() < 0.015


def test_the_belt_changes_speed_and_carries_the_cube_out_of_reach():
    _, robot, motion = set_up("conveyor", "twin")
    places = []
    while not robot.blundered() and len(places) < 150:
        places.append(robot.truth().cube[1])
        robot.command(motion.hold(robot.observe().state))
    speeds = np.diff(places) * robot.spec.rate_hz
    assert robot.blundered()
    assert SPEEDS[0] - 0.005 < speeds.min() < speeds.max() - 0.02 < speeds.max() < SPEEDS[1] + 0.005


def test_the_lag_fitted_from_a_log_predicts_the_twin_better_than_the_stated_one():
    _, robot, motion = set_up("pick", "twin")
    log = []
    for episode in range(4):
        robot.reset(episode)
        for _ in range(22):
            state = robot.observe().state
            log.append((state, motion.limit(state, robot.task.expert(robot.truth(), state)), episode))
            robot.command(log[-1][1])
    states, executed, episodes = map(np.array, zip(*log, strict=True))
    fitted = MotionModel(fit_lag(robot.spec, states[:66], executed[:66], episodes[:66]))
    stated, better = (
        np.abs(m.step(states[66:-1], executed[66:-1]) - states[67:])[:, :3] for m in (motion, fitted)
    )
    assert better.mean() < stated.mean() / 4
