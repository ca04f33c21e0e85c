"""Frames and an instruction to a short feature vector. The VLA, residual and reward model share it."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import msgspec
import torch
from torch import nn

from robot_rl.core.bounds import Width
from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.policies.layers import mlp
from robot_rl.policies.scaling import pixels, stack_frames

LANGUAGE, _CHANNELS = 16, 32


class EncoderConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    vocabulary: tuple[str, ...]
    keypoints: Width = 8
    features: Width = 24


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def vocabulary_of(instructions: Iterable[str]) -> tuple[str, ...]:
    """Their words and, if only the order of words tells two of them apart, their runs of three words."""
    sentences = {tuple(words(instruction)) for instruction in instructions}
    terms = {word for sentence in sentences for word in sentence or [""]}  # "" matches only no instruction.
    if len(set(map(frozenset, sentences))) < len(sentences):
        terms |= {" ".join(sentence[i : i + 3]) for sentence in sentences for i in range(len(sentence) - 2)}
    return tuple(sorted(terms))


class Encoder(nn.Module):
    def __init__(self, spec: RobotSpec, config: EncoderConfig) -> None:
        super().__init__()
        self.spec, self.config = spec, config
        self.language = nn.Linear(len(config.vocabulary), LANGUAGE)
        nn.init.normal_(self.language.weight, std=0.5)
        self.cameras = nn.ModuleList(Keypoints(config.keypoints) for _ in spec.cameras)
        points = 4 * config.keypoints * len(spec.cameras)
        self.fuse = mlp(points, 256, 256, config.features)
        self.size = config.features + points

    def bag_of_words(self, instructions: Sequence[str]) -> torch.Tensor:
        """Which terms of the vocabulary each instruction has. Other words are ignored."""
        vocabulary = self.config.vocabulary
        sentences = (f" {' '.join(words(instruction))} " for instruction in instructions)
        bags = [[f" {term} " in sentence for term in vocabulary] for sentence in sentences]
        for instruction, bag in zip(instructions, bags, strict=True):
            if not any(bag):
                raise InputError(
                    f"the policy knows no word of {instruction!r}; it knows {', '.join(vocabulary)}"
                )
        return torch.tensor(bags, dtype=torch.float32)

    def forward(self, frames: torch.Tensor, bags: torch.Tensor) -> torch.Tensor:
        """The fused features, then the keypoints. `frames` is uint8, (batch, cameras, height, width, 3).

        The VLA reads only the first. Fusing assumes the camera mounts of pretraining and the keypoints
        do not, so whatever learns on another robot gets both.
        """
        points = self.keypoints(frames, bags)
        return torch.cat([self.fuse(points), points], dim=1)

    def keypoints(self, frames: torch.Tensor, bags: torch.Tensor) -> torch.Tensor:
        language = self.language(bags)
        return torch.cat([camera(pixels(frames[:, i]), language) for i, camera in enumerate(self.cameras)], 1)

    @torch.inference_mode()
    def encode(self, images: Images, instruction: str) -> Array:
        frames = torch.from_numpy(stack_frames(self.spec, images))
        return self(frames[None], self.bag_of_words([instruction]))[0].numpy()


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
    """Four numbers for each of (batch, keypoints, rows, columns): the centres, the spreads, the peaks."""
    grid = _grid(*maps.shape[2:]).to(maps.device)
    logits = 2 * maps.flatten(2)
    attention = logits.softmax(dim=2)
    centre = attention @ grid
    # The spread tells an object's size, and so its distance; the peak tells if it is in view at all.
    spread = (attention @ grid.square().sum(1) - centre.square().sum(2) + 1e-3).sqrt()
    return torch.cat([2 * centre.flatten(1), 2 * spread, logits.logsumexp(dim=2) / 10], dim=1)


@cache
@torch.inference_mode(False)  # Training uses it too.
def _grid(rows: int, columns: int) -> torch.Tensor:
    return torch.cartesian_prod(torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns))


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
