"""Progress and done from a single reference episode, with no training."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Embedder
from robot_rl.core.types import Array, Images, LabelledEpisode
from robot_rl.data.bundle import Bundle
from robot_rl.policies.devices import Device
from robot_rl.policies.layers import load_weights, weights_of
from robot_rl.reward_models.backbones.base import ENCODER, balance, describe, open_backbone, own_backbone
from robot_rl.reward_models.training.targets import steady_progress

_FRAMES = 11
_RIDGE = 0.1
_DONE_AT, _DONE_WITHIN = 0.85, 0.03


class OneShot:
    """A `RewardModel` that places a frame among 11 of the reference's, by kernel ridge regression."""

    def __init__(self, bundle: Bundle, backbone: str = ENCODER, device: str = "auto") -> None:
        """Only a pretrained backbone is worth the `device`."""
        backbone = own_backbone(backbone, bundle)
        self._backbone = open_backbone(backbone, bundle, Device.named(device).where)
        self._reference = _Reference(sum(self._backbone.groups))
        self.slow = self._backbone.slow
        self.settings = describe("one_shot", backbone, bundle)

    def watch(self, first: Images, instruction: str) -> Embedder:
        return self._backbone.watch(first, instruction)

    def score(self, embeddings: Array) -> tuple[Array, Array]:
        reference = self._reference
        progress = (0.5 + reference.likeness(torch.from_numpy(embeddings)) @ reference.weights).clamp(0, 1)
        return progress.numpy(), ((progress - _DONE_AT) / _DONE_WITHIN).sigmoid().numpy()

    def fit(self, episodes: Sequence[LabelledEpisode]) -> None:
        """The first episode that succeeded is the reference. The others teach it nothing."""
        shown = next((e.embeddings for e in episodes if e.success and len(e.embeddings) > 1), None)
        if shown is None:
            raise InputError("the reference must be a successful episode of two frames or more")
        reference, chosen = self._reference, torch.linspace(0, len(shown) - 1, _FRAMES).round().long()
        reference.frames[:] = torch.from_numpy(shown)[chosen]
        reference.scale[:] = balance(reference.frames, self._backbone.groups)
        reference.scale[len(reference.scale) - self._backbone.anchored :] = 0
        gram = reference.likeness(reference.frames) + _RIDGE * torch.eye(_FRAMES)
        reference.weights[:] = torch.linalg.solve(
            gram, torch.from_numpy(steady_progress(shown))[chosen] - 0.5
        )

    def weights(self) -> dict[str, Array]:
        return weights_of(self._reference)

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        load_weights(self._reference, weights)


class _Reference(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.frames = nn.Buffer(torch.zeros(_FRAMES, size))
        self.scale = nn.Buffer(torch.zeros(size))
        self.weights = nn.Buffer(torch.zeros(_FRAMES))

    def likeness(self, embeddings: torch.Tensor) -> torch.Tensor:
        """A wide kernel, as another episode lies further off than the reference's own frames do."""
        distances = torch.cdist(embeddings * self.scale, self.frames * self.scale)
        return (-distances.square() / 8).exp()
