"""A Franka in joint space: its joints' limits, its spec and its forward kinematics. Panda and FR3 alike."""

import math

import numpy as np

from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel
from robot_rl.core.types import Array

JOINTS = tuple(f"joint{number}" for number in range(1, 8))
LIMITS = np.array(
    [
        [-2.7437, -1.7628, -2.8973, -3.0421, -2.8065, 0.5445, -2.8973],
        [2.7437, 1.7628, 2.8973, -0.1518, 2.8065, 3.7525, 2.8973],
    ]
)
"""The lowest and highest angles, in radians, that both a Panda and an FR3 reach."""
MARGIN = 0.1
LOW, HIGH = (LIMITS + np.array([[MARGIN], [-MARGIN]])).round(4)
"""The actions' ranges. The robot stops with an error at a limit, and a soft controller overshoots."""
ELBOW, WRIST, FLANGE, TOOL = 3, 5, 6, 7
"""Rows of `frames`."""
_LAG_S = 0.13
"""The time constant with which the joints follow under DROID's gains."""
_A = np.array([0, 0, 0, 0.0825, -0.0825, 0, 0.088])
_D = np.array([0.333, 0, 0.316, 0, 0.384, 0, 0.107])
_SIN = np.array([0, -1, 1, 1, -1, 1, 1])
_COS = 1 - np.abs(_SIN)
"""Franka's Denavit-Hartenberg parameters, in Craig's convention. The last d reaches the flange."""


def joint_spec(rate_hz: float, max_step: float, gripper: bool, cameras: tuple[Camera, ...]) -> RobotSpec:
    """The state is each action's measured value, then each action's setpoint, then the tool's position."""
    measured = [StateChannel(n, "rad", *r) for n, *r in zip(JOINTS, LOW.tolist(), HIGH.tolist(), strict=True)]
    lag = math.exp(-1 / (rate_hz * _LAG_S))
    actions = [_action(joint, lag, max_step) for joint in measured]
    if gripper:
        measured.append(StateChannel("gripper", "m", 0.0, 0.08))
        actions.append(_action(measured[-1], 0.35 ** (10 / rate_hz), None))
    setpoints = [StateChannel(f"{c.name}_setpoint", c.unit, c.low, c.high) for c in measured]
    tool = [StateChannel(name, "m", low, low + 1) for name, low in (("x", 0.0), ("y", -0.5), ("z", 0.0))]
    state = (*measured, *setpoints, *tool)
    return RobotSpec("franka_panda", rate_hz, "panda_link0", state, (*actions,), cameras)


def _action(moved: StateChannel, lag: float, max_step: float | None) -> ActionChannel:
    name, setpoint = moved.name, f"{moved.name}_setpoint"
    return ActionChannel(name, moved.unit, moved.low, moved.high, "absolute", name, setpoint, lag, max_step)


def frames(joints: Array, tool_length: float) -> Array:
    """The poses of links 1 to 6, the flange and the tool in the base frame, as (8, 4, 4), in metres.

    `joints` is (7,), in radians. The tool is `tool_length` along the flange's axis, and turned as that is.
    """
    cos, sin, zero = np.cos(joints), np.sin(joints), np.zeros(7)
    links = np.array(
        [
            [cos, -sin, zero, _A],
            [sin * _COS, cos * _COS, -_SIN, -_D * _SIN],
            [sin * _SIN, cos * _SIN, _COS, _D * _COS],
            [zero, zero, zero, zero + 1],
        ]
    ).transpose(2, 0, 1)
    poses = np.empty((8, 4, 4))
    poses[0] = links[0]
    for link in range(1, 7):
        poses[link] = poses[link - 1] @ links[link]
    poses[TOOL] = poses[FLANGE]
    poses[TOOL, :3, 3] += tool_length * poses[FLANGE, :3, 2]
    return poses
