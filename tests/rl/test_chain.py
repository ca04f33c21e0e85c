"""The replay buffer, the n-step target and the critics together, on a chain whose Q is known exactly."""

import numpy as np
import pytest

from robot_rl.policies.parts import ResidualConfig
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.rl.agent import Agent
from robot_rl.rl.config import LearnerConfig
from robot_rl.rl.replay import ReplayBuffer
from robot_rl.rl.targets import ReturnConfig

GOAL, GAMMA = 5, 0.8
STATES = np.arange(GOAL)
OBSERVED = np.c_[np.eye(GOAL + 1), np.ones(GOAL + 1)].astype(np.float32)
"""A state, then the base policy's action, which is always +1: a step towards the goal."""


def learned_q(episodes, returns):
    """Q of shape (states, 2), for a step back and a step on. An episode is its first state and its moves."""
    replay = ReplayBuffer(GOAL + 2, 1, seed=0)
    for number, (state, moves) in enumerate(episodes):
        for move in (*moves, 0):
            row = replay.add(number, OBSERVED[state], np.array([move]), human=False, demonstration=False)
            replay.label(np.array([row]), state / GOAL, state == GOAL)
            state = max(0, state + move)
    config = LearnerConfig(hidden=32, warm_up_updates=10**9, input_noise=0, target_noise=0, target_rate=0.05)
    agent = Agent(ResidualPolicy(ResidualConfig(8), GOAL + 2, 1), config)
    for _ in range(700):
        agent.update(replay.sample(64, returns))
    return np.array([[agent.q_stats(OBSERVED[s], np.float32([a]))[0] for a in (-1, 1)] for s in STATES])


def true_q():
    value = GAMMA ** (GOAL - 1.0 - STATES)
    return np.c_[GAMMA * value[np.maximum(STATES - 1, 0)], value]


@pytest.mark.parametrize(("steps", "shaping"), [(1, 0.0), (3, 0.0), (3, 0.5)])
def test_q_is_the_discounted_distance_to_the_goal_less_the_shaping_potential(steps, shaping):
    """Every episode but the last two is cut short by a time limit, so values travel only by bootstrapping."""
    episodes = [(state, [-1, 1]) for state in STATES] + [(0, [1, 1, 1]), (3, [1, 1]), (4, [1])]
    wanted = true_q() - shaping * STATES[:, None] / GOAL
    assert learned_q(episodes, ReturnConfig(steps, GAMMA, shaping)) == pytest.approx(wanted, abs=0.03)
