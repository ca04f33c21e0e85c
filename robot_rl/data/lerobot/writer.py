"""Writing a LeRobot v3.0 dataset with LeRobot's own writer."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av.logging
import numpy as np

from robot_rl.core.errors import InputError, needs_lerobot
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Images
from robot_rl.data.lerobot.info import ACTION, CAMERA_PREFIX, STATE

_SMALL = 128 * 128
"""Pixels. Up to here frames stay lossless: an object is a few pixels wide, and video blurs its colour."""


@dataclass(frozen=True)
class Row:
    """One frame to export: its images, state, action and instruction, and further columns by name."""

    images: Images
    state: list[float]
    action: list[float]
    instruction: str
    scalars: Mapping[str, float]


class DatasetWriter:
    """Declares a robot's channels and cameras as LeRobot's features, and adds whole episodes."""

    def __init__(self, root: Path, spec: RobotSpec, scalars: Mapping[str, str]) -> None:
        """`scalars` gives the dtype of each further column."""
        with needs_lerobot("exporting"):
            from datasets import disable_progress_bars
            from lerobot.datasets.lerobot_dataset import LeRobotDataset
        disable_progress_bars()
        self._scalars = scalars
        features = {
            STATE: _feature("float32", [len(spec.state)], [channel.name for channel in spec.state]),
            ACTION: _feature("float32", [len(spec.action)], [channel.name for channel in spec.action]),
            **{key: _feature(dtype, [1], None) for key, dtype in scalars.items()},
        }
        for camera in spec.cameras:
            dtype = "video" if camera.height * camera.width > _SMALL else "image"
            shape, axes = [camera.height, camera.width, 3], ["height", "width", "channels"]
            features[CAMERA_PREFIX + camera.name] = _feature(dtype, shape, axes)
        # The AV1 encoder and FFmpeg would print their settings for every episode.
        os.environ.setdefault("SVT_LOG", "1")
        av.logging.set_libav_level(av.logging.ERROR)
        self._dataset = LeRobotDataset.create(
            "robot-rl/export",
            int(spec.rate_hz) if spec.rate_hz % 1 == 0 else spec.rate_hz,
            features,
            root,
            spec.name,
            use_videos=any(feature["dtype"] == "video" for feature in features.values()),
            video_backend="pyav",
            streaming_encoding=True,
            encoder_queue_maxsize=4,
            encoder_drop_on_full=False,
        )
        if encoder := self._dataset.writer._streaming_encoder:
            encoder.fps = Fraction(spec.rate_hz).limit_denominator(1001)  # It takes no float, such as 12.5.

    def add_episode(self, rows: Iterable[Row]) -> None:
        """If `rows` raises an InputError, nothing of the episode is kept and the writer can go on."""
        try:
            for row in rows:
                self._dataset.add_frame(
                    {
                        STATE: np.array(row.state, np.float32),
                        ACTION: np.array(row.action, np.float32),
                        "task": row.instruction,
                        **{CAMERA_PREFIX + name: image for name, image in row.images.items()},
                        **{key: np.array([row.scalars[key]], dtype) for key, dtype in self._scalars.items()},
                    }
                )
        except InputError:
            self._dataset.clear_episode_buffer()
            raise
        self._dataset.save_episode()

    def close(self) -> None:
        self._dataset.finalize()
        for left in self._dataset.root.glob("tmp*"):  # The encoder's folders, of an episode that broke.
            shutil.rmtree(left)


@contextmanager
def new_dataset(out: Path, spec: RobotSpec, scalars: Mapping[str, str]) -> Iterator[DatasetWriter]:
    """The dataset is written beside `out`, and takes that name only once it is whole."""
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} would be overwritten; choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f".{out.name}-", out.parent) as scratch:
        draft = Path(scratch, "dataset")
        writer = DatasetWriter(draft, spec, scalars)
        try:
            yield writer
        finally:
            writer.close()
        draft.rename(out)


def _feature(dtype: str, shape: list[int], names: list[str] | None) -> dict[str, Any]:
    return {"dtype": dtype, "shape": tuple(shape), "names": names}
