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
    """`spec`, with each action's `lag` λ as the log shows it: the share of an error that one tick leaves.

    With the setpoint u_t that tick t commanded and the measured value x_t, `MotionModel.step` assumes
    u_t − x_{t+1} = λ (u_t − x_t). So

        λ = the median of (u_t − x_{t+1}) / (u_t − x_t), weighted by |u_t − x_t|, and at least 0

    Ticks with hardly any error, or that met an obstacle, are left out. A channel with too few others keeps
    its own lag. `states` is (ticks, state) and `executed` is (ticks, actions), both in the robot's units,
    and `episodes` gives each tick's episode.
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
