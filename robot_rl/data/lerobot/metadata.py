"""A LeRobot dataset's episodes and tasks. v2 has files for each episode; in v3 episodes share them."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from robot_rl.core.bounds import Count
from robot_rl.core.errors import InputError
from robot_rl.data.lerobot.info import INFO, Info, read_text, require_inside

_V2_PATHS = (
    "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """What the metadata says of one episode. Paths are relative, and stay inside the dataset."""

    index: int
    length: int
    tasks: list[str]
    data: str
    videos: dict[str, tuple[str, float]]
    """By feature: the file, and the second at which the episode starts in it."""


class _Row(msgspec.Struct):
    episode_index: Count
    length: Count
    tasks: list[str] | str = []


class _Task(msgspec.Struct):
    task_index: int
    task: str


def episode_name(index: int) -> str:
    return f"episode_{index:06d}"


def read_entries(root: Path, info: Info) -> tuple[list[Entry], dict[str, str]]:
    """The episodes in index order, and the cause for each that the metadata fails to describe."""
    rows, damage = _parquet_rows(root) if info.shares_files else _json_rows(root, "meta/episodes.jsonl")
    entries, broken = {}, {}
    for where, fields in rows:
        try:
            row = msgspec.convert(fields, _Row, strict=False)
        except msgspec.ValidationError as error:
            damage[where] = str(error)
            continue
        try:
            entries[row.episode_index] = _entry(root, info, row, fields)
        except KeyError as error:
            broken[episode_name(row.episode_index)] = f"{where} does not give {error}"
        except (ValueError, TypeError) as error:
            broken[episode_name(row.episode_index)] = f"{where}: {error}"
    if len(entries) + len(broken) >= info.total_episodes:
        return [entries[index] for index in sorted(entries)], broken | damage
    cause = "the metadata does not list it"
    for where in list(damage)[:1]:
        cause += f", and {where} cannot be read: {damage[where]}"
    unlisted = {episode_name(index): cause for index in range(info.total_episodes) if index not in entries}
    return [entries[index] for index in sorted(entries)], unlisted | broken


def read_tasks(root: Path, info: Info) -> dict[int, str]:
    """Instructions by task index. Episodes name their tasks too, so this table may be missing."""
    name = "meta/tasks.parquet" if info.shares_files else "meta/tasks.jsonl"
    try:
        if info.shares_files:
            # The text is a pandas index, which has no name in the older datasets.
            table = pq.ParquetFile(root / name).read().to_pylist()
            rows = [{"task": row.get("__index_level_0__")} | row for row in table]
        else:
            rows = [fields for _, fields in _json_rows(root, name)[0]]
        return {row.task_index: row.task for row in msgspec.convert(rows, list[_Task], strict=False)}
    except (OSError, InputError, pa.ArrowException, msgspec.ValidationError) as error:
        _log.warning("%s is unusable, so instructions come from the list of episodes: %s", name, error)
        return {}


def _entry(root: Path, info: Info, row: _Row, fields: dict[str, Any]) -> Entry:
    def path(template: str | None, prefix: str, key: str = "") -> str:
        if template is None:
            raise InputError(f"{INFO} has videos and no video_path")
        if info.shares_files:
            place = {name: int(fields[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
        else:
            index = row.episode_index
            place = {"episode_index": index, "episode_chunk": index // info.chunks_size}
            # Converters from v3 leave its templates behind, with the files under either version's names.
            place |= {"file_index": index, "chunk_index": place["episode_chunk"]}
            stated, usual = (t.format(video_key=key, **place) for t in (template, _V2_PATHS[bool(key)]))
            if not (root / require_inside(stated)).exists() and (root / require_inside(usual)).exists():
                return usual
        return require_inside(template.format(video_key=key, **place))

    videos = {
        key: (
            path(info.video_path, f"videos/{key}", key),
            float(fields[f"videos/{key}/from_timestamp"]) if info.shares_files else 0.0,
        )
        for key in info.cameras.values()
        if info.features[key].dtype == "video"
    }
    tasks = [row.tasks] if isinstance(row.tasks, str) else row.tasks
    return Entry(row.episode_index, row.length, tasks, path(info.data_path, "data"), videos)


type _Rows = tuple[list[tuple[str, Any]], dict[str, str]]
"""Each row with where it is, and the cause for each place that could not be read."""


def _json_rows(root: Path, name: str) -> _Rows:
    rows, damage = [], {}
    for number, line in enumerate(read_text(root / name).split("\n"), 1):
        try:
            if line.strip():
                rows.append((f"{name} line {number}", msgspec.json.decode(line)))
        except (msgspec.DecodeError, RecursionError) as error:
            damage[f"{name} line {number}"] = str(error)
    return rows, damage


def _parquet_rows(root: Path) -> _Rows:
    rows, damage = [], {}
    for path in sorted(root.glob("meta/episodes/*/[!.]*.parquet")):
        where = str(path.relative_to(root))
        try:
            with pq.ParquetFile(path) as file:
                columns = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                rows += [(where, row) for row in file.read(columns).to_pylist()]
        except (OSError, pa.ArrowException) as error:
            damage[where] = str(error)
    return rows, damage
