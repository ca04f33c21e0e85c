"""What follows from an action channel's name, unit and range: its kind, and how far it may move in a tick."""

import math

import numpy as np

from robot_rl.core.spec import ActionChannel, RobotSpec
from robot_rl.core.types import Array

_FASTEST = {
    **dict.fromkeys(("rad", "radian", "radians"), math.pi),
    **dict.fromkeys(("deg", "degree", "degrees", "°"), 180.0),
    **{"m": 0.5, "cm": 50.0, "mm": 500.0},
}
"""Units a second, for an absolute channel that states no `max_step`."""
_CROSSING_S, _CROSSING_IN_OTHER_UNITS_S = 1.0, 2.0
"""Nor does such a channel cross its whole range sooner than this."""


def grippers(spec: RobotSpec) -> Array:
    """Which actions open and close something. They are open at their `high`."""
    return np.array([_is_gripper(channel) for channel in spec.action], bool)


def step_limits(spec: RobotSpec) -> Array:
    """How far each action may move its setpoint in one tick. Always finite."""
    return np.array([_step_limit(channel, spec.rate_hz) for channel in spec.action], np.float32)


def positions(spec: RobotSpec) -> Array:
    """Which actions say where a joint or the tool is to be, and so cross their range only over many ticks."""
    slow = [c.mode == "absolute" and _step_limit(c, spec.rate_hz) < c.high - c.low for c in spec.action]
    return np.array(slow, bool) & ~grippers(spec)


def _is_gripper(channel: ActionChannel) -> bool:
    return channel.mode == "absolute" and "grip" in channel.name.casefold()


def _step_limit(channel: ActionChannel, rate_hz: float) -> float:
    span, fastest = channel.high - channel.low, _FASTEST.get(channel.unit.casefold())
    if channel.max_step and math.isfinite(channel.max_step):
        return channel.max_step
    if channel.mode == "delta":
        return max(abs(channel.low), abs(channel.high))
    switch = (channel.low, channel.high) == (0, 1) and not fastest  # Such as a suction cup's.
    if switch or _is_gripper(channel):
        return span
    return (min(fastest, span / _CROSSING_S) if fastest else span / _CROSSING_IN_OTHER_UNITS_S) / rate_hz
