import torch

from robot_rl.policies.parts import ResidualConfig
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.rl.agent import Agent
from robot_rl.rl.config import LearnerConfig
from robot_rl.rl.replay import Batch
from tests.fakes import INPUTS


def make_agent(**config):
    policy = ResidualPolicy(ResidualConfig(hidden=32), INPUTS, 2)
    return Agent(policy, LearnerConfig(hidden=32, policy_rate=3e-3, critic_rate=3e-3, **config))


def bandit(agent):
    """One step, rewarded for moving by half the first feature. Nobody demonstrates."""
    observed, action = torch.zeros(64, agent.policy.inputs), 2 * torch.rand(64, 2) - 1
    observed[:, 0] = torch.randn(64).sign()
    reward = -(action[:, 0] - 0.5 * observed[:, 0]).square()
    return Batch(observed, action, reward, torch.zeros(64), observed, torch.zeros(64), torch.zeros(64))


def test_the_residual_stays_zero_through_warm_up_and_then_learns_from_reward_alone():
    agent = make_agent(warm_up_updates=200)
    probe = bandit(agent).observed
    for _ in range(200):
        agent.update(bandit(agent))
    assert not agent.policy(probe).any()
    for _ in range(500):
        agent.update(bandit(agent))
    assert (agent.policy.act(probe)[:, 0] - 0.5 * probe[:, 0]).abs().max() < 0.15


def test_a_restored_agent_goes_on_exactly_as_the_original():
    original, restored = make_agent(warm_up_updates=2), make_agent(warm_up_updates=2)
    for _ in range(9):
        original.update(bandit(original))
    restored.restore(original.checkpoint())
    for agent in (original, restored):
        torch.manual_seed(1)
        for _ in range(5):
            agent.update(bandit(agent))
    assert restored.updates == 14
    assert all(map(torch.equal, original.parameters(), restored.parameters()))
