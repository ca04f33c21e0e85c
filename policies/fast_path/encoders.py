"""A bundle's encoders as the robot runs them: one observation's frames and instruction to its features."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.data.bundle import Bundle
from robot_rl.policies.encoders.language import BUCKETS, bag_of_words, hashed
from robot_rl.policies.fast_path.layers import Layer, LayerBuilder, building, chain, relu, spatial_softmax
from robot_rl.policies.fast_path.resnet import RESNET_KIND, ResNetConfig, ResNetEncoder
from robot_rl.policies.normaliser import square_frames
from robot_rl.policies.parts import (
    FITTED,
    FITTED_CHANNELS,
    FITTED_CONVOLUTIONS,
    FITTED_HIDDEN,
    FREE,
    FUTURE_S,
    HIDDEN,
    LANGUAGE,
    LAYOUT_GRID,
    FittedConfig,
    KeypointConfig,
    stored_keypoints,
)
from robot_rl.policies.units import Units

_CAMERA = "cameras.{camera}"


class FrameEncoder(Protocol):
    """What gives the residual and the reward model `size` features of an observation."""

    spec: RobotSpec
    size: int

    def encode(self, images: Images, instruction: str) -> Array: ...


class NoEncoder:
    """For a policy that has no use for cameras."""

    size = 0

    def __init__(self, spec: RobotSpec) -> None:
        self.spec = spec

    def encode(self, images: Images, instruction: str) -> Array:
        return np.zeros(0, np.float32)


class NumpyKeypointEncoder:
    """Runs the weights of a `KeypointEncoder`."""

    def __init__(self, spec: RobotSpec, config: KeypointConfig, weights: Mapping[str, Array]) -> None:
        points = 4 * config.keypoints * len(spec.cameras)
        self.spec, self.config, self.size = spec, config, config.features + points
        with building(weights, len(spec.cameras)) as build:
            self._language = build.linear("language", len(config.vocabulary), LANGUAGE)
            self._see = chain(_block(build, "see.0", 3, 16, 4, 2), _block(build, "see.1", 16, 32, 4, 2))
            self._film = build.linear(f"{_CAMERA}.film", LANGUAGE, 64)
            self._find = _block(build, "find.0", 32, 32, 3)
            weight = build.take(f"{_CAMERA}.find.1.weight", config.keypoints, 32, 1, 1)
            self._weight = weight[:, None, :, :, 0, 0].swapaxes(2, 3)
            self._offset = build.take(f"{_CAMERA}.find.1.bias", config.keypoints)[:, None, None]
            self._fuse = build.mlp("fuse", points, HIDDEN, HIDDEN, config.features)

    def encode(self, images: Images, instruction: str) -> Array:
        frames = self.config.pictures(self.spec, images)
        language = self._language(bag_of_words(self.config.vocabulary, instruction))
        gain, bias = self._film(language).reshape(len(frames), 2, 1, 1, -1).swapaxes(0, 1)
        seen = relu(self._see(frames.astype(np.float32) / 127.5 - 1) * (1 + gain) + bias)
        return _features(self._find(seen) @ self._weight + self._offset, self._fuse)


class NumpyFittedEncoder:
    """Runs the weights of a `FittedEncoder`, with its imitation head."""

    def __init__(self, spec: RobotSpec, config: FittedConfig, weights: Mapping[str, Array]) -> None:
        points, actions, state = 4 * config.keypoints * len(spec.cameras), len(spec.action), len(spec.state)
        self.spec, self.config, self.units = spec, config, Units(spec)
        self.size, self.summary_size = config.features + points, 2 * actions + FREE + state
        with building(weights, len(spec.cameras)) as build:
            self._language = build.linear("language", 2 * BUCKETS, LANGUAGE)
            self._see = chain(
                *(_block(build, f"see.{i}", *shape) for i, shape in enumerate(FITTED_CONVOLUTIONS))
            )
            self._queries = build.linear(f"{_CAMERA}.queries", LANGUAGE, config.keypoints * FITTED_CHANNELS)
            self._fuse = build.mlp("fuse", points, FITTED_HIDDEN, config.features)
            self._locate = build.mlp(
                "locate", points + state, FITTED_HIDDEN, FITTED_HIDDEN, 2 * actions + FREE
            )
            self._head = build.mlp("head", self.summary_size, FITTED_HIDDEN, FITTED_HIDDEN, actions)
            self.drives = bool(build.take("drives"))
            for name, array in self.units.arrays().items():
                array[:] = build.take(name, len(array))
            build.linear("readout", config.features, state + 2)  # Only training reads these four.
            build.mlp("future", self.summary_size, FITTED_HIDDEN, (len(FUTURE_S) - 1) * actions)
            build.mlp("layout", points, FITTED_HIDDEN, len(spec.cameras) * 3 * LAYOUT_GRID**2)
            build.take("fits")

    def encode(self, images: Images, instruction: str) -> Array:
        frames = square_frames(self.spec, images, self.config.pixels)
        language = self._language(hashed(instruction))
        queries = self._queries(language).reshape(len(frames), 1, -1, FITTED_CHANNELS)
        return _features(self._see(frames.astype(np.float32) - 128) @ queries.swapaxes(2, 3), self._fuse)

    def read(self, features: Array, state: Array) -> tuple[Array, Array]:
        """The summary, and the head's action in `units`, for one tick or many."""
        state = self.units.state(state)
        located = self._locate(np.concatenate([features[..., self.config.features :], state], axis=-1))
        summary = np.concatenate([located, state], axis=-1)
        return summary, self.units.bound(self._head(summary))


def load_encoder(bundle: Bundle) -> FrameEncoder:
    """The bundle's frozen encoder, of any kind."""
    if bundle.kind("encoder") == "none":
        return NoEncoder(bundle.spec)
    if bundle.kind("encoder") == RESNET_KIND:
        part, resnet = bundle.part("encoder", RESNET_KIND, ResNetConfig)
        return ResNetEncoder(bundle.spec, resnet, part.weights)
    part, config = stored_keypoints(bundle)
    return NumpyKeypointEncoder(bundle.spec, config, part.weights)


def load_fitted_encoder(bundle: Bundle) -> NumpyFittedEncoder:
    part, config = bundle.part(FITTED, FITTED, FittedConfig)
    return NumpyFittedEncoder(bundle.spec, config, part.weights)


def _block(build: LayerBuilder, name: str, *shape: int) -> Layer:
    return chain(build.convolution(f"{_CAMERA}.{name}.0", f"{_CAMERA}.{name}.1", *shape), relu)


def _features(maps: Array, fuse: Layer) -> Array:
    points = spatial_softmax(maps).ravel()
    return np.concatenate([fuse(points), points])
