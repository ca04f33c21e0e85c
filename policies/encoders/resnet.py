"""The fast path's encoder for a policy that brings none: the first half of a pretrained ResNet-18."""

import zlib
from collections import OrderedDict

import msgspec
import numpy as np
import safetensors.torch
import torch
from torch import nn

from robot_rl.core.bounds import Width
from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.data.hub import locate_model
from robot_rl.policies.encoders.keypoints import words
from robot_rl.policies.encoders.language import word_pairs
from robot_rl.policies.layers import load_weights
from robot_rl.policies.scaling import require_frames

RESNET = "timm/resnet18.a1_in1k"
_WEIGHTS = "model.safetensors"
_MEAN, _SPREAD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
"""ImageNet's."""


class ResNetConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pixels: Width = 64
    grid: Width = 4
    channels: Width = 8
    language: Width = 16
    ordered: bool = False
    """Whether pairs of words are hashed too. A residual that was trained without them cannot read them."""


class ResNetEncoder(nn.Module):
    """Each frame becomes a coarse grid of a few mixed channels, which keeps where things are.

    The instruction's words are hashed, so that a residual can tell instructions apart.
    """

    def __init__(self, spec: RobotSpec, config: ResNetConfig) -> None:
        from torchvision.models import resnet18  # Importing it takes a second.

        super().__init__()
        self.spec, self.config = spec, config
        self.trunk = nn.Sequential(OrderedDict(list(resnet18().named_children())[:6]))
        mix = np.linalg.qr(np.random.default_rng(0).standard_normal((128, config.channels)))[0]
        self.mix = nn.Buffer(torch.tensor(mix.round(4), dtype=torch.float32).contiguous())
        self.size = len(spec.cameras) * config.channels * config.grid**2 + config.language

    @torch.inference_mode()
    def encode(self, images: Images, instruction: str) -> Array:
        require_frames(self.spec, images)
        size = (self.config.pixels, self.config.pixels)
        views = [torch.tensor(images[camera.name]).permute(2, 0, 1)[None] for camera in self.spec.cameras]
        frames = torch.cat(
            [nn.functional.interpolate(v, size, mode="bilinear", antialias=True) for v in views]
        )
        cells = nn.functional.adaptive_avg_pool2d(
            self.trunk((frames / 255 - _MEAN) / _SPREAD), self.config.grid
        )
        cells = nn.functional.layer_norm(cells.permute(0, 2, 3, 1), (len(self.mix),)) @ self.mix
        return np.concatenate([cells.flatten().numpy() / 2, self._hash(instruction)], dtype=np.float32)

    def _hash(self, instruction: str) -> Array:
        terms = words(instruction) + word_pairs(instruction) * self.config.ordered
        seeds = [zlib.crc32(term.encode()) for term in terms]
        signs = [[1 - 2 * (seed >> bit & 1) for bit in range(self.config.language)] for seed in seeds]
        return np.reshape(signs, (-1, self.config.language)).sum(axis=0) / max(1, len(seeds)) ** 0.5


def pretrained_resnet(source: str, spec: RobotSpec) -> ResNetEncoder:
    """`source` is a hub id or a folder, with a ResNet-18 under torchvision's or timm's names."""
    path = locate_model(source, _WEIGHTS)
    encoder = ResNetEncoder(spec, ResNetConfig(ordered=True))
    try:
        weights, wanted = safetensors.torch.load_file(path), encoder.trunk.state_dict()
        load_weights(encoder.trunk, {name: weights[name].numpy() for name in wanted if name in weights})
    except (InputError, safetensors.SafetensorError) as error:
        raise InputError(f"{source} is not a ResNet-18: {error}") from error
    return encoder.eval()
