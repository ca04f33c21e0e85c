"""Cameras that publish raw or compressed images."""

import io
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from robot_rl.core.bounds import Size
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import Camera
from robot_rl.core.types import Array, Images
from robot_rl.hardware.ros.node import Node
from robot_rl.hardware.ros.streams import Stream

_LAYOUTS = {"rgb8": "RGB", "bgr8": "BGR", "rgba8": "RGBX", "bgra8": "BGRX", "mono8": "L"}


class TopicCamera(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which image topic to read, and the crop and size of the frames that the policy gets."""

    topic: str
    width: Size
    height: Size
    crop: tuple[int, int, int, int] | None = None

    @property
    def compressed(self) -> bool:
        """By the name that image_transport gives such a topic."""
        return self.topic.endswith("/compressed")

    @property
    def kind(self) -> str:
        return "sensor_msgs/msg/CompressedImage" if self.compressed else "sensor_msgs/msg/Image"


def camera_specs(cameras: Mapping[str, TopicCamera]) -> tuple[Camera, ...]:
    return tuple(Camera(name, camera.width, camera.height, camera.crop) for name, camera in cameras.items())


class TopicCameras:
    """A `CameraSource` that decodes the newest image of each topic when it is read."""

    def __init__(self, node: Node, clock: Clock, cameras: Mapping[str, TopicCamera]) -> None:
        self.specs, self._clock = camera_specs(cameras), clock
        self.streams = {
            name: Stream(node, clock, camera.topic, camera.kind, _Decoder(camera))
            for name, camera in cameras.items()
        }

    def read(self) -> tuple[Images, float]:
        for stream in self.streams.values():
            stream.update()
        captured_at = min((stream.captured_at for stream in self.streams.values()), default=self._clock.now())
        return {name: stream.value.copy() for name, stream in self.streams.items()}, captured_at

    def close(self) -> None:
        pass


class _Decoder:
    def __init__(self, camera: TopicCamera) -> None:
        self._camera = camera
        self._size: tuple[int, int] | None = None

    def __call__(self, message: Any) -> Array:
        camera = self._camera
        whole = _unpack(message) if camera.compressed else _wrap(message)
        left, top, right, bottom = camera.crop or (0, 0, *whole.size)
        if not (0 <= left < right <= whole.width and 0 <= top < bottom <= whole.height):
            raise ValueError(f"the crop {[left, top, right, bottom]} is not within {list(whole.size)}")
        self._size = self._size or whole.size
        if whole.size != self._size:
            raise ValueError(f"its size has changed from {list(self._size)} to {list(whole.size)}")
        return np.asarray(whole.resize((camera.width, camera.height), Image.Resampling.BILINEAR, camera.crop))


def _unpack(message: Any) -> Image.Image:
    try:
        return Image.open(io.BytesIO(message.data), formats=("JPEG", "PNG")).convert("RGB")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"its data, in the format {message.format!r}, is no whole JPEG or PNG") from error


def _wrap(message: Any) -> Image.Image:
    if message.encoding not in _LAYOUTS:
        raise ValueError(f"its encoding is {message.encoding!r}, not one of {', '.join(_LAYOUTS)}")
    if not 0 < message.height * max(message.step, message.width) <= len(message.data):
        raise ValueError(f"its {len(message.data)} bytes are no image of {message.width} by {message.height}")
    layout, size = _LAYOUTS[message.encoding], (message.width, message.height)
    mode = "L" if layout == "L" else "RGB"
    return Image.frombytes(mode, size, bytes(message.data), "raw", layout, message.step).convert("RGB")
