"""One camera's frames for training, in any order. They lie in a temporary file, so memory does not grow."""

import os
from array import array
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from msgspec.structs import replace

from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Array
from robot_rl.data.frames import decode_frames, encode_frames


class FrameCache:
    """They are JPEG, as in a run: a video cannot be read at random, and raw frames are huge."""

    def __init__(self, spec: RobotSpec, camera: Camera, folder: Path) -> None:
        self._spec, self._name = replace(spec, cameras=(camera,)), camera.name
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._edges = array("q", [0])

    def append(self, frame: Array) -> None:
        self._file.seek(self._edges[-1])
        self._edges.append(self._edges[-1] + self._file.write(encode_frames({"": frame})[""]))
        self._file.flush()

    def truncate(self, length: int) -> None:
        del self._edges[length + 1 :]

    def __getitem__(self, rows: Array) -> Array:
        frames = np.stack([self._read(row) for row in rows.flatten()])
        return frames.reshape(*rows.shape, *frames.shape[1:])

    def close(self) -> None:
        self._file.close()

    def _read(self, row: int) -> Array:
        start, end = self._edges[row : row + 2]
        content = os.pread(self._file.fileno(), end - start, start)
        return decode_frames(self._spec, {self._name: content})[self._name]
