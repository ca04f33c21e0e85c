"""The names and messages of franka_ros2 and crisp_controllers. The driver and the twin both go by these."""

import math
import re
from typing import Annotated, Any

import msgspec
import numpy as np

from robot_rl.core.types import Array
from robot_rl.hardware.franka.arm import from_pose, to_pose
from robot_rl.hardware.franka.config import CartesianConfig, JointConfig
from robot_rl.hardware.ros.cameras import TopicCamera

POSE = "geometry_msgs/msg/PoseStamped"
WRENCH = "geometry_msgs/msg/WrenchStamped"
JOINTS = "sensor_msgs/msg/JointState"
GRIP = "std_msgs/msg/Float64MultiArray"
"""One number: 0 closes the hand and 1 opens it."""
_Silence = Annotated[float, msgspec.Meta(ge=0.1, le=600)]
_Patience = Annotated[float, msgspec.Meta(gt=0, le=3600)]
_BROADCASTERS = "joint_state_broadcaster", "franka_robot_state_broadcaster"
_ARM_JOINT = r"(?<!finger_)joint(\d)$"


class JointTopics(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where the driver reads the arm's state and publishes its targets."""

    joints: str = "franka_robot_state_broadcaster/measured_joint_states"
    wrench: str = "franka_robot_state_broadcaster/external_wrench_in_base_frame"
    fingers: str = "franka_gripper/joint_states"
    target: str = "target_joint"
    grip: str = "gripper/gripper_position_controller/commands"


class Topics(JointTopics, frozen=True):
    """The same for the Cartesian driver, which reads and sends poses."""

    pose: str = "current_pose"
    target: str = "target_pose"


class Recovery(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The action, hardware and controllers through which the driver restarts the arm after a reflex."""

    action: str = "action_server/error_recovery"
    manager: str = "controller_manager"
    hardware: str = "FrankaHardwareInterface"
    controllers: tuple[str, ...] = (*_BROADCASTERS, "pose_broadcaster", "cartesian_impedance_controller")
    service: str = ""
    """A std_srvs Trigger that does it all instead."""


class JointRecovery(Recovery, frozen=True):
    """The same, with the joint-space driver's controllers."""

    controllers: tuple[str, ...] = (*_BROADCASTERS, "joint_impedance_controller")


class RosConfig(CartesianConfig, frozen=True, kw_only=True):
    """Adds the ROS names that the driver uses, and how many seconds of silence it puts up with."""

    cameras: dict[str, TopicCamera] = {}
    topics: Topics = Topics()
    frame: str = "base"
    recovery: Recovery = Recovery()
    reflex_after: _Silence = 1.0
    patience: _Patience = 20.0


class RosJointConfig(JointConfig, frozen=True, kw_only=True):
    """The same in joint space."""

    cameras: dict[str, TopicCamera] = {}
    topics: JointTopics = JointTopics()
    recovery: JointRecovery = JointRecovery()
    reflex_after: _Silence = 1.0
    patience: _Patience = 20.0


def write_pose(pose: Array) -> dict[str, Any]:
    position, quaternion = from_pose(pose)
    return {
        "position": dict(zip("xyz", position.tolist(), strict=True)),
        "orientation": dict(zip("xyzw", quaternion.tolist(), strict=True)),
    }


def read_pose(message: Any, frame: str) -> Array:
    if message.header.frame_id != frame:
        raise ValueError(
            f"its frame is {message.header.frame_id!r}, not {frame!r}; "
            "if that is the arm's base, name it in robot.options.frame"
        )
    position = np.array([getattr(message.pose.position, axis) for axis in "xyz"])
    quaternion = np.array([getattr(message.pose.orientation, axis) for axis in "xyzw"])
    if not (np.isfinite(position).all() and abs(np.linalg.norm(quaternion) - 1) < 0.01):
        raise ValueError("its position is not finite, or its orientation no unit quaternion")
    return to_pose(position, quaternion)


def read_force(message: Any) -> float:
    force = message.wrench.force
    if not math.isfinite(size := math.hypot(force.x, force.y, force.z)):
        raise ValueError("its force is not finite")
    return size


def read_joints(message: Any) -> Array:
    return _positions(message, _ARM_JOINT, 7)


def joint_names(message: Any) -> list[str]:
    """Those of the arm's joints, in the order of `read_joints`."""
    return sorted((name for name in message.name if re.search(_ARM_JOINT, name)), key=lambda name: name[-1])


def read_width(message: Any) -> float:
    """Each finger's position is half of it."""
    return float(_positions(message, r"finger_joint(\d)$", 2).sum())


def _positions(message: Any, pattern: str, count: int) -> Array:
    """By the numbers in their names, whatever their order and prefix."""
    named = zip(message.name, message.position, strict=False)
    found = sorted(
        (int(match[1]), position) for name, position in named if (match := re.search(pattern, name))
    )
    if [number for number, _ in found] != list(range(1, count + 1)):
        raise ValueError(f"it needs the positions of joints 1 to {count}, and names {list(message.name)}")
    if not np.isfinite(positions := np.array([position for _, position in found])).all():
        raise ValueError("a position is not finite")
    return positions
