"""The robot options that both Franka drivers take. docs/franka.md explains each."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from robot_rl.core.plugins import read_options
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.robots.franka import Controls

OPEN = 0.08
"""The Franka Hand's width, in metres."""


class FrankaConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A Franka's speeds, start pose and force limits, whichever driver reaches it."""

    speed: Annotated[float, Meta(gt=0, le=0.05)] = 0.025
    turn_speed: Annotated[float, Meta(ge=0, le=0.2)] = 0.0
    grip: Annotated[float, Meta(ge=0, le=OPEN)] | None = None
    rate_hz: Annotated[float, Meta(ge=1, le=200)] = 10.0
    instruction: str = ""
    start: tuple[float, ...] = (0.5, 0.0, 0.19)
    start_spread: tuple[float, ...] = ()
    start_tolerance: Annotated[float, Meta(gt=0, le=0.04)] = 0.02
    reset_speed: Annotated[float, Meta(ge=0.01, le=0.5)] = 0.1
    leash: Annotated[float, Meta(gt=0, le=10)] = 1.6
    max_force: Annotated[float, Meta(gt=0, le=1000)] = 25.0
    max_torque: Annotated[float, Meta(gt=0, le=12)] = 5.0

    def __post_init__(self) -> None:
        sizes = (3, 6) if self.turn_speed else (3,)
        for name, pose in (("start", self.start), ("start_spread", self.start_spread or self.start)):
            if len(pose) not in sizes or not all(map(math.isfinite, pose)):
                raise ValueError(f"{name} must be x, y and z, and with a turn_speed may add rx, ry and rz")

    def spec(self, cameras: tuple[Camera, ...]) -> RobotSpec:
        """The twin's own, so that a bundle which was pretrained for these controls and cameras fits."""
        spec = Controls(self.speed, self.turn_speed, self.grip, self.rate_hz).spec()
        return msgspec.structs.replace(spec, cameras=cameras)

    @classmethod
    def read(cls, options: Mapping[str, Any]) -> Self:
        return read_options(cls, options, "robot option", "robot.options")
