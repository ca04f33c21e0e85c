"""The recipe's sections about learning. They stand apart, so that reading a recipe needs no PyTorch."""

from typing import Annotated, Literal

import msgspec

from robot_rl.core.bounds import Count, Positive, PositiveCount, Share, Size, Weight


class LimitConfig(msgspec.Struct, frozen=True):
    """The recipe's `[learner.limit]` section, which `GrowingLimit` follows."""

    penalty: Weight = 0.0
    start: Weight = 0.03
    end: Weight = 0.3
    updates: PositiveCount = 30_000
    surprise: Positive = 2.0
    shrink: Share = 0.5


class LearnerConfig(msgspec.Struct, frozen=True):
    """The recipe's `[learner]` section. docs/algorithm.md shows where each number enters."""

    updates_per_tick: Count = 5
    warm_up_updates: Count = 1000
    capacity: PositiveCount = 100_000
    reuse_features: bool = False
    batch_size: Size = 128
    critics: Size = 4
    hidden: Size = 128
    gamma: Share = 0.95
    return_steps: PositiveCount = 4
    rescue_credit: Share = 0.5
    critic_rate: Positive = 1e-3
    policy_rate: Positive = 1e-3
    policy_every: PositiveCount = 2
    target_rate: Share = 0.02
    target_noise: Weight = 0.1
    weight_decay: Weight = 0.1
    cloning: Weight = 1.0
    self_imitation: Weight = 0.15
    restraint: Weight = 0.001
    steadiness: Weight = 0.0
    caution: Weight = 0.0
    input_noise: Weight = 0.05
    publish_every: PositiveCount = 25
    limit: LimitConfig = LimitConfig()


class EncoderConfig(msgspec.Struct, frozen=True):
    """The recipe's `[encoder]` section: whether a run fits an encoder, and at what cost."""

    fit: bool | Literal["auto"] = "auto"
    pixels: Annotated[int, msgspec.Meta(ge=16, le=512)] = 64
    steps: Annotated[int, msgspec.Meta(ge=1, le=10**6)] = 200


class PosttrainConfig(msgspec.Struct, frozen=True):
    """The recipe's `[posttrain]` section: PPO on the policy's own weights, in parallel simulation."""

    iterations: PositiveCount = 100
    chunks: Annotated[int, msgspec.Meta(ge=8, le=10**6)] = 1024
    worlds: Annotated[int, msgspec.Meta(ge=0, le=65_536)] = 0
    warm_up: Count = 2
    noise: Positive = 0.25
    kl: Positive = 0.05
    gamma: Share = 0.98
    hints: bool = True
    reward_model: str = ""
