"""The ticks of a demonstration in which the operator only hesitated.

A policy that sees one frame cannot tell how long it has waited. If it imitates a pause, it stays for good.
"""

from collections.abc import Callable

import numpy as np

from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array

_LONG_S = 1.0
"""A shorter pause in mid-episode may be for a gripper to close."""
_OF_TRAVEL, _OF_RANGE = 0.01, 0.002
"""Setpoints that stay within the larger of these shares stand still: a leader arm jitters."""
_CELLS, _CHANGED = 8, 40
"""A scene has changed if the mean of one cell of such a grid over a picture has, by so many grey levels."""


def hesitations(
    spec: RobotSpec, states: Array, actions: Array, pictures: Callable[[int], list[Array]]
) -> Array:
    """A mask of the wait before the first move, and of long pauses, unless the scene moved meanwhile."""
    delta = np.array([channel.mode == "delta" for channel in spec.action])
    start = MotionModel(spec).hold(states[0])
    path = np.vstack([start, np.where(delta, actions.cumsum(axis=0), actions)])
    travel, tolerance = np.ptp(path, axis=0), np.zeros(len(delta))
    for index, channel in enumerate(spec.action):
        state = spec.state[spec.state_index(channel.measured)]
        furthest = travel[[other.unit == channel.unit for other in spec.action]].max()
        tolerance[index] = max(_OF_TRAVEL * furthest, _OF_RANGE * (state.high - state.low))
    idle, first, anchor = np.zeros(len(actions), bool), 0, path[0]
    for tick, setpoints in enumerate(path[1:]):
        if (np.abs(setpoints - anchor) <= tolerance).all():
            continue
        # The first command may differ from the measured start, and is then the start of the wait.
        waited = tick - first > (_LONG_S * spec.rate_hz if first > 1 else 1)
        if waited and not _changed(pictures(first), pictures(tick)):
            idle[first:tick] = True
        first, anchor = tick + 1, setpoints
    return idle


def _changed(before: list[Array], after: list[Array]) -> bool:
    for one, other in zip(before, after, strict=True):
        for band in np.array_split(other.astype(np.float32) - one, min(_CELLS, len(one))):
            cells = np.array_split(band, min(_CELLS, band.shape[1]), axis=1)
            if any(np.abs(cell.mean(axis=(0, 1))).max() > _CHANGED for cell in cells):
                return True
    return False
