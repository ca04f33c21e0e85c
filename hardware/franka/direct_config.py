"""The robot options of the drivers that go through franky. docs/franka.md explains each."""

from typing import Annotated, Any

from msgspec import Meta

from robot_rl.hardware.franka.config import CartesianConfig, JointConfig

_Threshold = Annotated[float, Meta(gt=0, le=100)]
_Grasp = Annotated[float, Meta(gt=0, le=70)]
_JointGains = Annotated[tuple[Annotated[float, Meta(gt=0, le=1000)], ...], Meta(min_length=7, max_length=7)]
_ToolGains = Annotated[tuple[Annotated[float, Meta(ge=0, le=3000)], ...], Meta(min_length=6, max_length=6)]


class DirectConfig(CartesianConfig, frozen=True, kw_only=True):
    """Adds the control box's address, the cameras, the stiffness and the reflex thresholds."""

    host: str = ""
    cameras: dict[str, Any] = {}
    stiffness: Annotated[float, Meta(ge=50, le=3000)] = 2000.0
    turn_stiffness: Annotated[float, Meta(ge=1, le=300)] = 100.0
    reflex_force: _Threshold = 50.0
    reflex_torque: _Threshold = 35.0
    grasp_force: _Grasp = 30.0
    realtime_kernel: bool = True


class DirectJointConfig(JointConfig, frozen=True, kw_only=True):
    """The same in joint space. The gains are DROID's, since its policies count on the arm's lag."""

    host: str = ""
    cameras: dict[str, Any] = {}
    joint_stiffness: _JointGains = (40.0, 30.0, 50.0, 25.0, 35.0, 25.0, 10.0)
    joint_damping: _JointGains = (4.0, 6.0, 5.0, 5.0, 3.0, 2.0, 1.0)
    cartesian_stiffness: _ToolGains = (400.0, 400.0, 400.0, 15.0, 15.0, 15.0)
    cartesian_damping: _ToolGains = (37.0, 37.0, 37.0, 2.0, 2.0, 2.0)
    reflex_force: _Threshold = 50.0
    reflex_torque: _Threshold = 35.0
    grasp_force: _Grasp = 30.0
    realtime_kernel: bool = True
