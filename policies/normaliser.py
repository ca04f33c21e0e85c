"""The one path from a robot's units and pixels to a network's inputs, and back."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from robot_rl.core.errors import InputError
from robot_rl.core.spec import ActionChannel, RobotSpec, StateChannel
from robot_rl.core.types import Array, Images
from robot_rl.data.frames import square


class Normaliser:
    """Maps states and actions to about -1..1 by the ranges in the spec. Takes one row or a batch."""

    def __init__(self, spec: RobotSpec) -> None:
        self._state_centre, self._state_radius = _centre_and_radius(spec.state)
        self._action_centre, self._action_radius = _centre_and_radius(spec.action)
        self._measured = [spec.state_index(c.measured) for c in spec.action]
        self._setpoint = [spec.state_index(c.setpoint or c.measured) for c in spec.action]
        self.state_size = len(spec.state) + len(spec.action)

    def state(self, state: Array) -> Array:
        """The state, then each action's tracking error, which is too small to see at the state's scale."""
        error = (state[..., self._setpoint] - state[..., self._measured]) / self._action_radius
        return np.concatenate([(state - self._state_centre) / self._state_radius, error], axis=-1)

    def observation(self, features: Array, state: Array, base: Array) -> Array:
        """The input of a residual on a frozen encoder, and of its critics. It ends with the base action."""
        return np.concatenate([features, self.state(state), self.action(base)], axis=-1, dtype=np.float32)

    def movement(self, state: Array, future: Array) -> Array:
        """How far each action's channel moves from `state` to `future`, in half its action range."""
        return (future - state)[..., self._measured] / self._action_radius

    def action(self, action: Array) -> Array:
        return (action - self._action_centre) / self._action_radius

    def change(self, scaled: Array) -> Array:
        """A scaled difference between two actions, in the robot's units."""
        return scaled * self._action_radius

    def command(self, scaled: Array) -> Array:
        return scaled * self._action_radius + self._action_centre


def require_frames(spec: RobotSpec, images: Images) -> None:
    for camera in spec.cameras:
        wanted = (camera.height, camera.width, 3)
        found = images[camera.name].shape if camera.name in images else "no frame"
        if found != wanted:
            raise InputError(f"camera {camera.name!r} gave {found}, but its spec says {wanted}")


def stack_frames(spec: RobotSpec, images: Images) -> Array:
    """Frames in the spec's camera order, as (cameras, height, width, 3), at the smallest camera's size."""
    require_frames(spec, images)
    size = min(((camera.width, camera.height) for camera in spec.cameras), key=math.prod)
    frames = (images[camera.name] for camera in spec.cameras)
    return np.stack(
        [
            f if f.shape[1::-1] == size else np.asarray(Image.fromarray(f).resize(size, Image.Resampling.BOX))
            for f in frames
        ]
    )


def square_frames(
    spec: RobotSpec, images: Images, pixels: int, resampling: Image.Resampling | None = None
) -> Array:
    """uint8 of shape (cameras, pixels, pixels, 3), whatever the cameras' sizes. By default as `square`."""
    require_frames(spec, images)
    frames = (images[camera.name] for camera in spec.cameras)
    if resampling is None:
        return np.stack([square(frame, pixels) for frame in frames])
    return np.stack([np.asarray(Image.fromarray(f).resize((pixels, pixels), resampling)) for f in frames])


def _centre_and_radius(channels: Sequence[StateChannel | ActionChannel]) -> tuple[Array, Array]:
    low, high = np.array([(channel.low, channel.high) for channel in channels], np.float32).T
    return (high + low) / 2, (high - low) / 2
