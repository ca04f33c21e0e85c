"""Frames at the encoder's size, in a file for each episode, so that memory does not grow with them."""

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Tick
from robot_rl.data.frame_reader import FrameReader
from robot_rl.data.frames import large_cameras, square
from robot_rl.data.run import RunFolder


class PictureFile:
    """It is read like a uint8 array of (ticks, cameras, pixels, pixels, 3), and is only a cache.

    While the disk is full, pictures wait in memory. A file is used again only if its episode was whole.
    """

    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        self._whole, self._shape, self._bytes = path, shape, math.prod(shape)
        self._waiting: list[Array] = []
        self.path = path if path.is_file() else path.with_suffix(".part")
        self._written = path.stat().st_size // self._bytes if self.path == path else 0
        self.taken = 0
        """The ticks that the learner has. After a crash the file may hold more than reached the store."""

    def __len__(self) -> int:
        return self.taken

    @property
    def cached(self) -> int:
        return self._written + len(self._waiting)

    def append(self, pictures: Array, last: bool) -> None:
        self._waiting.append(pictures)
        self.taken = self.cached
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("r+b" if self._written else "wb") as file:
                file.seek(self._written * self._bytes)
                file.writelines(each.tobytes() for each in self._waiting)
                file.truncate()
                if last:
                    os.fsync(file.fileno())
            self._written, self._waiting = self.cached, []
            if last:
                self.path = self.path.replace(self._whole)

    def __getitem__(self, ticks: int | Array) -> Array:
        wanted = np.asarray(ticks)
        pictures = np.empty((wanted.size, *self._shape), np.uint8)
        for picture, tick in zip(pictures, wanted.flat, strict=True):
            if tick >= self._written:
                picture[:] = self._waiting[tick - self._written]
            else:
                with self.path.open("rb", 0) as file:
                    os.preadv(file.fileno(), [picture], int(tick) * self._bytes)
        return pictures.reshape(*wanted.shape, *self._shape)


class PictureCache:
    """A run's picture files. Those of large cameras outlast the learner, as they are slow to make again."""

    def __init__(self, run: RunFolder, spec: RobotSpec, pixels: int) -> None:
        self._folder, self._spec, self._pixels, self._reader = (
            run.pictures,
            spec,
            pixels,
            FrameReader(run.store),
        )

    def open(self, first: Tick) -> PictureFile:
        """It is named by its episode's `first` tick, so that it is never taken for another's."""
        digest = hashlib.sha256(repr((first.actor, first.episode, first.captured_at, self._pixels)).encode())
        for name in sorted(first.frames):
            digest.update(first.frames[name])
        shape = len(self._spec.cameras), self._pixels, self._pixels, 3
        return PictureFile(self._folder / f"{digest.hexdigest()[:24]}.rgb", shape)

    def take(self, file: PictureFile, tick: Tick, images: Images | None = None) -> Array:
        """The tick's pictures. If the file lacks them they are added, from its `images` if given."""
        if tick.index < file.cached:
            file.taken = max(file.taken, tick.index + 1)
            return file[tick.index]
        images = images or self._reader.images(self._spec, tick, self._pixels)
        pictures = np.stack([square(images[camera.name], self._pixels) for camera in self._spec.cameras])
        file.append(pictures, tick.last)
        return pictures

    def keep_only(self, files: Sequence[PictureFile]) -> None:
        with suppress(OSError):
            for path in set(self._folder.iterdir()) - {file.path for file in files}:
                path.unlink()

    def close(self, files: Sequence[PictureFile]) -> None:
        self.keep_only(files if large_cameras(self._spec) else ())
        with suppress(OSError):
            self._folder.rmdir()
