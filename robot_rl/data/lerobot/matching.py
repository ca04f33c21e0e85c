"""Whether a LeRobot dataset was recorded on this robot, and its numbers as the robot orders them."""

import math
import re

import numpy as np

from robot_rl.core.channels import positions
from robot_rl.core.errors import InputError
from robot_rl.core.fit import unit_mismatch
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images
from robot_rl.data.lerobot.columns import require_steady
from robot_rl.data.lerobot.dataset import DatasetEpisode
from robot_rl.data.lerobot.info import ACTION, POSITION, STATE, Info

_SCALE = 20.0
"""Deltas that add up to so many times less than the robot moved are in larger units."""
_ASTRAY = 0.1
"""Of a position's range."""


def require_fit(source: str, info: Info, spec: RobotSpec) -> None:
    def mismatch(field: str, found: object, wanted: object) -> InputError:
        return InputError(f"{source} does not fit the robot: {field} is {found!r}, the robot's is {wanted!r}")

    if not math.isclose(info.fps, spec.rate_hz, rel_tol=1e-3):
        raise mismatch("fps", info.fps, spec.rate_hz)
    if _family(info.robot_type or "") and _family(spec.name) not in ("", _family(info.robot_type or "")):
        raise mismatch("robot_type", info.robot_type, spec.name)
    for key, channels in ((STATE, spec.state), (ACTION, spec.action)):
        if key not in info.features:
            raise InputError(f"{source} does not fit the robot: it has no {key}")
        wanted = [channel.name for channel in channels]
        names = _names(info, key, wanted)
        if key == STATE and set(wanted) <= set(names):
            continue  # Further sensors are left out.
        if (shape := info.features[key].shape) != (len(channels),):
            raise mismatch(f"the shape of {key}", list(shape), [len(channels)])
        for index, name in enumerate(names if sorted(names) != sorted(wanted) else ()):
            if name != wanted[index]:
                raise mismatch(f"the name of {key}[{index}]", name, wanted[index])


def states_and_actions(episode: DatasetEpisode, info: Info, spec: RobotSpec) -> tuple[Array, Array]:
    """In the robot's order. A dataset that names no channels is taken to be in that order."""
    if episode.length < 2:
        raise InputError("one frame shows no step")
    require_steady(episode.times, info.fps)
    states, actions = (
        _ordered(episode, info, key, [channel.name for channel in channels])
        for key, channels in ((STATE, spec.state), (ACTION, spec.action))
    )
    # Some converters fill the action with the same frame's state, which says "stay" while the robot moves.
    measured = states[:, [spec.state_index(channel.measured) for channel in spec.action]]
    copied = (actions == measured).all(axis=0) & [channel.mode == "absolute" for channel in spec.action]
    actions = np.where(copied, np.concatenate([measured[1:], measured[-1:]]), actions)
    if cause := unit_mismatch(spec, states, actions) or _unrelated(spec, measured, actions):
        raise InputError(f"its units are not the robot's: {cause}")
    return states, actions


def _unrelated(spec: RobotSpec, measured: Array, actions: Array) -> str:
    """Whether the actions are not what moved the robot: deltas in other units, or deltas for positions."""
    for channel, placed, state, action in zip(
        spec.action, positions(spec), measured.T, actions.T, strict=True
    ):
        width, asked, made = channel.high - channel.low, np.abs(action).sum(), np.ptp(state)
        if channel.mode == "delta" and made > max(width, _SCALE * asked) and asked:
            return f"action {channel.name} adds up to {asked:.3g}, and {channel.measured} moves by {made:.3g}"
        if placed and (away := np.median(np.abs(action[:-1] - state[1:]))) > max(_ASTRAY * width, made):
            return f"action {channel.name} stays {away:.3g} {channel.unit} from where the robot then is"
    return ""


def _ordered(episode: DatasetEpisode, info: Info, key: str, wanted: list[str]) -> Array:
    values, names = episode.numbers(key).astype(np.float32), _names(info, key, wanted) or wanted
    if values.shape[1] != len(names):
        raise InputError(f"{key} has {values.shape[1]} numbers, the robot's has {len(wanted)}")
    values = values[:, [names.index(name) for name in wanted]]
    for frame, _ in np.argwhere(~np.isfinite(values)):
        raise InputError(f"{key} is not finite in frame {frame}")
    return values


def _names(info: Info, key: str, robots: list[str]) -> list[str]:
    return [
        name if name in robots else name.removesuffix(POSITION) for name in info.features[key].channels or ()
    ]


def _family(robot_type: str) -> str:
    """Of one of LeRobot's arms, whose joints have the same names whatever their build."""
    return re.sub(r"so10[01]", "so", robot_type) if robot_type.endswith("_follower") else ""


def require_size(images: Images, spec: RobotSpec) -> None:
    for camera in spec.cameras:
        height, width, _ = images[camera.name].shape
        if (width, height) != (camera.width, camera.height):
            raise InputError(
                f"camera {camera.name} is {width} by {height}, "
                f"the robot's is {camera.width} by {camera.height}"
            )
