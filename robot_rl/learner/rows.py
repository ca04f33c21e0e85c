"""A growing list of vectors, kept in one array."""

import numpy as np

from robot_rl.core.types import Array


class Rows:
    """A small array for each tick would take about twice the memory."""

    def __init__(self, rows: Array | None = None) -> None:
        self._room: Array = np.zeros(0) if rows is None else rows
        self._size = len(self._room)

    def __len__(self) -> int:
        return self._size

    @property
    def array(self) -> Array:
        """Not a copy. Rows that are appended later leave it as it is."""
        return self._room[: self._size]

    def append(self, row: Array) -> None:
        if self._size == len(self._room):
            room = np.empty((self._size + max(16, self._size // 8), *row.shape), row.dtype)
            room[: self._size] = self.array if self._size else 0
            self._room = room
        self._room[self._size] = row
        self._size += 1
