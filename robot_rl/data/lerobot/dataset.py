"""The episodes of a LeRobot dataset, read a few rows or one frame at a time."""

import io
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import av
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array, Images
from robot_rl.data.lerobot.columns import Columns, driven_by_a_person, seconds, telling, verdicts, video_times
from robot_rl.data.lerobot.info import Feature, Info, read_info, require_inside
from robot_rl.data.lerobot.metadata import Entry, episode_name, read_entries, read_tasks
from robot_rl.data.lerobot.video import decode_video, require_video_until
from robot_rl.data.selection import select_cameras, select_indices

_DAMAGE = (
    OSError,
    ValueError,
    OverflowError,
    pa.ArrowException,
    av.FFmpegError,
    Image.DecompressionBombError,
)
_ONE = Feature("float32")
_BATCH = 16
"""Rows in memory at once. A row may hold images."""


@dataclass
class DatasetEpisode:
    """A `Recording` that reads its frames and columns from a LeRobot dataset's files on demand."""

    name: str
    instruction: str
    length: int
    success: bool | None
    demonstration: bool
    human: Array = field(repr=False)
    """In which frames a person chose the action."""
    times: Array = field(repr=False)
    _root: Path = field(repr=False)
    _info: Info = field(repr=False)
    _entry: Entry = field(repr=False)
    _first_row: int = field(repr=False)

    @property
    def index(self) -> int:
        return self._entry.index

    @property
    def unassisted(self) -> bool:
        return bool(self.success) and not self.human.any()

    def frames(
        self, indices: Sequence[int] | None = None, cameras: Sequence[str] | None = None
    ) -> Iterator[Images]:
        chosen, keys = select_indices(self.name, self.length, indices), self._info.cameras
        streams = {name: self._camera(keys[name], chosen) for name in select_cameras(keys, cameras)}
        return ({name: next(stream) for name, stream in streams.items()} for _ in chosen)

    def numbers(self, key: str) -> Array:
        """A numeric feature, with one row for each frame."""
        with _blaming(f"{self.name}: {key} in {self._entry.data}"):
            return np.array([cell.as_py() for cell in self._cells(key)], float).reshape(self.length, -1)

    def _camera(self, key: str, indices: Sequence[int]) -> Iterator[Array]:
        if key in self._entry.videos:
            file, start = self._entry.videos[key]
            times = start + video_times(self.times, self._info.fps)[list(indices)]
            with _blaming(f"{self.name}: {file}"):
                yield from decode_video(self._root / file, times.tolist())
            return
        cells, position = self._cells(key), -1
        for index in indices:
            with _blaming(f"{self.name}: frame {index} of {key} in {self._entry.data}"):
                if index > position:
                    cell, position = next(islice(cells, index - position - 1, None)), index
                yield self._image(cell.as_py())

    def _image(self, cell: Any) -> Array:
        match cell:
            case {"bytes": bytes(content)}:
                source: io.BytesIO | Path = io.BytesIO(content)
            case {"path": str(path)}:
                source = self._root / require_inside(path)
            case _:
                raise InputError("there is no image")
        with Image.open(source, formats=["PNG", "JPEG", "WEBP", "TIFF", "BMP"]) as image:
            return np.array(image.convert("RGB"))

    def _cells(self, key: str) -> Iterator[pa.Scalar]:
        start, stop = self._first_row, self._first_row + self.length
        with pq.ParquetFile(self._root / self._entry.data, buffer_size=2**20, pre_buffer=False) as file:
            if key not in file.schema_arrow.names or file.metadata.num_rows < stop:
                raise InputError("the column is missing or short")
            edges = np.cumsum([0, *(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))])
            groups = np.flatnonzero((edges[:-1] < stop) & (edges[1:] > start)).tolist()
            batches = file.iter_batches(_BATCH, groups, [key], use_threads=False)
            skipped = int(edges[groups[0]])
            yield from islice(
                (cell for batch in batches for cell in batch[key]), start - skipped, stop - skipped
            )


