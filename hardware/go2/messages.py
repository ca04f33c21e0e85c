"""What passes between the driver and its commander. Joints are in the order of `JOINTS`."""

from typing import Literal

import msgspec

Phase = Literal["idle", "rising", "ready", "following", "resting", "lowering", "damping"]
MAX_BYTES = 4096


class MotorLimits(msgspec.Struct, frozen=True):
    """The thresholds at which the commander damps the motors, or gives up on taking them."""

    silence: float
    """Seconds without a command in an episode, or without a LowState, that bring damping."""
    temperature: float
    """Of the hottest motor, in degrees Celsius."""
    timeout: float
    """Seconds that the robot gets to be found, and for each step of the handover."""


class Sensed(msgspec.Struct, frozen=True):
    """One LowState."""

    at: float
    """When it was received, by `time.monotonic`, which all processes of a machine share."""
    position: list[float]
    speed: list[float]
    torque: list[float]
    gyro: list[float]
    quaternion: list[float]
    temperature: int
    sticks: list[float]
    """Forward, left and turn to the left, each -1..1."""
    stop: bool
    start: bool


class Rise(msgspec.Struct, frozen=True, tag=True):
    """Asks the robot to stand. A `Report` repeats the `number` once it does."""

    number: int


class Follow(msgspec.Struct, frozen=True, tag=True):
    """One tick's twelve joint targets, in radians."""

    target: list[float]


class Rest(msgspec.Struct, frozen=True, tag=True):
    """Asks the robot to stand still without the policy, and withdraws a `Rise` that is waiting."""


class Lower(msgspec.Struct, frozen=True, tag=True):
    """Asks the commander to lay the robot down, damp the motors and exit."""


DriverCommand = Rise | Follow | Rest | Lower


class Report(msgspec.Struct, frozen=True, tag=True):
    """What the commander tells the driver: the newest readings, the guard's phase and any fault."""

    sensed: Sensed
    phase: Phase
    fault: str
    risen: int
    """The number of the last `Rise` that was carried out."""
    obstacle: str
    """What a person must do before the robot rises."""


class CommanderRefusal(msgspec.Struct, frozen=True, tag=True):
    """The commander's last word, if it could not take the robot."""

    reason: str
