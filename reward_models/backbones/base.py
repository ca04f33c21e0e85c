"""What the fast reward models see through: the protocol, and the small backbone for the CPU twin."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

from robot_rl.core.protocols import Embedder
from robot_rl.core.types import Images
from robot_rl.data.bundle import Bundle
from robot_rl.policies.fast_path.encoders import load_encoder, load_fitted_encoder
from robot_rl.policies.parts import FITTED

ENCODER = "encoder"
"""The name of the backbone that is the bundle's own encoder."""
PRETRAINED, PRETRAINED_RATE_HZ = "google/siglip-base-patch16-224", 5.0
"""The backbone for real cameras, and how many frames a second of a recording it looks at."""


class Backbone(Protocol):
    """A frozen network that embeds each frame of an episode, given its first frame and instruction."""

    groups: list[int]
    """The sizes of an embedding's parts, each of which is in one unit."""
    anchored: int
    """So many last columns repeat the first ones, as they were in the episode's first frame."""
    slow: bool

    def watch(self, first: Images, instruction: str) -> Embedder: ...


class EncoderBackbone:
    """The bundle's encoder, or its fitted one. The instruction steers both."""

    slow = False

    def __init__(self, bundle: Bundle, name: str) -> None:
        self._encoder = load_fitted_encoder(bundle) if name == FITTED else load_encoder(bundle)
        self.anchored = self._encoder.size
        self.groups = [2 * self.anchored]

    def watch(self, first: Images, instruction: str) -> Embedder:
        anchor = self._encoder.encode(first, instruction)
        return lambda images: np.concatenate([self._encoder.encode(images, instruction), anchor])


def own_backbone(name: str, bundle: Bundle) -> str:
    """`ENCODER` means the fitted one in a bundle that has it."""
    return FITTED if name == ENCODER and FITTED in bundle.parts else name


def open_backbone(name: str, bundle: Bundle, device: torch.device) -> Backbone:
    """The bundle's own encoders take one small frame at a time, in NumPy, whatever the `device`."""
    if name in (ENCODER, FITTED):
        return EncoderBackbone(bundle, name)
    from robot_rl.reward_models.backbones.siglip import (
        SiglipBackbone,  # Importing transformers takes seconds.
    )

    return SiglipBackbone(name, [camera.name for camera in bundle.spec.cameras], device)


def balance(embeddings: torch.Tensor, groups: Sequence[int]) -> torch.Tensor:
    """Factors that give each group an equal share of a total variance of 1.

    A group that never varies, such as a lone instruction, gets 0.
    """
    spreads = torch.stack([group.var(0).sum().sqrt() for group in embeddings.split(list(groups), dim=1)])
    varies = spreads > 1e-4
    return torch.where(varies, 1 / (spreads * varies.sum().sqrt()), 0).repeat_interleave(torch.tensor(groups))


def describe(model: str, backbone: str, bundle: Bundle) -> dict[str, Any]:
    """The `settings` from which a fast reward model can be made again."""
    return {"model": model, "backbone": backbone, "cameras": [camera.name for camera in bundle.spec.cameras]}
