"""The kinds of a bundle's parts and their settings. Nothing here needs PyTorch."""

import msgspec
import numpy as np

from robot_rl.core.bounds import Positive, Size, Width
from robot_rl.core.channels import positions
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.normaliser import square_frames, stack_frames

MLP, COMPACT, KEYPOINTS = "mlp", "compact_vla", "keypoint_encoder"
FITTED = "fitted_encoder"
"""The name, and the kind, of the part that a run fits to its own frames."""
NO_ENCODER = Part("none", {}, {})

LANGUAGE, HIDDEN, FREE = 16, 256, 16
"""The sizes of an instruction's embedding, an encoder's hidden layers, and a summary's unlabelled part."""
FITTED_CHANNELS, FITTED_HIDDEN = 16, 128
FITTED_CONVOLUTIONS = (3, FITTED_CHANNELS, 6, 4), *[(FITTED_CHANNELS, FITTED_CHANNELS, 3, 1)] * 2
"""Each layer's inputs, outputs, kernel and stride. A finer first layer is slower, and locates no better."""
LAYOUT_GRID = 6
"""The side of the blurred starting picture that the fitted encoder learns to recall."""
FUTURE_S = 0.1, 0.3, 0.6, 1.0
"""In training, a fitted encoder also predicts the mean action between each two of these times."""


class ResidualConfig(msgspec.Struct, frozen=True):
    """The recipe's `[residual]` section. `scale` bounds the residual, where an action spans -1..1."""

    hidden: Size = 128
    scale: Positive = 2.0


class KeypointConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The shape of the compact VLA's encoder."""

    vocabulary: tuple[str, ...]
    keypoints: Width = 8
    features: Width = 24
    pixels: Width | None = 64
    """Larger frames are shrunk to a square of this side. With None, they keep the smallest camera's size."""

    def shrinks_to(self, spec: RobotSpec) -> int | None:
        """`pixels`, if a camera of this robot is larger."""
        longest = max((max(camera.width, camera.height) for camera in spec.cameras), default=0)
        return self.pixels if self.pixels and longest > self.pixels else None

    def pictures(self, spec: RobotSpec, images: Images) -> Array:
        """The encoder's input: uint8, of shape (cameras, height, width, 3)."""
        pixels = self.shrinks_to(spec)
        return square_frames(spec, images, pixels) if pixels else stack_frames(spec, images)


class FittedConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The shape of the encoder that a run fits."""

    pixels: Width = 64
    keypoints: Width = 12
    features: Width = 32
    reach: Positive = 2.0
    """The most by which head and residual together change the base action, where an action spans -1..1."""


class Wiring(msgspec.Struct, frozen=True):
    """Which state channels a small policy reads, and how its outputs become actions."""

    inputs: tuple[str, ...]
    """State channels, by name."""
    rest: tuple[float, ...]
    """The action at an output of 0."""
    scale: tuple[float, ...]
    """How far an output of 1 moves each action."""


class MlpConfig(Wiring, frozen=True):
    """The shape of a small policy."""

    hidden: tuple[Width, ...] = ()


def stored_keypoints(bundle: Bundle) -> tuple[Part, KeypointConfig]:
    """An encoder that states no size was trained at its cameras'."""
    part, config = bundle.part("encoder", KEYPOINTS, KeypointConfig)
    return part, config if "pixels" in part.config else msgspec.structs.replace(config, pixels=None)


def cloning_pixels(start: Bundle) -> int | None:
    """The square to which frames are shrunk for training this policy, or a new one if it has no parts."""
    if not start.parts:
        return KeypointConfig(()).shrinks_to(start.spec)
    return stored_keypoints(start)[1].shrinks_to(start.spec) if start.kind("vla") == COMPACT else None


def centred(spec: RobotSpec) -> Wiring:
    """Reads the whole state, and spans each action's range from -1 to 1."""
    rest, scale = zip(*(((c.high + c.low) / 2, (c.high - c.low) / 2) for c in spec.action), strict=True)
    return Wiring(tuple(channel.name for channel in spec.state), rest, scale)


def blank_bundle(spec: RobotSpec) -> Bundle:
    """Its policy keeps each position where it is, and gives any other action the middle of its range."""
    config = MlpConfig(*msgspec.structs.astuple(centred(spec)))
    rest, scale = np.array([config.rest, config.scale], np.float32)
    weight, bias = np.zeros((len(rest), len(spec.state)), np.float32), np.zeros_like(rest)
    for row in np.flatnonzero(positions(spec)):
        column = spec.state_index(spec.action[row].setpoint or spec.action[row].measured)
        low, high = spec.state[column].low, spec.state[column].high
        weight[row, column] = (high - low) / 2 / scale[row]
        bias[row] = ((high + low) / 2 - rest[row]) / scale[row]
    policy = Part(MLP, msgspec.to_builtins(config), {"net.0.weight": weight, "net.0.bias": bias})
    return Bundle(spec, {"encoder": NO_ENCODER, "vla": policy})
