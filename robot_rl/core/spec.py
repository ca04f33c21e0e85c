"""What a robot senses and accepts: the contract between a robot, a bundle and a learner."""

import math
from typing import Annotated, Literal

import msgspec

from robot_rl.core.compare import first_difference
from robot_rl.core.errors import InputError
from robot_rl.core.limits import MAX_CAMERAS, MAX_CHANNELS, MAX_IMAGE_SIDE


class StateChannel(msgspec.Struct, frozen=True):
    """One number of the state. `low` and `high` are its usual range; networks see that as -1..1."""

    name: str
    unit: str
    low: float
    high: float


class ActionChannel(msgspec.Struct, frozen=True):
    """One number of a command, in physical units. Commands are clipped to `low`..`high`.

    A delta is added to the controller's setpoint; an absolute action replaces it.
    """

    name: str
    unit: str
    low: float
    high: float
    mode: Literal["delta", "absolute"]
    measured: str
    """The state channel that this action moves."""
    setpoint: str | None = None
    """The state channel with the controller's setpoint. Without one, the measured value stands in."""
    lag: float = 0.0
    """The share of the tracking error that is left after one tick."""
    max_step: float | None = None
    """How far an absolute action may move the setpoint in one tick. docs/safety.md has the default."""


class Orientation(msgspec.Struct, frozen=True):
    """Three action channels, in radians, that are one rotation. They compose, where others add."""

    actions: tuple[str, str, str]
    form: Literal["rotvec", "euler"] = "rotvec"
    """Of the actions and of the state channels that they move. Euler angles turn about fixed x, y, then z."""
    frame: Literal["base", "tool"] = "base"
    """In which a delta turns."""


class Camera(msgspec.Struct, frozen=True):
    """An RGB camera. The robot delivers frames already cropped and at this size."""

    name: str
    width: int
    height: int
    crop: tuple[int, int, int, int] | None = None
    """Left, top, right and bottom, in the sensor's pixels."""


class RobotSpec(msgspec.Struct, frozen=True):
    """Names, order, units, frame and rate of everything that crosses the `Robot` protocol."""

    name: str
    rate_hz: float
    frame: str
    state: Annotated[tuple[StateChannel, ...], msgspec.Meta(max_length=MAX_CHANNELS)]
    action: Annotated[tuple[ActionChannel, ...], msgspec.Meta(max_length=MAX_CHANNELS)]
    cameras: Annotated[tuple[Camera, ...], msgspec.Meta(max_length=MAX_CAMERAS)]
    orientations: Annotated[tuple[Orientation, ...], msgspec.Meta(max_length=MAX_CHANNELS)] = ()

    def __post_init__(self) -> None:
        if not self.rate_hz > 0:
            raise InputError(f"rate_hz must be positive, not {self.rate_hz}")
        if max(len(self.state), len(self.action)) > MAX_CHANNELS or len(self.cameras) > MAX_CAMERAS:
            raise InputError(
                f"a robot has at most {MAX_CHANNELS} channels of a kind and {MAX_CAMERAS} cameras"
            )
        for camera in self.cameras:
            if not (0 < camera.width <= MAX_IMAGE_SIDE and 0 < camera.height <= MAX_IMAGE_SIDE):
                raise InputError(f"the camera {camera.name!r} needs sides of 1 to {MAX_IMAGE_SIDE} pixels")
        channels: tuple[StateChannel | ActionChannel, ...] = (*self.state, *self.action)
        for channel in channels:
            if not -math.inf < channel.low < channel.high < math.inf:
                raise InputError(f"channel {channel.name!r} needs low < high, and both finite")
        for action in self.action:
            if not (action.max_step or 0) >= 0:
                raise InputError(f"channel {action.name!r} needs a positive max_step, not {action.max_step}")
            self.state_index(action.measured)
            self.state_index(action.setpoint or action.measured)
        for orientation in self.orientations:
            kinds = [(c.mode, c.unit) for c in self.action if c.name in orientation.actions]
            if len(kinds) != 3 or set(kinds) != {(kinds[0][0], "rad")}:
                names = ", ".join(orientation.actions)
                raise InputError(f"the orientation {names} needs three actions of one mode, in rad")

    def state_index(self, name: str) -> int:
        names = [channel.name for channel in self.state]
        if name not in names:
            raise InputError(f"{self.name} has no state channel {name!r}; it has {', '.join(names)}")
        return names.index(name)


def require_match(expected: RobotSpec, actual: RobotSpec, owner: str) -> None:
    """Refuse a robot that differs from what `owner` was made for, naming the first such field."""
    # Lag and step size describe one robot's controller, not what its numbers mean, so a policy carries over.
    difference = first_difference(
        msgspec.to_builtins(expected), msgspec.to_builtins(actual), ("lag", "max_step")
    )
    if difference:
        field, wanted, found = difference
        raise InputError(f"{owner} does not fit the robot: {field} is {wanted!r}, the robot's is {found!r}")
