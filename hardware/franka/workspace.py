"""Keeps a Franka's joint targets off the table and inside a box, by forward kinematics. Pure."""

import math

import msgspec
import numpy as np
from scipy.optimize import Bounds, least_squares, minimize

from robot_rl.core.types import Array
from robot_rl.robots.franka_joints import ELBOW, FLANGE, HIGH, LOW, TOOL, WRIST, frames

_THICKNESS = 0.06
"""Metres that the elbow, the wrist and the flange keep above the floor, since they are not points."""
_TOLERANCE = 1e-6
_RISE_STEP = 0.02


class Box(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where the tool may be sent, in metres in the base frame. By default the table is at z = 0."""

    x: tuple[float, float] = (0.2, 0.8)
    y: tuple[float, float] = (-0.5, 0.5)
    z: tuple[float, float] = (0.012, 0.8)

    def __post_init__(self) -> None:
        if not all(-math.inf < low < high < math.inf for low, high in (self.x, self.y, self.z)):
            raise ValueError("each axis of workspace needs low < high, and both finite")


class Workspace:
    """The tool stays in the box, and the rest of the arm above the box's floor."""

    def __init__(self, box: Box, tool_length: float) -> None:
        self._low, self._high = np.array([box.x, box.y, box.z]).T
        self._tool_length = tool_length

    def tool(self, joints: Array) -> Array:
        return frames(joints, self._tool_length)[TOOL, :3, 3]

    def clearances(self, joints: Array) -> Array:
        """Metres from the tool to each wall, and from the arm to the floor. Outside, one is negative."""
        points = frames(joints, self._tool_length)[:, :3, 3]
        heights = points[[ELBOW, WRIST, FLANGE], 2] - self._low[2] - _THICKNESS
        return np.concatenate([points[TOOL] - self._low, self._high - points[TOOL], heights])

    def limit(self, wanted: Array, last: Array) -> Array:
        """The target q that is nearest to `wanted` and inside, or no further outside than the `last` one:

            minimise |q − wanted|²,  with  clearances(q) ≥ min(0, clearances(last))

        Each joint stays between `last` and `wanted`, so no move is added and every limit on a single joint
        still holds. Only the joints that push at a wall are held back, so the tool slides along it.
        """
        least = self.clearances(last)
        least[least > -2 * _TOLERANCE] = 0.0

        def slack(joints: Array) -> Array:
            return self.clearances(joints) - least

        if slack(wanted).min() >= -_TOLERANCE:
            return wanted
        low, high = np.minimum(last, wanted), np.maximum(last, wanted)
        nearest = minimize(
            lambda joints: 0.5 * np.sum((joints - wanted) ** 2),
            last,
            jac=lambda joints: joints - wanted,
            method="SLSQP",
            bounds=Bounds(low, high),
            constraints={"type": "ineq", "fun": slack},
            options={"maxiter": 8, "ftol": 1e-8},
        ).x.clip(low, high)
        return nearest if slack(nearest).min() >= -_TOLERANCE else last

    def rise(self, joints: Array, metres: float) -> list[Array]:
        """Waypoints that lift the tool straight up without turning it, as nearly as the arm can."""
        pose, path = frames(joints, self._tool_length)[TOOL, :3], [joints]
        bounds = np.minimum(LOW, joints), np.maximum(HIGH, joints)

        def errors(guess: Array) -> Array:
            """The last seven keep the joints from swinging far where the arm is nearly stretched."""
            error = (frames(guess, self._tool_length)[TOOL, :3] - pose) * [0.2, 0.2, 0.2, 1]
            return np.concatenate([error.ravel(), 0.03 * (guess - path[-1])])

        for _ in range(steps := math.ceil(metres / _RISE_STEP)):
            pose[2, 3] += metres / steps
            path.append(least_squares(errors, path[-1], bounds=bounds, max_nfev=10).x)
        return path[1:]
