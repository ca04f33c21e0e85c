"""Where frames come from. Each source opens a camera, yields until it fails, and then lets go of it."""

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from time import monotonic

from robot_rl.core.errors import InputError, needs_lerobot
from robot_rl.core.types import Array
from robot_rl.hardware.cameras.config import CameraConfig, stable_ids

type Frames = Generator[tuple[Array, float]]
"""Whole RGB frames, each with its age in seconds."""

_SAME_CLOCK, _PATIENCE = 5.0, 5.0
"""Seconds: how old a first frame may look if its stamp is on our clock, and the wait for a RealSense's."""


def opencv_frames(camera: CameraConfig) -> Frames:
    try:
        import cv2
    except ImportError as error:
        raise InputError(f"cameras need OpenCV ({error}); run: pip install opencv-python-headless") from error
    if not Path(str(camera.device)).exists():
        raise ConnectionError(f"there is no {camera.device}; {stable_ids()}")
    capture = cv2.VideoCapture(str(camera.device), cv2.CAP_V4L2)
    try:
        if not capture.isOpened():
            raise ConnectionError(f"{camera.device} is in use, is no camera, or needs you in the group video")
        if camera.fourcc:  # First, since the format decides which sizes and rates there are.
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*camera.fourcc))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, camera.resolution[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, camera.resolution[1])
        capture.set(cv2.CAP_PROP_FPS, camera.fps)
        stamped = None
        while (frame := capture.read()[1]) is not None:
            # The kernel stamps each buffer, so a frame that waited in its queue is known to be old.
            age = monotonic() - capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if stamped is None:
                stamped = 0 <= age < _SAME_CLOCK
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), max(age, 0.0) if stamped else 0.0
        raise ConnectionError(
            f"{camera.device} gives no frames; it is unplugged, in use or short of bandwidth"
        )
    finally:
        capture.release()


def realsense_frames(camera: CameraConfig) -> Frames:
    width, height = camera.resolution
    with needs_lerobot("a RealSense"):
        from lerobot.cameras.realsense import RealSenseCamera, RealSenseCameraConfig
    config = RealSenseCameraConfig(camera.realsense, fps=camera.fps, width=width, height=height)
    device = RealSenseCamera(config)
    try:
        device.connect()
        while True:
            yield device.async_read(timeout_ms=_PATIENCE * 1000), 0.0
    finally:
        with suppress(Exception):  # It never connected, or is unplugged.
            device.disconnect()
