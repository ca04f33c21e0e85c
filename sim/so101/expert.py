"""What a skilled operator wants the SO-101 to do next. It follows from the present moment alone."""

from dataclasses import dataclass

import numpy as np

from robot_rl.core.types import Array
from robot_rl.sim.so101.task import BOWL_HEIGHT, BOWL_RADIUS, CUBE_SIDE, Truth

OPEN, SHUT = 42.0, 4.0
_HOVER, _CARRY = 0.05, BOWL_HEIGHT + 0.035
"""Metres: the tool's height above a cube that it is not yet lined up with, and above the table with one."""
_OVER_BOWL = 0.02
_BESIDE_BOWL = BOWL_RADIUS + 0.05
_REACH = 0.1, 0.33
"""From the base, for a grasp from above."""


@dataclass(frozen=True)
class Aim:
    """Where the tool should go, and how the jaws should be."""

    place: Array
    yaw: float | None
    """Of the line through the jaws, in radians from the base's y axis. None leaves the wrist as it is."""
    opening: float


def aim(seen: Truth, tool: Array, trigger: float) -> Aim:
    """The operator has `seen` the scene a moment ago, and feels where `tool` and `trigger` are now."""
    if seen.held:
        over = seen.from_bowl < _OVER_BOWL
        place = np.array([*(seen.bowl + seen.tool - seen.cube)[:2], _CARRY])
        return Aim(place if over else _rising_first(tool, place, 0.02, 0.055), None, OPEN if over else SHUT)
    if _delivered(seen):
        return Aim(np.array([*tool[:2], _CARRY + 0.015]), None, OPEN)
    if _between_jaws(seen, closing=trigger < OPEN - 5):
        return Aim(np.array([*tool[:2], seen.cube[2]]), None, SHUT)
    return _approach(seen, tool)


def _approach(seen: Truth, tool: Array) -> Aim:
    """The tool comes down a funnel, and only as far as the jaws have opened."""
    yaw, off = _grasp_yaw(seen), float(np.linalg.norm((seen.cube - tool)[:2]))
    height = max(_ramp(off, 0.006, 0.045), _ramp(seen.opening, OPEN - 8, OPEN - 20))
    low = seen.cube[2] + 0.01
    if seen.from_bowl < _BESIDE_BOWL or np.linalg.norm((tool - seen.bowl)[:2]) < _BESIDE_BOWL:
        # A jaw would catch on the rim, so the tool lines up above it.
        astray = np.linalg.norm((seen.cube - seen.tool)[:2]) + 0.03 * abs(yaw - seen.tool_yaw)
        height, low = max(height, _ramp(astray, 0.01, 0.018)), BOWL_HEIGHT
    place = seen.cube + np.array([0, 0, _HOVER * height])
    return Aim(_rising_first(tool, place, low, low + 0.015) if off > 0.02 else place, yaw, OPEN)


def remaining(seen: Truth) -> float:
    """Roughly how far the tool has yet to go, in metres. Working the gripper counts as some way too."""
    if _delivered(seen) and not seen.held:
        return 0.0
    carry = 0.03 + seen.from_bowl + max(0.0, _CARRY - 0.02 - seen.cube[2])
    return float(carry if seen.held else carry + 0.03 + np.linalg.norm(seen.cube - seen.tool))


def lifted(seen: Truth) -> bool:
    return bool(seen.held and seen.cube[2] > CUBE_SIDE)


def out_of_reach(seen: Truth) -> bool:
    reach = np.linalg.norm(seen.cube[:2])
    return not (seen.held or _delivered(seen) or (_REACH[0] < reach < _REACH[1] and seen.cube[0] > 0.05))


def _delivered(seen: Truth) -> bool:
    return seen.from_bowl < BOWL_RADIUS - CUBE_SIDE / 2


def _between_jaws(seen: Truth, closing: bool) -> bool:
    """Closing pushes the cube to the fixed jaw, and an operator who has begun is less particular."""
    x, y, z = seen.cube_from_tool
    slack = 0.004 * closing
    return bool(-0.014 < x < 0.008 + slack and abs(y) < 0.007 + slack and z > -0.007 - slack)


def _grasp_yaw(seen: Truth) -> float:
    """Square to the cube, with the least turn of the wrist, or with neither jaw against the bowl."""
    x, y, _ = seen.cube
    facing = np.arctan2(y, x)
    if seen.from_bowl > _BESIDE_BOWL:
        return float(facing + _wrapped(seen.cube_yaw - facing, np.pi / 2))
    x, y, _ = seen.bowl - seen.cube
    along_rim = facing + _wrapped(np.arctan2(y, x) - facing - 0.5, np.pi) + 0.5
    most = 0.3 + 0.5 * _ramp(seen.from_bowl, BOWL_RADIUS + 0.02, _BESIDE_BOWL)
    return float(along_rim + np.clip(_wrapped(seen.cube_yaw - along_rim, np.pi / 2), -most, most))


def _rising_first(tool: Array, place: Array, low: float, clear: float) -> Array:
    """The way to `place` is straight up from a height of `low`, and direct from a height of `clear`."""
    share = _ramp(tool[2], low, clear) ** 2
    return np.array([*(tool + share * (place - tool))[:2], max(place[2], (1 - share) * (clear + 0.02))])


def _ramp(value: float | np.floating, zero: float, one: float) -> float:
    return float(np.clip((value - zero) / (one - zero), 0, 1))


def _wrapped(angle: float, period: float) -> float:
    return (angle + period / 2) % period - period / 2
