"""Camera frames as they are sent to the learner and first stored: JPEG."""

import hashlib
import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Array, Images

_SMALL = 160 * 120
"""Pixels. In a frame up to this size an object is a few of them wide, so it is compressed less."""


def is_large(width: int, height: int) -> bool:
    return width * height > _SMALL


def large_cameras(spec: RobotSpec) -> tuple[Camera, ...]:
    """Those whose frames are kept as video."""
    return tuple(camera for camera in spec.cameras if is_large(camera.width, camera.height))


def encode_frames(images: Images) -> dict[str, bytes]:
    """Other threads run meanwhile, which they would not with Pillow's encoder."""
    import cv2  # Training on small frames needs none of it, and `make gpu` cannot carry it.

    frames = {}
    for name, image in images.items():
        large = is_large(*image.shape[:2])
        colour = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420 if large else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
        options = cv2.IMWRITE_JPEG_QUALITY, 92, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, colour
        frames[name] = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()
    return frames


def fingerprint(first: Iterable[Array], length: int) -> str:
    """Knows an episode again by its first frames, unless its video was encoded anew."""
    content = b"".join(image.tobytes() for image in first) + str(length).encode()
    return hashlib.sha256(content).hexdigest()[:12]


def require_frames(spec: RobotSpec, frames: dict[str, bytes]) -> None:
    """Refuse frames of other cameras, and any that is larger than a JPEG of its camera could be."""
    most = {camera.name: 6 * camera.width * camera.height + 4096 for camera in spec.cameras}
    for name, frame in frames.items():
        if name not in most:
            raise unknown("camera", name[:100], most)
        if len(frame) > most[name]:
            raise InputError(f"the {name} frame has {len(frame)} bytes, and may have {most[name]}")


def decode_frames(spec: RobotSpec, frames: dict[str, bytes]) -> Images:
    return {camera.name: decode_frame(camera, frames.get(camera.name, b"")) for camera in spec.cameras}


def decode_frame(camera: Camera, frame: bytes, enough: int = 0) -> Array:
    """If so many pixels a side are `enough`, it may come smaller, which is quicker."""
    try:
        image = Image.open(io.BytesIO(frame), formats=["JPEG"])
        if image.size != (camera.width, camera.height):
            raise InputError(f"the {camera.name} frame is {image.size}, not {(camera.width, camera.height)}")
        if enough:
            image.draft("RGB", (enough, enough))
        return np.asarray(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"the {camera.name} frame is not a whole JPEG") from error


def square(frame: Array, pixels: int) -> Array:
    """Each pixel is the mean of the area that it covers. Halving first is four times as quick at 640x480."""
    if frame.shape[:2] == (pixels, pixels):
        return frame
    import cv2

    while min(frame.shape[:2]) >= 2 * pixels and not (frame.shape[0] % 2 or frame.shape[1] % 2):
        frame = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(frame, (pixels, pixels), interpolation=cv2.INTER_AREA)