@dataclass(frozen=True)
class Dataset:
    """The usable episodes of a LeRobot dataset, and what is wrong with each of the others."""

    info: Info
    episodes: list[DatasetEpisode]
    broken: dict[str, str]


def read_dataset(root: Path, cameras: Collection[str] | None = None) -> Dataset:
    """What is wrong with any other than the `cameras` that are wanted costs no episode."""
    info = read_info(root)
    if cameras is not None and not set(cameras) <= set(info.cameras):
        raise InputError(
            f"{root} does not fit the robot: the list of cameras is {list(info.cameras)}, "
            f"the robot's is {list(cameras)}"
        )
    entries, broken = read_entries(root, info)
    unwanted = {key for name, key in info.cameras.items() if cameras is not None and name not in cameras}
    for name, key in info.cameras.items() if cameras is None else ():
        files = [root / entry.videos[key][0] for entry in entries if key in entry.videos]
        if files and not any(map(Path.exists, files)):
            unwanted.add(key)
            broken[f"camera {name}"] = "its videos are missing"
    info = msgspec.structs.replace(
        info, features={k: f for k, f in info.features.items() if k not in unwanted}
    )
    tasks, episodes = read_tasks(root, info), []
    told: list[Columns] = []
    # Episodes that share a file are neighbours, so one file's columns at a time are enough.
    columns_of = lru_cache(1)(lambda file: _small_columns(root / file, info))
    for entry in entries:
        try:
            with _blaming(entry.data):
                columns = columns_of(entry.data)
                rows = _rows_of(entry, info, columns)
                own = {key: values[rows] for key, values in columns.items()}
                times = seconds(own["timestamp"], info.fps)
            for file, start in (video for key, video in entry.videos.items() if key not in unwanted):
                with _blaming(file):
                    require_video_until(root / file, start + float(video_times(times, info.fps)[-1]))
        except InputError as error:
            broken[episode_name(entry.index)] = str(error)
            continue
        task = tasks.get(own["task_index"][0]) if "task_index" in own else None
        told.append(own)
        shown, human = driven_by_a_person(own)
        episodes.append(
            DatasetEpisode(
                episode_name(entry.index),
                task or next(iter(entry.tasks), ""),
                entry.length,
                None,
                *(shown, human, times, root, info, entry, rows.start),
            )
        )
    judged = [replace(e, success=success) for e, success in zip(episodes, verdicts(told), strict=True)]
    return Dataset(info, judged, dict(sorted(broken.items())))


def _small_columns(path: Path, info: Info) -> dict[str, Array]:
    """The columns of one number a frame that say where an episode is and how it went."""
    with pq.ParquetFile(path) as file:
        present = file.schema_arrow.names
        images = [key for key in info.cameras.values() if info.features[key].dtype == "image"]
        for key in ("episode_index", "timestamp", *images):
            if key not in present:
                raise InputError(f"it has no column {key}")
        single = [
            key for key in present if math.prod(n or 1 for n in info.features.get(key, _ONE).shape) == 1
        ]
        wanted = ("episode_index", "timestamp", "task_index", *telling(single))
        table = file.read([key for key in wanted if key in present], use_threads=False)
    return {key: np.array(table[key].to_pylist(), float).reshape(len(table)) for key in table.column_names}


def _rows_of(entry: Entry, info: Info, columns: dict[str, Array]) -> slice:
    # A v2 file is one episode whatever its rows say: merging datasets by hand leaves the old numbers there.
    rows = np.flatnonzero((columns["episode_index"] == entry.index) | (not info.shares_files))
    if len(rows) != entry.length:
        raise InputError(f"it has {len(rows)} frames of this episode, and the metadata says {entry.length}")
    if not len(rows):
        raise InputError("the episode has no frames")
    if rows[-1] - rows[0] >= len(rows):
        raise InputError("the episode's rows are not together")
    return slice(int(rows[0]), int(rows[-1]) + 1)


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{place} is missing") from error
    except _DAMAGE as error:
        raise InputError(f"{place}: {getattr(error, 'strerror', None) or error}") from error
