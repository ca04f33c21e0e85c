"""The recipe's `[actor]` section."""

from typing import Annotated, Literal

import msgspec

from robot_rl.core.bounds import Count, Positive, PositiveCount, Weight
from robot_rl.core.limits import ActorName


class ActorConfig(msgspec.Struct, frozen=True):
    """How an actor schedules action chunks, how much it explores, and how long an episode may last."""

    name: ActorName = "robot"
    inference: Literal["auto", "rollforward", "rtc", "naive", "sync"] = "auto"
    delay: Count = 0
    delay_jitter: Count = 0
    horizon: PositiveCount = 4
    quantisation: Annotated[int, msgspec.Meta(ge=1, le=16)] = 1
    max_ticks: PositiveCount = 50
    exploration: Weight = 0.2
    patience: Positive = 60.0
