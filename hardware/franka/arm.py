"""What a way of reaching a Franka must provide, and how poses are written."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from robot_rl.core.spec import Camera
from robot_rl.core.types import Array, Images

_DOWN = Rotation.from_quat([1, 0, 0, 0])


class ArmError(Exception):
    """The arm cannot be made ready now, though it may be once the operator has seen to it."""


@dataclass(frozen=True)
class ArmState:
    """One reading of the arm's position, the fingers and the contact force, with any fault."""

    position: Array
    """What the controller tracks: the tool's pose as `to_pose` gives it, or the seven joints' angles."""
    width: float
    """Between the fingers, in metres."""
    force: float
    """The size of the external force on the tool, in newtons."""
    captured_at: float
    fault: str = ""
    """Why the arm is not following targets, such as `reflex`."""
    torque: float = 0.0
    """The size of the external torque about the tool, in Nm, where the driver knows it."""
    doubt: str = ""
    """Why it is too soon to tell whether there is a `fault`. The episode waits meanwhile."""


class Arm(Protocol):
    """Until the first `engage`, it sends nothing that moves the robot."""

    def read(self) -> ArmState:
        """Must not block."""

    def engage(self) -> None:
        """Clear any fault, and have an impedance controller keep the present position. Raises ArmError."""

    def move(self, target: Array) -> None:
        """Set the position that the controller tracks. Must not block."""

    def grip(self, closed: bool) -> None:
        """Called on every tick, changed or not. Must not block."""

    def close(self) -> None: ...


class CameraSource(Protocol):
    """Gives a Franka driver its frames, whether from local cameras or from ROS topics."""

    specs: tuple[Camera, ...]

    def read(self) -> tuple[Images, float]:
        """The newest frames, and when the oldest was captured. Must not block."""

    def close(self) -> None: ...


def to_pose(position: Array, quaternion: Array) -> Array:
    """The tool's position, and the rotation vector that turns it from pointing down. In the base frame.

    The quaternion is xyzw, as in ROS and franky.
    """
    return np.concatenate([position, (Rotation.from_quat(quaternion) * _DOWN.inv()).as_rotvec()])


def from_pose(pose: Array) -> tuple[Array, Array]:
    return pose[:3], (Rotation.from_rotvec(pose[3:]) * _DOWN).as_quat()
