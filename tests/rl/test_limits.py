"""What keeps a residual near its base policy: APRL's limit, and caution."""

from dataclasses import replace

import pytest
import torch

from robot_rl.policies.parts import ResidualConfig
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.rl.agent import Agent
from robot_rl.rl.config import LearnerConfig, LimitConfig
from robot_rl.rl.limits import GrowingLimit
from robot_rl.rl.replay import Batch


def greedy_batch(inputs):
    """The more of the first action, the more reward. All that was tried lies near 0."""
    observed, action, none = torch.zeros(64, inputs), 0.2 * torch.randn(64, 2), torch.zeros(64)
    return Batch(observed, action, action[:, 0], none, observed, none, none)


def learned_push(**settings):
    policy = ResidualPolicy(ResidualConfig(hidden=16), 7, 2)
    agent = Agent(policy, LearnerConfig(warm_up_updates=100, hidden=16, critics=2, **settings))
    for _ in range(500):
        agent.update(greedy_batch(policy.inputs))
    return agent.online(torch.zeros(policy.inputs))[0].item()


def test_a_limit_or_caution_holds_back_a_residual_that_would_run_off():
    assert learned_push() > 0.5
    assert learned_push(limit=LimitConfig(penalty=5, start=0.1, end=0.1)) == pytest.approx(0.1, abs=0.05)
    assert 0 < learned_push(caution=10) < 0.2


def test_the_limit_grows_with_practice_and_shrinks_when_the_world_surprises():
    limit, usual = GrowingLimit(LimitConfig(1, start=0.1, end=0.5, updates=4), 3, 2), greedy_batch(3)
    for _ in range(10):
        limit.grow()
        limit.check(usual)
    assert limit.size == pytest.approx(0.5)
    limit.check(replace(usual, next_observed=usual.observed + 10))
    assert limit.size == pytest.approx(0.3)
