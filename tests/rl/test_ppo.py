import numpy as np
import pytest

from robot_rl.rl.ppo import Rollout, advantages_of


def test_advantages_follow_each_world_by_itself_and_stop_at_an_episodes_end():
    worlds, rewards, continues = np.array([[0, 1, 0, 1, 0], [0, 0, 1, 2, 4], [1, 0.5, 0, 1, 1]])
    rollout = Rollout({}, worlds.astype(int), None, rewards, continues, None)
    found = advantages_of(rollout, np.ones(5), np.full(5, 2.0), gamma=0.5, trace=0.5)
    errors = [0, -0.5, 0, 2, 4]
    assert found == pytest.approx([errors[0] + 0.25 * errors[2], errors[1] + 0.125 * errors[3], *errors[2:]])
