"""A robot's `cameras` option: a table of cameras by name, each found by an id that survives a reboot."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from robot_rl.core.bounds import Size
from robot_rl.core.errors import InputError, unknown

_LINKS = Path("/dev/v4l")


class CameraConfig(msgspec.Struct, frozen=True):
    """Which USB or RealSense camera to open, in which mode, and the crop and size of its frames."""

    width: Size
    height: Size
    device: str | int | None = None
    realsense: str | None = None
    """A serial number. It is text, since it may begin with a zero."""
    resolution: tuple[Size, Size] = (640, 480)
    """The sensor's width and height. A crop is in these pixels."""
    fps: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 30
    fourcc: Annotated[str, msgspec.Meta(min_length=4, max_length=4)] | None = None
    crop: tuple[int, int, int, int] | None = None


def read_cameras(config: Mapping[str, Any] | None) -> dict[str, CameraConfig]:
    if not isinstance(config, Mapping | None):
        raise InputError(f"the robot option cameras is a table by camera name, not {config!r}")
    cameras = {name: _camera(name, table) for name, table in (config or {}).items()}
    owners: dict[str, str] = {}
    for name, camera in cameras.items():
        source = camera.realsense or os.path.realpath(str(camera.device))
        if owners.setdefault(source, name) != name:
            raise InputError(f"the cameras {owners[source]!r} and {name!r} are one device, {source}")
    return cameras


def stable_ids() -> str:
    """The end of a message: what `device` could be on this machine."""
    links = sorted(map(str, _LINKS.glob("by-*/*-index0")))
    return f"the stable ids here are {', '.join(links)}" if links else f"{_LINKS} lists no camera"


def _camera(name: str, table: object) -> CameraConfig:
    accepted = CameraConfig.__struct_fields__
    for key in table if isinstance(table, Mapping) else ():
        if key not in accepted:
            raise unknown(f"option of the camera {name!r},", key, accepted)
    try:
        camera = msgspec.convert(table, CameraConfig)
    except msgspec.ValidationError as error:
        raise InputError(f"the camera {name!r}: {error}") from error
    if (camera.device is None) == (camera.realsense is None):
        raise InputError(f"the camera {name!r} needs either device or realsense; {stable_ids()}")
    if camera.realsense is None:
        path = os.path.normpath(str(camera.device))
        if not path.startswith("/") or re.fullmatch(r"/+dev/video\d+", path):
            raise InputError(
                f"the camera {name!r} has the device {camera.device!r}, which is not a stable id: "
                f"after a reboot it may be another camera; {stable_ids()}"
            )
    elif not camera.realsense.isdigit():
        raise InputError(
            f"the camera {name!r} needs a RealSense's serial number, not {camera.realsense!r}; "
            "to list them, run: lerobot-find-cameras realsense"
        )
    elif camera.fourcc:
        raise InputError(f"the camera {name!r} is a RealSense, which takes no fourcc")
    if camera.crop:
        (left, top, right, bottom), (width, height) = camera.crop, camera.resolution
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            raise InputError(
                f"the crop of the camera {name!r} must be left, top, right and bottom within its "
                f"resolution, {width} by {height}, not {list(camera.crop)}"
            )
    return camera
