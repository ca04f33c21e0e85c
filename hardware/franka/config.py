"""The robot options that a Franka takes, whichever way it is reached. See docs/franka.md."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from msgspec import Meta

from robot_rl.core.plugins import read_options
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.hardware.franka.workspace import Box, Workspace
from robot_rl.robots.franka import Controls
from robot_rl.robots.franka_joints import HIGH, JOINTS, LOW, joint_spec

OPEN = 0.08
"""The Franka Hand's width, in metres."""


class FrankaConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A Franka's task, start and force limits, whichever actions it takes."""

    grip: Annotated[float, Meta(ge=0, le=OPEN)] | None = None
    instruction: str = ""
    start_spread: tuple[float, ...] = ()
    start_tolerance: float
    reset_speed: float
    max_force: Annotated[float, Meta(gt=0, le=1000)] = 25.0
    max_torque: Annotated[float, Meta(gt=0, le=12)] = 5.0

    def spec(self, cameras: tuple[Camera, ...]) -> RobotSpec:
        raise NotImplementedError

    @classmethod
    def read(cls, options: Mapping[str, Any]) -> Self:
        return read_options(cls, options, "robot option", "robot.options")


class CartesianConfig(FrankaConfig, frozen=True, kw_only=True):
    """For moves of the tool. Lengths are in metres."""

    speed: Annotated[float, Meta(gt=0, le=0.05)] = 0.025
    turn_speed: Annotated[float, Meta(ge=0, le=0.2)] = 0.0
    rate_hz: Annotated[float, Meta(ge=1, le=200)] = 10.0
    start: tuple[float, ...] = (0.5, 0.0, 0.19)
    start_tolerance: Annotated[float, Meta(gt=0, le=0.04)] = 0.02
    reset_speed: Annotated[float, Meta(ge=0.01, le=0.5)] = 0.1
    leash: Annotated[float, Meta(gt=0, le=10)] = 1.6

    def __post_init__(self) -> None:
        sizes = (3, 6) if self.turn_speed else (3,)
        for name, pose in (("start", self.start), ("start_spread", self.start_spread or self.start)):
            if len(pose) not in sizes or not all(map(math.isfinite, pose)):
                raise ValueError(f"{name} must be x, y and z, and with a turn_speed may add rx, ry and rz")

    def spec(self, cameras: tuple[Camera, ...]) -> RobotSpec:
        """The twin's own, so that a bundle which was pretrained for these controls and cameras fits."""
        spec = Controls(self.speed, self.turn_speed, self.grip, self.rate_hz).spec()
        return msgspec.structs.replace(spec, cameras=cameras)


class JointConfig(FrankaConfig, frozen=True, kw_only=True):
    """For joint angles, in radians. The rate, the step and the start are those of DROID's robots."""

    rate_hz: Annotated[float, Meta(ge=1, le=200)] = 15.0
    max_step: Annotated[float, Meta(gt=0, le=0.3)] = 0.2
    max_speed: Annotated[float, Meta(ge=0.01, le=1.5)] = 0.5
    workspace: Box = Box()
    tool_length: Annotated[float, Meta(ge=0, le=0.5)] = 0.1034
    start: tuple[float, ...] = (0.0, -0.2 * math.pi, 0.0, -0.8 * math.pi, 0.0, 0.6 * math.pi, 0.0)
    start_tolerance: Annotated[float, Meta(gt=0, le=0.15)] = 0.08
    reset_speed: Annotated[float, Meta(ge=0.02, le=1)] = 0.3

    def __post_init__(self) -> None:
        for name, angles in (("start", self.start), ("start_spread", self.start_spread or self.start)):
            if len(angles) != len(JOINTS) or not all(map(math.isfinite, angles)):
                raise ValueError(f"{name} must be the seven joints' angles, in radians")
        for name, angle, low, high in zip(JOINTS, self.start, LOW, HIGH, strict=True):
            if not low <= angle <= high:
                raise ValueError(f"start has {name} at {angle:g}, outside its range of {low} to {high} rad")
        workspace, start = Workspace(self.workspace, self.tool_length), np.array(self.start)
        if workspace.clearances(start).min() < 0:
            tool = workspace.tool(start).round(3).tolist()
            raise ValueError(f"start, with the tool at {tool}, puts the arm outside its workspace")

    def spec(self, cameras: tuple[Camera, ...]) -> RobotSpec:
        return joint_spec(self.rate_hz, self.max_step, self.grip is None, cameras)
