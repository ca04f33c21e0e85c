import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from robot_rl.core.errors import InputError
from robot_rl.sim.gym_robot import GymRobot
from robot_rl.sim.gym_worlds import GymWorlds
from tests.sim.test_gym_robot import Nested

gymnasium.register("NestedVector-v0", Nested)
WIN, GO_ON = [0, 0, 1, 0.5], [1, 0, 0, 0.25]


class OnDevice(VectorEnv):
    """As a simulator on a GPU: in tensors, with final observations as a batch, and only as a vector."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
    dt = 0.05

    def __init__(self, num_envs):
        self.num_envs, self.single_observation_space = num_envs, spaces.Box(-9, 9, (1,))
        self.single_action_space = spaces.Box(-1, 1, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def reset(self, seed=None, options=None):
        return torch.zeros(self.num_envs, 1), {}

    def step(self, actions):
        won = actions[:, 0].gt(0)
        info = {"final_observation": actions, "final_info": {"success": won}, "success": won & False}
        return actions * ~won[:, None], won.float(), won, won & False, info


gymnasium.register("OnDevice-v0", vector_entry_point=OnDevice)


@pytest.mark.parametrize("name", ["NestedVector-v0", "Pendulum-v1", "CartPole-v1"])
def test_its_bundles_fit_the_single_environment(name):
    assert GymWorlds(2, "auto", 0, name).spec == GymRobot.describe(name)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_an_episodes_end_is_kept_apart_from_the_next_ones_start(mode):
    worlds = GymWorlds(2, "auto", 0, "NestedVector-v0", vector_kwargs={"autoreset_mode": mode})
    assert worlds.reset().images["pixels_front"].shape == (2, 6, 8, 3)
    steps = [worlds.step(torch.tensor([WIN, GO_ON]))]
    if mode == AutoresetMode.NEXT_STEP:
        assert not steps[0].terminated.any()
        steps.append(worlds.step(torch.tensor([GO_ON, GO_ON])))
    last = steps[-1]
    assert (last.terminated.tolist(), last.measures["success"].tolist()) == ([True, False], [1, 0])
    assert sum(step.reward[0] for step in steps) == 2
    assert last.final.state[0].tolist() == [1, 0.5, *WIN, 2, 1]
    assert last.seen.state.tolist() == [[0, 0, 0.5, 0.5, 0.5, 0, 0, 0], [-1, 0.25, *GO_ON, 2, 0]]


def test_a_simulator_that_works_in_tensors_gets_tensors():
    worlds = GymWorlds(2, "auto", 0, "OnDevice-v0")
    worlds.reset()
    step = worlds.step(torch.tensor([[0.5], [-0.5]]))
    assert (worlds.spec.rate_hz, step.measures["success"].tolist()) == (20, [1, 0])
    assert np.array([step.final.state[:, 0], step.seen.state[:, 0]]).tolist() == [[0.5, -0.5], [0, -0.5]]


def test_an_unknown_environment_is_refused_by_name():
    with pytest.raises(InputError, match="cannot make the vector environment 'Pendulu-v1'"):
        GymWorlds(2, "auto", 0, "Pendulu-v1")
