"""The recipe's `[ppo]` and `[adapt]`. They stand apart, so that reading a recipe imports no simulator."""

from typing import Annotated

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


class AdaptConfig(msgspec.Struct, frozen=True):
    """How often `train` fits the simulator to the robot and retrains in it, and how long each step runs."""

    rounds: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    generations: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 15
    iterations: PositiveCount = 400
