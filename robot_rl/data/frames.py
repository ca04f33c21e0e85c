"""Camera frames as they are sent to the learner and stored: JPEG."""

import hashlib
import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images


def encode_frames(images: Images) -> dict[str, bytes]:
    frames = {}
    for name, image in images.items():
        buffer = io.BytesIO()
        # Full-resolution colour: in a small frame an object is a few pixels wide.
        Image.fromarray(image).save(buffer, "JPEG", quality=92, subsampling=0)
        frames[name] = buffer.getvalue()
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
    images = {}
    for camera in spec.cameras:
        try:
            image = Image.open(io.BytesIO(frames.get(camera.name, b"")), formats=["JPEG"])
            if image.size != (camera.width, camera.height):
                raise InputError(
                    f"the {camera.name} frame is {image.size}, not {(camera.width, camera.height)}"
                )
            images[camera.name] = np.asarray(image.convert("RGB"))
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"the {camera.name} frame is not a whole JPEG") from error
    return images
