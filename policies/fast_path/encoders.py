"""A bundle's encoders as the robot runs them: one observation's frames and instruction to its features."""

from collections.abc import Callable, Mapping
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
    FREE,
    HIDDEN,
    LANGUAGE,
    FittedConfig,
    KeypointConfig,
    stored_keypoints,
)
from robot_rl.policies.units import Units

type _Camera = Callable[[Array, Array], Array]
"""From a uint8 frame and the instruction's embedding to keypoints."""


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
        with building(weights) as build:
            self._language = build.linear("language", len(config.vocabulary), LANGUAGE)
            self._cameras = [self._camera(build, f"cameras.{i}") for i in range(len(spec.cameras))]
            self._fuse = build.mlp("fuse", points, HIDDEN, HIDDEN, config.features)

    def encode(self, images: Images, instruction: str) -> Array:
        frames = self.config.pictures(self.spec, images)
        language = self._language(bag_of_words(self.config.vocabulary, instruction))
        return _features(self._cameras, self._fuse, frames, language)

    def _camera(self, build: LayerBuilder, name: str) -> _Camera:
        see = chain(_block(build, f"{name}.see.0", 3, 16, 4, 2), _block(build, f"{name}.see.1", 16, 32, 4, 2))
        film, find = build.linear(f"{name}.film", LANGUAGE, 64), _block(build, f"{name}.find.0", 32, 32, 3)
        weight = build.take(f"{name}.find.1.weight", self.config.keypoints, 32, 1, 1)[:, :, 0, 0].T
        offset = build.take(f"{name}.find.1.bias", self.config.keypoints)

        def keypoints(frame: Array, language: Array) -> Array:
            gain, bias = film(language).reshape(2, -1)
            seen = relu(see(frame.astype(np.float32) / 127.5 - 1) * (1 + gain) + bias)
            return spatial_softmax(find(seen) @ weight + offset)

        return keypoints


class NumpyFittedEncoder:
    """Runs the weights of a `FittedEncoder`, with its imitation head."""

    def __init__(self, spec: RobotSpec, config: FittedConfig, weights: Mapping[str, Array]) -> None:
        points, actions, state = 4 * config.keypoints * len(spec.cameras), len(spec.action), len(spec.state)
        self.spec, self.config, self.units = spec, config, Units(spec)
        self.size, self.summary_size = config.features + points, 2 * actions + FREE + state
        with building(weights) as build:
            self._language = build.linear("language", 2 * BUCKETS, LANGUAGE)
            self._cameras = [self._camera(build, f"cameras.{i}") for i in range(len(spec.cameras))]
            self._fuse = build.mlp("fuse", points, HIDDEN, config.features)
            self._locate = build.mlp("locate", points + state, HIDDEN, HIDDEN, 2 * actions + FREE)
            self._head = build.mlp("head", self.summary_size, HIDDEN, HIDDEN, actions)
            self.drives = bool(build.take("drives"))
            for name, array in self.units.arrays().items():
                array[:] = build.take(name, len(array))
            build.linear("readout", config.features, state + 2)  # Only training reads these two.
            build.take("fits")

    def encode(self, images: Images, instruction: str) -> Array:
        frames = square_frames(self.spec, images, self.config.pixels)
        return _features(self._cameras, self._fuse, frames, self._language(hashed(instruction)))

    def read(self, features: Array, state: Array) -> tuple[Array, Array]:
        """The summary, and the head's action in `units`, for one tick or many."""
        state = self.units.state(state)
        located = self._locate(np.concatenate([features[..., self.config.features :], state], axis=-1))
        summary = np.concatenate([located, state], axis=-1)
        return summary, self.units.bound(self._head(summary))

    def _camera(self, build: LayerBuilder, name: str) -> _Camera:
        shapes = (3, 16, 4, 2), (16, 32, 4, 2), (32, 16, 3, 1)
        see = chain(*(_block(build, f"{name}.see.{i}", *shape) for i, shape in enumerate(shapes)))
        queries = build.linear(f"{name}.queries", LANGUAGE, self.config.keypoints * 16)
        return lambda frame, language: spatial_softmax(
            see(frame.astype(np.float32) - 128) @ queries(language).reshape(-1, 16).T
        )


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
    return chain(build.convolution(f"{name}.0", f"{name}.1", *shape), relu)


def _features(cameras: list[_Camera], fuse: Layer, frames: Array, language: Array) -> Array:
    points = np.concatenate([see(frame, language) for see, frame in zip(cameras, frames, strict=True)])
    return np.concatenate([fuse(points), points])
