"""Whether recorded numbers, or a checkpoint's statistics of them, are in a robot's units."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_rl.core.channels import grippers
from robot_rl.core.spec import ActionChannel, RobotSpec, StateChannel
from robot_rl.core.types import Array

_OVERSHOOT = 0.25
"""Of a range's width. A leader arm may overshoot that much, and other units overshoot more."""
_TINY = 2 * math.pi / 180
"""Of a range's reach: a full turn in radians, where degrees are meant. Metres for millimetres are less."""
_REMEDY = "convert it, or give the robot the same units and limits"


def unit_mismatch(spec: RobotSpec, states: Array | None, actions: Array | None) -> str:
    """Each array has rows of values, in the robot's order. NaN stands for one that is not known."""
    moved = {c.measured for c in spec.action if c.mode == "absolute"}
    fingers = {c.measured for c, gripper in zip(spec.action, grippers(spec), strict=True) if gripper}
    fingers |= {c.name for c, gripper in zip(spec.action, grippers(spec), strict=True) if gripper}
    # Any other channel of the state has only a usual range, and a delta may be small.
    for kind, channels, rows, bounded in (
        ("action", spec.action, actions, [c.mode == "absolute" for c in spec.action]),
        ("state", spec.state, states, [c.name in moved for c in spec.state]),
    ):
        if rows is None:
            continue
        spans: list[Any] = list(zip(channels, rows.min(0).tolist(), rows.max(0).tolist(), strict=True))
        places = [span for span, kept in zip(spans, bounded, strict=True) if kept and not np.isnan(span[1])]
        if cause := _too_wide(spans if kind == "action" else places) or _too_narrow(places, fingers):
            return f"{kind} {cause}; {_REMEDY}"
    return ""


type _Span = tuple[StateChannel | ActionChannel, float, float]


def _too_wide(spans: Sequence[_Span]) -> str:
    for c, low, high in spans:
        # A delta is clipped as it is sent, and some recorders store it as the stick gave it.
        slack = (c.high - c.low) * (1 if getattr(c, "mode", "") == "delta" else _OVERSHOOT)
        if low < c.low - slack or high > c.high + slack:
            value = low if low < c.low - slack else high
            return f"{c.name} is {value:g}, far outside the robot's {c.low:g} to {c.high:g} {c.unit}"
    return ""


def _too_narrow(spans: Sequence[_Span], fingers: set[str]) -> str:
    for c, low, high in spans:
        if c.name in fingers and c.high >= 10 and low >= -1 and high <= 1 and high - low >= 0.5:
            return f"{c.name} only runs from {low:g} to {high:g}, and the robot's to {c.high:g} {c.unit}"
    joints = [span for span in spans if span[0].name not in fingers]
    for unit in {c.unit for c, _, _ in joints}:
        alike = [span for span in joints if span[0].unit == unit]
        reach = max(max(-c.low, c.high) for c, _, _ in alike)
        largest = max(max(-low, high) for _, low, high in alike)
        moves = any(high > low for _, low, high in alike)
        if moves and reach > 50 and largest <= _TINY * reach:
            return f"never passes ±{largest:.3g}, and the robot's range is ±{reach:g} {unit}"
        if unit == "deg" and largest == 100 and reach > 100:  # LeRobot clips its percentages there.
            return "stops at exactly ±100, as percentages do, and the robot counts in degrees"
    return ""
