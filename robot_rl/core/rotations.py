"""The arithmetic of three action channels that together are one orientation. Takes a row or a batch."""

import numpy as np
from scipy.spatial.transform import Rotation

from robot_rl.core.spec import Orientation, RobotSpec
from robot_rl.core.types import Array


class RotationChannels:
    """Composes and interpolates orientations, whose three numbers cannot simply be added."""

    def __init__(self, spec: RobotSpec, orientation: Orientation) -> None:
        names = [channel.name for channel in spec.action]
        self.columns = [names.index(name) for name in orientation.actions]
        """Where the three lie in an action."""
        self.delta = spec.action[self.columns[0]].mode == "delta"
        self._orientation = orientation

    def compose(self, first: Array, turn: Array) -> Array:
        """`first`, turned further by the delta `turn`."""
        a, b = self._read(first), self._read(turn)
        return self._write(b * a if self._orientation.frame == "base" else a * b, first)

    def between(self, start: Array, end: Array) -> Array:
        """The shortest turn from `start` to `end`, as a rotation vector in the base frame."""
        return (self._read(end) * self._read(start).inv()).as_rotvec().reshape(start.shape)

    def delta_to(self, start: Array, end: Array) -> Array:
        """The delta that `compose` takes from `start` to `end`."""
        a, b = self._read(start), self._read(end)
        return self._write(b * a.inv() if self._orientation.frame == "base" else a.inv() * b, start)

    def towards(self, start: Array, end: Array, share: Array) -> Array:
        """The orientation that lies `share` of the way from `start` to `end`."""
        return self.turned(start, share * self.between(start, end))

    def turned(self, start: Array, turn: Array) -> Array:
        """The inverse of `between`."""
        return self._write(Rotation.from_rotvec(turn.reshape(-1, 3)) * self._read(start), start)

    def _read(self, values: Array) -> Rotation:
        # Not-a-number is the safety layer's to refuse, and SciPy would raise first.
        rows = np.nan_to_num(values.reshape(-1, 3).astype(np.float64), posinf=0, neginf=0)
        return (
            Rotation.from_euler("xyz", rows)
            if self._orientation.form == "euler"
            else Rotation.from_rotvec(rows)
        )

    def _write(self, rotation: Rotation, like: Array) -> Array:
        rows = rotation.as_euler("xyz") if self._orientation.form == "euler" else rotation.as_rotvec()
        return rows.reshape(like.shape)
