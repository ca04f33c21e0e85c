"""The recipe's `[ppo]` section. It stands apart, so that reading a recipe imports no simulator."""

import msgspec

from robot_rl.core.bounds import Positive, PositiveCount, Share, Size, Weight


class PpoConfig(msgspec.Struct, frozen=True):
    """The rollout length, network sizes and hyperparameters of pretraining by PPO."""

    iterations: PositiveCount = 1000
    ticks: Size = 24
    epochs: PositiveCount = 4
    batches: PositiveCount = 4
    hidden: tuple[Size, ...] = (128, 128)
    critic_hidden: tuple[Size, ...] = (128, 128)
    gamma: Share = 0.97
    trace: Share = 0.9
    noise: Positive = 0.45
    entropy: Weight = 0.005
    rate: Positive = 2e-3
