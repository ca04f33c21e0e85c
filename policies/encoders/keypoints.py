"""Frames and an instruction to a short feature vector. The VLA, residual and reward model share it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import nn

from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.policies.devices import device_of, to_device
from robot_rl.policies.encoders.language import bag_of_words
from robot_rl.policies.layers import mlp
from robot_rl.policies.parts import HIDDEN, LANGUAGE, KeypointConfig

_CHANNELS = 32


class KeypointEncoder(nn.Module):
    """The compact VLA's encoder, as it is trained. `NumpyKeypointEncoder` runs it on the robot."""

    def __init__(self, spec: RobotSpec, config: KeypointConfig) -> None:
        super().__init__()
        self.spec, self.config = spec, config
        self.language = nn.Linear(len(config.vocabulary), LANGUAGE)
        nn.init.normal_(self.language.weight, std=0.5)
        self.cameras = nn.ModuleList(Keypoints(config.keypoints) for _ in spec.cameras)
        points = 4 * config.keypoints * len(spec.cameras)
        self.fuse = mlp(points, HIDDEN, HIDDEN, config.features)
        self.size = config.features + points

    def pictures(self, images: Images) -> Array:
        return self.config.pictures(self.spec, images)

    def bag_of_words(self, instructions: Sequence[str]) -> torch.Tensor:
        bags = np.stack([bag_of_words(self.config.vocabulary, each) for each in instructions])
        return to_device(bags, device_of(self))

    def forward(self, frames: torch.Tensor, bags: torch.Tensor) -> torch.Tensor:
        """The fused features, then the keypoints. `frames` is uint8, (batch, cameras, height, width, 3).

        The VLA reads only the first. Fusing assumes the camera mounts of pretraining and the keypoints
        do not, so whatever learns on another robot gets both.
        """
        points = self.keypoints(frames, bags)
        return torch.cat([self.fuse(points), points], dim=1)

    def keypoints(self, frames: torch.Tensor, bags: torch.Tensor) -> torch.Tensor:
        language = self.language(bags)
        return torch.cat(
            [camera(_pixels(frames[:, i]), language) for i, camera in enumerate(self.cameras)], 1
        )


class Keypoints(nn.Module):
    """A small CNN, steered by the instruction (FiLM), that ends in spatial-softmax keypoints."""

    def __init__(self, keypoints: int) -> None:
        super().__init__()
        self.see = nn.Sequential(convolution(3, 16, 4, stride=2), convolution(16, _CHANNELS, 4, stride=2))
        self.film = nn.Linear(LANGUAGE, 2 * _CHANNELS)
        self.find = nn.Sequential(convolution(_CHANNELS, _CHANNELS, 3), nn.Conv2d(_CHANNELS, keypoints, 1))

    def forward(self, image: torch.Tensor, language: torch.Tensor) -> torch.Tensor:
        gain, bias = self.film(language)[:, :, None, None].chunk(2, dim=1)
        return spatial_softmax(self.find(torch.addcmul(bias, self.see(image), 1 + gain).relu()))


def spatial_softmax(maps: torch.Tensor) -> torch.Tensor:
    """Maps m of (batch, keypoints, rows, columns) as (batch, 4 keypoints): the centres, spreads and peaks.

    With p = softmax(2 m) over positions x in -1..1, they are 2 E[x], 2 √Var[x] and logsumexp(2 m) / 10.
    The centres are the spatial softmax of Levine and Finn (2016).
    """
    grid = _grid(*maps.shape[2:], maps.device)
    logits = 2 * maps.flatten(2)
    attention = logits.softmax(dim=2)
    centre = attention @ grid
    # The spread tells an object's size, and so its distance; the peak tells if it is in view at all.
    spread = (attention @ grid.square().sum(1) - centre.square().sum(2) + 1e-3).sqrt()
    return torch.cat([2 * centre.flatten(1), 2 * spread, logits.logsumexp(dim=2) / 10], dim=1)


def _pixels(frames: torch.Tensor) -> torch.Tensor:
    """uint8 frames of (batch, height, width, 3) as floats of (batch, 3, height, width) in -1..1."""
    return frames.permute(0, 3, 1, 2) / 127.5 - 1.0


@cache
@torch.inference_mode(False)  # Training uses it too.
def _grid(rows: int, columns: int, device: torch.device) -> torch.Tensor:
    return torch.cartesian_prod(torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns)).to(device)


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
