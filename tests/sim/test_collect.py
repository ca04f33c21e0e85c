"""Batched Frankas. The `warp_*` cases compile for minutes, and are run by `make warp` and `make gpu`."""

import numpy as np
import pytest
import torch

from robot_rl.core.clock import LockstepClock
from robot_rl.core.motion import MotionModel
from robot_rl.core.seeds import episode_seed
from robot_rl.jobs.pretrain_bc import expert_episodes, pretraining_env
from robot_rl.recipes.loader import load_recipe

TASKS = pytest.mark.parametrize("name", ["pick", "stack", "insert", "conveyor"])


def set_up(name, **pretrain):
    recipe = load_recipe(name, {"robot.options.world": "nominal", "pretrain": pretrain})
    cells = pretraining_env(recipe)
    return recipe, cells, MotionModel(cells.spec, recipe.safety.workspace)


def assert_alike(seen, row, robot, error):
    alone = robot.observe()
    assert seen.state[row].cpu().numpy() == pytest.approx(alone.state, abs=error)
    for camera, frame in alone.images.items():
        assert np.abs(seen.images[camera][row].cpu().numpy() - frame.astype(int)).mean() < 1


def follow_in_both(name, backend, error):
    recipe, cells, motion = set_up(name, worlds=2, backend=backend)
    robot, seen = recipe.robot(LockstepClock()), cells.reset()
    robot.reset(episode_seed("pretraining", recipe.seed, 1))
    assert cells.instructions[1] == robot.observe().instruction
    succeeded = torch.zeros(2, dtype=torch.bool)
    for tick in range(recipe.actor.max_ticks):
        state = seen.state.cpu().numpy()
        actions = motion.limit(state, cells.expert(state))
        if tick < 8:
            assert_alike(seen, 1, robot, error)
            alone = motion.limit(state[1], robot.task.expert(robot.truth(), state[1]))
            assert actions[1] == pytest.approx(alone, abs=error)
            robot.command(actions[1])
        step = cells.step(torch.from_numpy(actions))
        seen, succeeded = step.seen, succeeded | (step.reward.cpu() > 0)
        if succeeded.all():
            break
    assert succeeded.all()


@TASKS
def test_a_world_among_others_is_the_robot_alone_and_the_expert_succeeds(name):
    follow_in_both(name, "mujoco", 1e-5)


@TASKS
def warp_runs_the_same_task(name):
    follow_in_both(name, "warp-cpu", 1e-3)


def test_an_episode_that_ends_is_followed_by_the_next_seed_and_others_go_on():
    recipe, cells, motion = set_up("pick", worlds=2)
    seen = cells.reset()
    for _ in range(recipe.actor.max_ticks):
        state = seen.state.numpy()
        actions = np.stack([motion.limit(state, cells.expert(state))[0], motion.hold(state)[1]])
        step = cells.step(torch.from_numpy(actions))
        seen = step.seen
        if step.terminated.any() or step.truncated.any():
            break
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False], [False, False])
    assert step.final.state[0, 3] < 0.05 < seen.state[0, 3]
    assert torch.equal(step.final.images["wrist"][1], seen.images["wrist"][1])
    robot = recipe.robot(LockstepClock())
    robot.reset(episode_seed("pretraining", recipe.seed, 2))
    assert_alike(seen, 0, robot, 1e-5)


def test_the_episodes_are_the_first_to_begin_and_each_is_in_one_piece():
    recipe, cells, motion = set_up("pick", worlds=3, episodes=5)
    data = expert_episodes(recipe, cells)
    starts = np.flatnonzero(np.diff(data.episodes, prepend=-1))
    assert sorted(data.episodes[starts]) == [0, 1, 2, 3, 4]
    robot = recipe.robot(LockstepClock())
    for row in starts:
        robot.reset(episode_seed("pretraining", recipe.seed, data.episodes[row]))
        assert data.instructions[row] == robot.observe().instruction
        for later in range(row, row + 5):
            robot.command(data.executed[later])
        assert data.states[row + 5] == pytest.approx(robot.observe().state, abs=1e-5)
        assert np.abs(data.frames["front"][row + 5] - robot.observe().images["front"].astype(int)).mean() < 1
    strayed = np.abs(data.executed - data.labels)[:, :3].mean(1)
    assert strayed[data.disturbed].mean() > 2 * strayed[~data.disturbed].mean() > 0
    assert np.array_equal(motion.limit(data.states, data.executed), data.executed)
