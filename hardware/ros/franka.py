"""A Franka under franka_ros2 and crisp_controllers, whose arm, hand and cameras are all ROS 2 topics."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from robot_rl.core.protocols import Clock
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.hardware.franka.cartesian import CartesianFranka
from robot_rl.hardware.franka.joints import JointFranka
from robot_rl.hardware.ros import franka_wire as wire
from robot_rl.hardware.ros.cameras import TopicCameras, camera_specs
from robot_rl.hardware.ros.franka_arm import RosArm
from robot_rl.hardware.ros.node import Node
from robot_rl.hardware.ros.streams import Stream, await_streams


class RosFranka(CartesianFranka):
    """The `Robot` that takes moves of the tool."""

    def __init__(self, clock: Clock, **options: Any) -> None:
        config = wire.RosConfig.read(options)
        arm, cameras, self.streams = _connect(_CartesianArm, config, clock)
        super().__init__(config, arm, cameras, clock)

    @staticmethod
    def describe(**options: Any) -> RobotSpec:
        config = wire.RosConfig.read(options)
        return config.spec(camera_specs(config.cameras))


class RosJointFranka(JointFranka):
    """The `Robot` that takes joint angles."""

    def __init__(self, clock: Clock, **options: Any) -> None:
        config = wire.RosJointConfig.read(options)
        arm, cameras, self.streams = _connect(_JointArm, config, clock)
        super().__init__(config, arm, cameras, clock)

    @staticmethod
    def describe(**options: Any) -> RobotSpec:
        config = wire.RosJointConfig.read(options)
        return config.spec(camera_specs(config.cameras))


def _connect[Config: wire.RosConfig | wire.RosJointConfig](
    make_arm: Callable[[Node, Clock, Config], RosArm[Config]], config: Config, clock: Clock
) -> tuple[RosArm[Config], TopicCameras, list[Stream[Any]]]:
    with ExitStack() as stack:
        node = stack.enter_context(closing(Node("franka_driver")))
        arm, cameras = make_arm(node, clock, config), TopicCameras(node, clock, config.cameras)
        await_streams(streams := [*arm.streams, *cameras.streams.values()], clock, config.patience)
        stack.pop_all()
    return arm, cameras, streams


class _CartesianArm(RosArm[wire.RosConfig]):
    _target_kind = wire.POSE

    def __init__(self, node: Node, clock: Clock, config: wire.RosConfig) -> None:
        pose = Stream(node, clock, config.topics.pose, wire.POSE, partial(wire.read_pose, frame=config.frame))
        joints = Stream(node, clock, config.topics.joints, wire.JOINTS, wire.read_joints)
        super().__init__(node, clock, config, [pose, joints])

    def _target_fields(self, target: Array) -> dict[str, Any]:
        return {"header": self._node.header(self._config.frame), "pose": wire.write_pose(target)}


class _JointArm(RosArm[wire.RosJointConfig]):
    _target_kind = wire.JOINTS

    def __init__(self, node: Node, clock: Clock, config: wire.RosJointConfig) -> None:
        joints = Stream(node, clock, config.topics.joints, wire.JOINTS, self._read_joints)
        super().__init__(node, clock, config, [joints])

    def _read_joints(self, message: Any) -> Array:
        joints = wire.read_joints(message)
        self._names = wire.joint_names(message)
        return joints

    def _target_fields(self, target: Array) -> dict[str, Any]:
        """Without velocities, crisp's controller would keep those that the arm had when it was activated."""
        fields = {"name": self._names, "position": target.tolist(), "velocity": [0.0] * len(target)}
        return {"header": self._node.header(), **fields}
