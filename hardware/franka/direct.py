"""A Franka over its own control interface, through franky, with local cameras and no ROS."""

from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.hardware.cameras.reader import describe_cameras, open_cameras
from robot_rl.hardware.franka.arm import CameraSource, from_pose, to_pose
from robot_rl.hardware.franka.cartesian import CartesianFranka
from robot_rl.hardware.franka.direct_config import DirectConfig, DirectJointConfig
from robot_rl.hardware.franka.franky_arm import FrankyArm
from robot_rl.hardware.franka.joints import JointFranka
from robot_rl.robots.franka_joints import LIMITS, MARGIN

_POSTURE = 5.0
"""Nm/rad that keep the elbow where it was found."""
_HEADROOM = 1.5
"""The spring pulls with at most so many times `max_force` or `max_torque` on an axis, at any time."""


class DirectFranka(CartesianFranka):
    """The `Robot` that takes moves of the tool."""

    def __init__(self, clock: Clock, **options: Any) -> None:
        config = DirectConfig.read(options)
        with ExitStack() as stack:
            cameras = stack.enter_context(closing(_cameras(config, clock)))
            super().__init__(config, _CartesianArm(config, clock), cameras, clock)
            stack.pop_all()

    @staticmethod
    def describe(**options: Any) -> RobotSpec:
        config = DirectConfig.read(options)
        return config.spec(describe_cameras(config.cameras))


class DirectJointFranka(JointFranka):
    """The `Robot` that takes joint angles."""

    def __init__(self, clock: Clock, **options: Any) -> None:
        config = DirectJointConfig.read(options)
        with ExitStack() as stack:
            cameras = stack.enter_context(closing(_cameras(config, clock)))
            super().__init__(config, _JointArm(config, clock), cameras, clock)
            stack.pop_all()

    @staticmethod
    def describe(**options: Any) -> RobotSpec:
        config = DirectJointConfig.read(options)
        return config.spec(describe_cameras(config.cameras))


def _cameras(config: DirectConfig | DirectJointConfig, clock: Clock) -> CameraSource:
    """They are opened first, so a missing address is refused here."""
    if not config.host:
        raise InputError("the Franka needs robot.options.host, the address of its control box")
    return open_cameras(config.cameras, clock)


class _CartesianArm(FrankyArm[DirectConfig]):
    _posture: Any = None

    def _track(self, robot: Any) -> Any:
        franky, config = self._franky, self._config
        self._posture = self._posture or franky.PostureTask(robot.state.q, _POSTURE)
        return franky.CartesianImpedanceTracker(
            robot,
            translational_stiffness=config.stiffness,
            rotational_stiffness=config.turn_stiffness,
            translational_error_clip=np.full(3, _HEADROOM * config.max_force / config.stiffness),
            rotational_error_clip=np.full(3, _HEADROOM * config.max_torque / config.turn_stiffness),
            posture_task=self._posture,
        )

    def _reference(self, target: Array) -> Any:
        return self._franky.Affine(*from_pose(target))

    def _position(self, state: Any) -> Array:
        return to_pose(state.O_T_EE.translation, state.O_T_EE.quaternion)


class _JointArm(FrankyArm[DirectJointConfig]):
    def _track(self, robot: Any) -> Any:
        """τ = (Kq + Jᵀ Kx J) (target − q) − (Dq + Jᵀ Dx J) q̇, and a push away from a joint's limit."""
        config = self._config
        return self._franky.JointImpedanceTracker(
            robot,
            stiffness=config.joint_stiffness,
            damping=config.joint_damping,
            cartesian_stiffness=config.cartesian_stiffness,
            cartesian_damping=config.cartesian_damping,
            lower_joint_limits=LIMITS[0],
            upper_joint_limits=LIMITS[1],
            joint_limit_activation_distance=MARGIN,
        )

    def _reference(self, target: Array) -> Any:
        return target

    def _position(self, state: Any) -> Array:
        return np.array(state.q)
