"""The fast path's encoder for a policy that brings none: the first half of a pretrained ResNet-18."""

import zlib
from collections.abc import Mapping
from functools import cache

import msgspec
import numpy as np
from PIL import Image

from robot_rl.core.bounds import Width
from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.data.arrays import read_arrays
from robot_rl.data.bundle import Part
from robot_rl.data.hub import locate_model
from robot_rl.policies.encoders.language import word_pairs, words
from robot_rl.policies.fast_path.layers import (
    Layer,
    LayerBuilder,
    building,
    chain,
    relu,
    standardise,
    windows,
)
from robot_rl.policies.normaliser import square_frames

RESNET, RESNET_KIND = "timm/resnet18.a1_in1k", "resnet_encoder"
_WEIGHTS, _TRUNK = "model.safetensors", ("conv1.", "bn1.", "layer1.", "layer2.")
_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
"""ImageNet's."""


class ResNetConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The shape of a `ResNetEncoder`."""

    pixels: Width = 64
    grid: Width = 4
    channels: Width = 8
    language: Width = 16
    ordered: bool = False
    """Whether pairs of words are hashed too. A residual that was trained without them cannot read them."""


class ResNetEncoder:
    """Each frame becomes a coarse grid of a few mixed channels, which keeps where things are.

    The instruction's words are hashed, so that a residual can tell instructions apart.
    """

    def __init__(self, spec: RobotSpec, config: ResNetConfig, weights: Mapping[str, Array]) -> None:
        self.spec, self.config = spec, config
        self.size = len(spec.cameras) * config.channels * config.grid**2 + config.language
        with building(weights) as build:
            self._mix = build.take("mix", 128, config.channels)
            self._trunk = chain(
                build.convolution("trunk.conv1", "trunk.bn1", 3, 64, 7, 2),
                lambda x: windows(relu(x), 3, 2).max(axis=(3, 4)),
                _basic_block(build, "trunk.layer1.0", 64, 64),
                _basic_block(build, "trunk.layer1.1", 64, 64),
                _basic_block(build, "trunk.layer2.0", 64, 128),
                _basic_block(build, "trunk.layer2.1", 128, 128),
            )

    def encode(self, images: Images, instruction: str) -> Array:
        frames = square_frames(self.spec, images, self.config.pixels, Image.Resampling.BILINEAR)
        maps = self._trunk((frames.astype(np.float32) / 255 - _MEAN) / _SPREAD)
        pool = _pooling(maps.shape[1], self.config.grid)
        cells = standardise(pool @ (pool @ maps).swapaxes(1, 2)).swapaxes(1, 2) @ self._mix
        return np.concatenate([cells.ravel() / 2, self._hash(instruction)], dtype=np.float32)

    def _hash(self, instruction: str) -> Array:
        terms = words(instruction) + word_pairs(instruction) * self.config.ordered
        seeds = [zlib.crc32(term.encode()) for term in terms]
        signs = [[1 - 2 * (seed >> bit & 1) for bit in range(self.config.language)] for seed in seeds]
        return np.reshape(signs, (-1, self.config.language)).sum(axis=0) / max(1, len(seeds)) ** 0.5


def resnet_part(source: str, spec: RobotSpec) -> Part:
    """`source` is a hub id or a folder, with a ResNet-18 under torchvision's or timm's names."""
    path, config = locate_model(source, _WEIGHTS), ResNetConfig(ordered=True)
    mix = np.linalg.qr(np.random.default_rng(0).standard_normal((128, config.channels)))[0]
    weights = {"mix": np.ascontiguousarray(mix.round(4), np.float32)}
    try:
        for name, array in read_arrays(path.read_bytes()).items():
            if name.startswith(_TRUNK):
                weights[f"trunk.{name}"] = array.astype(np.float32 if array.ndim else np.int64)
        ResNetEncoder(spec, config, weights)
    except InputError as error:
        raise InputError(f"{source} is not a ResNet-18: {error}") from error
    return Part(RESNET_KIND, msgspec.to_builtins(config), weights)


def _basic_block(build: LayerBuilder, name: str, inputs: int, outputs: int) -> Layer:
    """A block that widens the image also halves its size."""
    stride = outputs // inputs
    first = build.convolution(f"{name}.conv1", f"{name}.bn1", inputs, outputs, 3, stride)
    second = build.convolution(f"{name}.conv2", f"{name}.bn2", outputs, outputs, 3)
    shortcut = chain()
    if stride > 1:
        shortcut = build.convolution(
            f"{name}.downsample.0", f"{name}.downsample.1", inputs, outputs, 1, stride
        )
    return lambda x: relu(second(relu(first(x))) + shortcut(x))


@cache
def _pooling(size: int, cells: int) -> Array:
    """PyTorch's adaptive average pooling along one axis, as a matrix of (cells, size)."""
    edges, index = np.arange(cells + 1)[:, None] * size / cells, np.arange(size)
    inside = (np.floor(edges[:-1]) <= index) & (index < np.ceil(edges[1:]))
    return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
