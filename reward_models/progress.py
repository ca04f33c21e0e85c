"""The fast progress and done model: a small head on a frozen backbone."""

from collections.abc import Mapping, Sequence

import torch

from robot_rl.core.protocols import Embedder
from robot_rl.core.types import Array, Images, LabelledEpisode
from robot_rl.data.bundle import Bundle
from robot_rl.policies.devices import Device, to_device
from robot_rl.policies.layers import load_weights, weights_of
from robot_rl.reward_models.backbones.base import ENCODER, describe, open_backbone, own_backbone
from robot_rl.reward_models.head import Head


class ProgressModel:
    """A `RewardModel` that compares a frame with its episode's first, in the light of the instruction."""

    def __init__(
        self,
        bundle: Bundle,
        backbone: str = ENCODER,
        steps: int = 300,
        noise: float = 0.1,
        device: str = "auto",
    ) -> None:
        backbone, self._device = own_backbone(backbone, bundle), Device.named(device).where
        self._backbone, self._steps, self._noise = open_backbone(backbone, bundle, self._device), steps, noise
        self._head = Head(self._backbone.groups, self._backbone.anchored).to(self._device)
        self.slow = self._backbone.slow
        self.settings = describe("progress", backbone, bundle)

    def watch(self, first: Images, instruction: str) -> Embedder:
        return self._backbone.watch(first, instruction)

    @torch.inference_mode()
    def score(self, embeddings: Array) -> tuple[Array, Array]:
        progress, done = self._head(to_device(embeddings, self._device))
        return progress.cpu().numpy(), done.cpu().numpy()

    def fit(self, episodes: Sequence[LabelledEpisode]) -> None:
        """Train further."""
        self._head.fit(episodes, self._steps, self._noise)

    def weights(self) -> dict[str, Array]:
        return weights_of(self._head)

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        load_weights(self._head, weights)
