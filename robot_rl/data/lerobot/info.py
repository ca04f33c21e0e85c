"""A LeRobot dataset's meta/info.json: its version, its rate, its features and where its files are."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import msgspec

from robot_rl.core.bounds import Positive, PositiveCount
from robot_rl.core.errors import InputError

INFO = "meta/info.json"
MAX_TEXT_BYTES = 2**28
MAX_EPISODES = 10**6
_VERSIONS = ("v2.0", "v2.1", "v3.0")
_TEMPLATE = re.compile(r"([^{}]|\{[a-z_]+(:\d{0,2}d)?\})*")

STATE, ACTION, CAMERA_PREFIX = "observation.state", "action", "observation.images."
SUCCESS, JUDGED, DEMONSTRATION = "next.success", "judged", "demonstration"
INTERVENTION = "intervention"
POSITION = ".pos"
"""LeRobot's robots put this after the name of each joint."""


class Feature(msgspec.Struct, frozen=True):
    """The type, shape and channel names that a dataset declares for one column or camera."""

    dtype: str
    shape: tuple[int | None, ...] = ()
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def is_camera(self) -> bool:
        details = self.info or self.video_info or {}
        depth = details.get("is_depth_map") or details.get("video.is_depth_map")
        deep = re.match(r"gray1\d", str(details.get("video.pix_fmt")))
        return self.dtype in ("video", "image") and not (depth or deep)

    @property
    def is_colour(self) -> bool:
        return len(self.shape) == 3 and bool({3, 4} & {self.shape[0], self.shape[2]})

    @property
    def channels(self) -> list[str] | None:
        """The name of each number. Datasets give a list, a list in a list, lists by group, or positions."""
        names = self.names
        if isinstance(names, dict):
            positions = all(isinstance(value, int) for value in names.values())
            names = sorted(names, key=names.__getitem__) if positions else list(names.values())
        if not isinstance(names, list):
            return None
        flat = [str(name) for group in names for name in (group if isinstance(group, list) else [group])]
        return flat if (len(flat),) == self.shape else None


class _Header(msgspec.Struct, frozen=True, kw_only=True):
    codebase_version: str
    storage_format: str | None = None


class Info(_Header, frozen=True):
    """The fields of meta/info.json that are needed to find and decode a dataset's episodes."""

    fps: Positive
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    robot_type: str | None = None
    chunks_size: PositiveCount = 1000
    total_episodes: Annotated[int, msgspec.Meta(ge=0, le=MAX_EPISODES)] = 0

    @property
    def shares_files(self) -> bool:
        return self.codebase_version == "v3.0"

    @property
    def cameras(self) -> dict[str, str]:
        """Each camera's feature, by its name: that of the feature without the usual prefix."""
        # Before LeRobot had a flag for depth, only its name and its one channel told it from a camera.
        keys = [
            k
            for k, f in self.features.items()
            if f.is_camera and (f.is_colour or "depth" not in k.casefold())
        ]
        short = {key.removeprefix(CAMERA_PREFIX).removeprefix("observation."): key for key in keys}
        return short if len(short) == len(keys) else {key: key for key in keys}


def require_inside(path: str) -> str:
    """Judged by the name alone, because the hub's cache is made of links that lead out of the folder."""
    if path.startswith("/") or ".." in PurePosixPath(path).parts or "\0" in path:
        raise InputError(f"the path {path!r} leads outside the dataset")
    return path


def read_info(root: Path) -> Info:
    text = read_text(root / INFO)
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.storage_format not in (None, "lerobot"):
            raise InputError(f"{root} is stored as {header.storage_format}; robot-rl reads Parquet and MP4")
        if (version := header.codebase_version) not in _VERSIONS:
            raise InputError(f"{root} is a LeRobot {version} dataset; robot-rl reads {', '.join(_VERSIONS)}")
        info = msgspec.json.decode(text, type=Info, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"cannot read {root / INFO}: {error}") from error
    for key, feature in info.features.items():
        if key.startswith(CAMERA_PREFIX) and not re.fullmatch(r"[a-z0-9_]+", feature.dtype):
            raise InputError(f"{root / INFO}: {key} has the dtype {feature.dtype!r}, not 'video' or 'image'")
    for template in (info.data_path, info.video_path or ""):
        if not _TEMPLATE.fullmatch(require_inside(template)):
            raise InputError(f"{root / INFO}: {template!r} is not a path with fields like {{name:03d}}")
    return info


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than a metadata file may be ({MAX_TEXT_BYTES} bytes)")
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
