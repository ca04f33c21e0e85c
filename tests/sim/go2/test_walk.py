import numpy as np
import pytest
import torch

from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.policies.loading import load_mlp
from robot_rl.recipes.schema import find_bundle
from robot_rl.reward_models.constraints import Constraints
from robot_rl.reward_models.walking import WalkingReward
from robot_rl.robots.go2 import COLUMNS, STAND
from robot_rl.sim.go2 import walk
from robot_rl.sim.go2.robot import SimGo2
from robot_rl.sim.go2.walk import Walk


@pytest.fixture(scope="module")
def bundle():
    return find_bundle("shipped:go2-walk")


@torch.no_grad()
def roll(worlds, policy, ticks):
    seen, steps = worlds.reset(), []
    for _ in range(ticks):
        steps.append(worlds.step(policy(seen.state)))
        seen = steps[-1].seen
    return steps


def still(state):
    return torch.tensor(STAND).expand(len(state), -1)


def mean(steps, name):
    return float(torch.stack([step.measures[name] for step in steps]).mean())


@pytest.mark.parametrize(("backend", "count"), [("mujoco", 16), ("warp-cpu", 4)])
def test_the_shipped_bundle_follows_commands_on_both_back_ends(bundle, backend, count):
    steps = roll(Walk(count, backend, 1, staggered=False), load_mlp(bundle).act, 100)[30:]
    asked = steps[0].seen.state[:, COLUMNS["command"]][:, :2].norm(dim=1).mean()
    assert asked > 0.3
    assert mean(steps, "error") < 0.35 * asked
    assert mean(steps, "falls") == 0


def test_the_legs_odometry_follows_the_true_velocity(bundle):
    steps = roll(Walk(16, "mujoco", 2, staggered=False), load_mlp(bundle).act, 150)[30:]
    truth = torch.stack([step.seen.privileged[:, :2] for step in steps])
    estimate = torch.stack([step.seen.state[:, COLUMNS["velocity"]][:, :2] for step in steps])
    assert truth.norm(dim=2).mean() > 0.3
    assert 0.01 < (estimate - truth).norm(dim=2).mean() < 0.12


def test_a_timeout_keeps_its_final_observation_and_is_no_terminal(monkeypatch):
    monkeypatch.setattr(walk, "EPISODE_TICKS", 20)
    crouch = torch.tensor(STAND) + torch.tensor([0, 0.1, -0.2] * 4)
    *earlier, last = roll(Walk(3, "mujoco", 0, staggered=False), lambda _: crouch.expand(3, -1), 20)
    assert not any(step.truncated.any() for step in earlier)
    assert last.truncated.all()
    assert not last.terminated.any()
    assert torch.equal(last.final.state[0, COLUMNS["setpoint"]], crouch)
    assert torch.equal(last.seen.state[0, COLUMNS["setpoint"]], torch.tensor(STAND))


def test_a_fall_ends_its_own_world_alone():
    worlds = Walk(2, "mujoco", 0, staggered=False)
    state = worlds.reset().state
    worlds.robots.physics.data("qpos")[1, 3:7] = torch.tensor([0.0, 1, 0, 0])
    step = worlds.step(still(state))
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([False, True], [False, False])
    up = COLUMNS["gravity"].stop - 1
    assert step.final.state[1, up] > 0.9
    assert step.seen.state[1, up] < -0.9
    assert torch.equal(step.seen.state[0], step.final.state[0])


def test_a_seed_gives_the_same_worlds_and_each_world_is_another():
    first, again, other = (roll(Walk(3, "mujoco", seed), still, 5)[-1].seen for seed in (4, 4, 5))
    assert torch.equal(first.state, again.state)
    assert not torch.equal(first.state, other.state)
    assert len(first.privileged[:, 7:10].unique()) == 9, "payload, friction and delay"


def test_the_chance_of_ending_grows_with_a_violation_relative_to_the_worst_lately():
    constraints = Constraints(0.2, memory=0.5)
    excess = torch.tensor([[-1.0, -5], [2, -5], [1, 0.1], [1, -5]])
    assert constraints.survival(excess).tolist() == pytest.approx([1, 0.8, 0.8, 0.9])
    assert constraints.survival(torch.tensor([[0.5, -1]])).tolist() == pytest.approx([0.9])


def test_the_robots_reward_prefers_tracking_and_knows_a_fall_from_the_state_alone(bundle):
    states = np.tile(SimGo2(LockstepClock(), wander=False).observe().state, (4, 1))
    states[:, COLUMNS["command"]] = 0.5, 0, 0
    states[[0, 2, 3], COLUMNS["velocity"]] = 0.5, 0, 0
    states[2, COLUMNS["torque"]] = 20
    states[3, COLUMNS["gravity"]] = 0, 1, 0
    (tracking, standing, straining, fallen), survival = WalkingReward(bundle).judge(states)
    assert tracking > straining > standing > fallen == 0
    assert survival.tolist() == pytest.approx([1, 1, 0.9, 0])


def test_a_steered_robot_is_told_the_operators_velocity_within_the_trained_range():
    robot = SimGo2(LockstepClock(), wander=False)
    for axes, wanted in (([3.0, -1.0, 0.5], [1, -0.5, 0.5]), (None, [0, 0, 0])):
        robot.steer(axes)
        robot.command(STAND)
        assert robot.observe().state[COLUMNS["command"]].tolist() == wanted


def test_a_fall_ends_the_robots_episode_and_a_reset_stands_it_up():
    robot = SimGo2(LockstepClock(), wander=False)
    robot.robots.physics.data("qpos")[0, 3:7] = torch.tensor([0.0, 1, 0, 0])
    robot.command(STAND)
    assert (robot.observe().ended, robot.blundered(), robot.succeeded()) == ("fell", True, False)
    robot.reset(1)
    assert (robot.observe().ended, robot.blundered()) == ("", False)


def test_an_unknown_world_is_named():
    with pytest.raises(InputError, match="did you mean 'twin'"):
        Walk(1, "mujoco", 0, world="twn")
