import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.recipes.loader import load_recipe
from robot_rl.sim.gym_robot import GymRobot


class Nested(gymnasium.Env):
    def __init__(self, bound=1.0):
        picture, place = spaces.Box(0, 255, (6, 8, 3), np.uint8), spaces.Box(-np.inf, np.inf, (2,))
        self.observation_space = spaces.Dict(pixels=spaces.Dict(front=picture), place=place)
        self.action_space = spaces.Dict(grip=spaces.Discrete(3, start=-1), move=spaces.Box(-bound, bound))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self._see(0, 0), {}

    def step(self, action):
        won = bool(action["grip"] == 1)
        return self._see(action["grip"], action["move"][0]), 2.0, won, False, {"is_success": won}

    def _see(self, *place):
        return {"pixels": {"front": np.full((6, 8, 3), 7, np.uint8)}, "place": np.array(place, np.float32)}


gymnasium.register("Nested-v0", Nested)


def test_it_steps_as_the_environment_does_and_reports_its_timeout():
    robot, env = GymRobot(LockstepClock(), "Pendulum-v1"), gymnasium.make("Pendulum-v1")
    robot.reset(3)
    env.reset(seed=3)
    total = 0
    for tick in range(200):
        assert not robot.observe().ended
        robot.command(action := np.array([np.sin(tick)], np.float32))
        seen, reward, *_ = env.step(action)
        total += reward
        assert robot.observe().state == pytest.approx([*seen, *action, reward, 0])
    assert (robot.observe().ended, robot.spec.rate_hz) == ("truncated", 20)
    assert robot.measures() == {"return": pytest.approx(total)}


def test_nested_spaces_become_cameras_channels_and_choices():
    robot = GymRobot(LockstepClock(), "Nested-v0")
    [camera] = robot.spec.cameras
    assert (camera.name, camera.width, camera.height) == ("pixels_front", 8, 6)
    robot.command(np.array([0.9, 0.2, 0.1, 0.5], np.float32))
    assert (robot.observe().state[:2].tolist(), robot.succeeded()) == ([-1, 0.5], False)
    robot.command(np.array([0.1, 0.2, 0.3, 0.5], np.float32))
    seen = robot.observe()
    assert (seen.ended, seen.state[-2:].tolist(), robot.succeeded()) == ("terminated", [2, 1], True)
    assert (seen.images["pixels_front"] == 7).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"id": "Pendulm-v1"}, "Did you mean: `Pendulum`"),
        ({"id": "absent_module:Thing-v0"}, "absent_module"),
        ({"id": "Pendulum-v1", "gravity": 1}, "gravity"),
        ({"id": "Nested-v0", "bound": np.inf}, "no bounds"),
    ],
)
def test_a_bad_environment_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        GymRobot(LockstepClock(), **options)


def test_another_environment_does_not_inherit_the_pendulums_threshold():
    recipe = load_recipe("gym", {"robot.options.id": "MountainCarContinuous-v0"})
    assert not recipe.robot(LockstepClock()).succeeded()


class Tensors(gymnasium.Env):
    """As ManiSkill's: a batch of one in torch, whose success lasts only while the goal is touched."""

    num_envs = 1
    single_observation_space = single_action_space = spaces.Box(-1, 1, (2,))
    observation_space = action_space = spaces.Box(-1, 1, (1, 2))

    def reset(self, seed=None, options=None):
        return torch.zeros(1, 2), {}

    def step(self, action):
        never = torch.tensor([False])
        return action.clone(), action.sum(dim=1), never, never, {"success": action[:, 0] > 0.5}


gymnasium.register("Tensors-v0", Tensors, disable_env_checker=True)


def test_a_batch_of_tensors_is_one_robot_and_a_success_midway_counts():
    robot = GymRobot(LockstepClock(), "Tensors-v0")
    for action, succeeded in ([0.25, 0.5], False), ([0.75, 0], True), ([-1, 0], True):
        robot.command(np.float32(action))
        assert (robot.observe().state[:2].tolist(), robot.succeeded()) == (action, succeeded)
    robot.reset(1)
    assert not robot.succeeded()
