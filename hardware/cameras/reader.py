"""A robot's cameras. Each is read, cropped and scaled on a thread of its own, and reopened when it fails."""

from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from PIL import Image

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import Camera
from robot_rl.core.types import Array, Images
from robot_rl.hardware.cameras.config import CameraConfig, read_cameras
from robot_rl.hardware.cameras.sources import opencv_frames, realsense_frames
from robot_rl.hardware.input_device import Reader

_REPEATS = 60
"""A camera that gives one picture so many times over is opened anew."""


class _Feed:
    def __init__(self, name: str, camera: CameraConfig, clock: Clock) -> None:
        self._name, self._camera, self._clock = name, camera, clock
        self._previous: Array = np.zeros(0)
        """It outlasts a reopening, which does not make a frozen picture new."""

    def pictures(self) -> Generator[tuple[Array, float] | None]:
        camera, repeats = self._camera, 0
        with closing(realsense_frames(camera) if camera.realsense else opencv_frames(camera)) as frames:
            for frame, age in frames:
                captured_at = self._clock.now() - age
                # A live sensor has noise, unless it is covered or dazzled and so shows one colour.
                repeated = np.array_equal(frame, self._previous) and (frame != frame[0, 0]).any()
                self._previous, repeats = frame, repeats + 1 if repeated else 0
                if repeats >= _REPEATS:
                    raise ConnectionError("its picture is frozen")
                yield None if repeated else (self._scaled(frame), captured_at)

    def _scaled(self, frame: Array) -> Array:
        camera, whole = self._camera, Image.fromarray(frame)
        if whole.size != camera.resolution:
            raise InputError(
                f"the camera {self._name!r} gives {list(whole.size)}, not {list(camera.resolution)}; "
                "set its resolution to one that it has"
            )
        return np.asarray(whole.resize((camera.width, camera.height), Image.Resampling.BILINEAR, camera.crop))


class Cameras:
    """Keeps the newest frame of each local camera at hand, so that the control loop never waits for one."""

    def __init__(self, cameras: Mapping[str, CameraConfig], clock: Clock) -> None:
        self.specs, self._clock = _specs(cameras), clock
        self._readers: dict[str, Reader[tuple[Array, float]]] = {}
        with ExitStack() as stack:
            for name, camera in cameras.items():
                reader = Reader(f"the camera {name!r}", _Feed(name, camera, clock).pictures, backlog=0)
                self._readers[name] = stack.enter_context(closing(reader))
            self._opened = stack.pop_all()

    def read(self) -> tuple[Images, float]:
        """Each camera's last picture, and when the oldest was captured: now, if there are no cameras."""
        newest = {name: reader.newest for name, reader in self._readers.items()}
        captured_at = min((at for _, at in newest.values()), default=self._clock.now())
        return {name: image.copy() for name, (image, _) in newest.items()}, captured_at

    def close(self) -> None:
        self._opened.close()


def describe_cameras(config: Mapping[str, Any] | None) -> tuple[Camera, ...]:
    """Opens nothing."""
    return _specs(read_cameras(config))


def open_cameras(config: Mapping[str, Any] | None, clock: Clock) -> Cameras:
    """Returns once every camera has given a picture."""
    return Cameras(read_cameras(config), clock)


def _specs(cameras: Mapping[str, CameraConfig]) -> tuple[Camera, ...]:
    return tuple(Camera(name, camera.width, camera.height, camera.crop) for name, camera in cameras.items())
