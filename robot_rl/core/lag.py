"""The controller's lag, fitted from a log of states and commands."""

import numpy as np
from msgspec.structs import replace

from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array

_BLOCKED = 0.97
"""A tick that leaves more of the error than this met an obstacle, as fingers meet what they hold."""
_LEAST_TICKS = 20


def fit_lag(spec: RobotSpec, states: Array, executed: Array, episodes: Array) -> RobotSpec:
    """`spec`, with each action's `lag` as the log shows it. One that hardly moved keeps its own.

    It is the median share of the tracking error that a tick leaves, weighted by that error.
    """
    onward = np.flatnonzero(episodes[1:] == episodes[:-1])
    motion = MotionModel(spec)
    target = motion.target(states[onward], executed[onward])
    before, after = motion.error(states[onward], target), motion.error(states[onward + 1], target)
    channels = []
    for channel, was, left in zip(spec.action, before.T, after.T, strict=True):
        moving = np.abs(was) > 0.01 * (channel.high - channel.low)
        shares, weights = left[moving] / was[moving], np.abs(was[moving])
        if (free := shares < _BLOCKED).sum() >= _LEAST_TICKS:
            lag = np.quantile(shares[free], 0.5, weights=weights[free], method="inverted_cdf")
            channel = replace(channel, lag=round(max(0.0, float(lag)), 3))
        channels.append(channel)
    return replace(spec, action=tuple(channels))


def with_lag_of(spec: RobotSpec, fitted: RobotSpec) -> RobotSpec:
    pairs = zip(spec.action, fitted.action, strict=True)
    return replace(spec, action=tuple(replace(own, lag=other.lag) for own, other in pairs))
