"""A twin's starting pose, as a robot option."""

from collections.abc import Sequence

import msgspec
import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.spec import StateChannel
from robot_rl.core.types import Array


def read_pose(given: object, channels: Sequence[StateChannel]) -> Array | None:
    """None if it is empty."""
    try:
        pose = msgspec.convert(given, list[float])
    except msgspec.ValidationError as error:
        raise InputError(f"the robot option start: {error}") from error
    if len(pose) not in (0, len(channels)):
        raise InputError(f"the robot option start must be {', '.join(c.name for c in channels)}")
    for value, channel in zip(pose, channels, strict=False):
        if not channel.low <= value <= channel.high:
            raise InputError(
                f"the robot option start needs {channel.name} from {channel.low:g} to {channel.high:g}"
            )
    return np.array(pose) if pose else None


def written_pose(state: Array, channels: Sequence[StateChannel]) -> list[float]:
    """The first of the state's channels. A measured value may lie a little outside its range."""
    return [min(max(round(float(v), 4), c.low), c.high) for v, c in zip(state, channels, strict=False)]
