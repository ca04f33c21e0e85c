"""Whether a LeRobot dataset was recorded on this robot, and its numbers as the robot orders them."""

import math

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.data.dataset import DatasetEpisode
from robot_rl.data.dataset_metadata import ACTION, STATE, Info


def require_fit(source: str, info: Info, spec: RobotSpec) -> None:
    def mismatch(field: str, found: object, wanted: object) -> InputError:
        return InputError(f"{source} does not fit the robot: {field} is {found!r}, the robot's is {wanted!r}")

    if not math.isclose(info.fps, spec.rate_hz, rel_tol=1e-3):
        raise mismatch("fps", info.fps, spec.rate_hz)
    cameras = [camera.name for camera in spec.cameras]
    if not set(cameras) <= set(info.cameras):
        raise mismatch("the list of cameras", list(info.cameras), cameras)
    for key, channels in ((STATE, spec.state), (ACTION, spec.action)):
        if key not in info.features:
            raise InputError(f"{source} does not fit the robot: it has no {key}")
        feature = info.features[key]
        if feature.shape != (len(channels),):
            raise mismatch(f"the shape of {key}", list(feature.shape), [len(channels)])
        names, wanted = feature.channels or (), [channel.name for channel in channels]
        for index, name in enumerate(names if sorted(names) != sorted(wanted) else ()):
            if name != wanted[index]:
                raise mismatch(f"the name of {key}[{index}]", name, wanted[index])


def states_and_actions(episode: DatasetEpisode, info: Info, spec: RobotSpec) -> tuple[Array, Array]:
    """In the robot's order. A dataset that names no channels is taken to be in that order."""
    if episode.length < 2:
        raise InputError("one frame shows no step")
    states, actions = (episode.numbers(key).astype(np.float32) for key in (STATE, ACTION))
    for key, values, size in ((STATE, states, len(spec.state)), (ACTION, actions, len(spec.action))):
        if values.shape[1] != size:
            raise InputError(f"{key} has {values.shape[1]} numbers, the robot's has {size}")
        for frame, _ in np.argwhere(~np.isfinite(values)):
            raise InputError(f"{key} is not finite in frame {frame}")
    if names := info.features[STATE].channels:
        states = states[:, [names.index(channel.name) for channel in spec.state]]
    if names := info.features[ACTION].channels:
        actions = actions[:, [names.index(channel.name) for channel in spec.action]]
    # A dataset states no units. A leader arm may overshoot a little, but degrees for radians overshoot a lot.
    for channel, values in zip(spec.action, actions.T, strict=True):
        width = channel.high - channel.low
        for value in values[(values < channel.low - width) | (values > channel.high + width)]:
            raise InputError(
                f"action {channel.name} is {value:g}, far outside the robot's "
                f"{channel.low:g} to {channel.high:g} {channel.unit}; are the units the same?"
            )
    return states, actions


def require_size(images: Images, spec: RobotSpec) -> None:
    for camera in spec.cameras:
        height, width, _ = images[camera.name].shape
        if (width, height) != (camera.width, camera.height):
            raise InputError(
                f"camera {camera.name} is {width} by {height}, "
                f"the robot's is {camera.width} by {camera.height}"
            )
