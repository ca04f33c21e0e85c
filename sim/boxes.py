"""A robot spec for an environment that only says how many numbers it gives and takes."""

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel
from robot_rl.core.types import Array

_WIDEST = 100.0
"""A range wider than this is there to say that there is none."""


def box_spec(
    name: str,
    rate_hz: float,
    observed: tuple[Array, Array],
    actions: tuple[Array, Array],
    cameras: tuple[Camera, ...] = (),
) -> RobotSpec:
    """From lows and highs. The state is `observation_N`, the last `action_N`, `reward` and `terminated`."""
    if not np.isfinite(actions).all():
        raise InputError(f"the actions of {name} have no bounds")
    seen = [
        StateChannel(f"observation_{i}", "1", *((low, high) if 0 < high - low <= _WIDEST else (-1.0, 1.0)))
        for i, (low, high) in enumerate(np.transpose(observed).tolist())
    ]
    sent = [StateChannel(f"action_{i}", "1", *span) for i, span in enumerate(np.transpose(actions).tolist())]
    told = [StateChannel("reward", "1", -_WIDEST, _WIDEST), StateChannel("terminated", "1", -1.0, 1.0)]
    taken = tuple(
        ActionChannel(c.name, c.unit, c.low, c.high, "absolute", c.name, max_step=c.high - c.low)
        for c in sent
    )
    return RobotSpec(name, rate_hz, "world", (*seen, *sent, *told), taken, cameras)
