"""Writing a LeRobot v3.0 dataset with LeRobot's own writer."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from robot_rl.core.errors import InputError, needs_lerobot
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Images
from robot_rl.data.lerobot.info import ACTION, CAMERA_PREFIX, STATE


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
        # Images, not video: in a small frame an object is a few pixels wide, and video would blur its colour.
        for camera in spec.cameras:
            shape, axes = [camera.height, camera.width, 3], ["height", "width", "channels"]
            features[CAMERA_PREFIX + camera.name] = _feature("image", shape, axes)
        fps = int(spec.rate_hz) if spec.rate_hz % 1 == 0 else spec.rate_hz
        self._dataset = LeRobotDataset.create(
            "robot-rl/export", fps, features, root, spec.name, use_videos=False, video_backend="pyav"
        )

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
