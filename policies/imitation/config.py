"""The recipe's `[finetune]` section. It stands apart, so that reading a recipe needs no PyTorch."""

from typing import Annotated, Literal

import msgspec

from robot_rl.core.bounds import Count, PositiveCount, Weight


class FinetuneConfig(msgspec.Struct, frozen=True):
    """The recipe's `[finetune]` section: how a VLA is trained on recordings, and for what delay."""

    steps: Annotated[int, msgspec.Meta(ge=20, le=10**9)] = 3000
    batch_size: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 32
    learning_rate: Weight = 0.0
    max_delay: Annotated[int, msgspec.Meta(ge=0, le=64)] = 8
    offsets: PositiveCount = 4
    lora: Count | Literal["auto"] = "auto"
    micro_batch: PositiveCount | Literal["auto"] = "auto"
    gradient_checkpointing: bool | Literal["auto"] = "auto"
    bf16: bool = True
    device: str = "auto"
    keep_keypoints: bool = True
    keypoint_noise: Weight = 0.03
