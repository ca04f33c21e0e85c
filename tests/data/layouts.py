"""Tiny LeRobot datasets in each version's layout. A frame's colour tells its episode and its index."""

import io
import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.fakes import SPEC

LENGTHS = (6, 9, 7)
TASKS = ("go", "stop")
EYE = "observation.images.eye"


def picture(episode, frame, size=(16, 16)):
    return np.full((*size, 3), (30 + 20 * frame, 40 + 80 * episode, 60), np.uint8)


def identify(image):
    red, green, _ = image.mean(axis=(0, 1))
    return round((green - 40) / 80), round((red - 30) / 20)


def states(episode):
    return [[0.25 * frame, episode, 0.5] for frame in range(LENGTHS[episode])]


def actions(episode):
    return [[frame / 32, episode / 4] for frame in range(LENGTHS[episode])]


def write_video(path, pictures, codec="libx264", fps=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, fps, options={"g": "4", "qmax": "4"})
        stream.height, stream.width, _ = pictures[0].shape
        for image in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=4)


def change_rows(path, change):
    write_table(path, [row | change(row) for row in pq.read_table(path).to_pylist()])


def change_info(root, features=None, **fields):
    info = json.loads((root / "meta/info.json").read_text()) | fields
    for key, changes in (features or {}).items():
        info["features"][key] = info["features"].get(key, {}) | changes
    (root / "meta/info.json").write_text(json.dumps(info))


def png(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG")
    return {"bytes": buffer.getvalue(), "path": "frame.png"}


def write_dataset(root, version="v2.1", codec="libx264", cameras=None, fps=10, successes=None):
    """With no `codec` the frames are images. `cameras` gives each feature's height and width."""
    cameras, shared = cameras or {EYE: (16, 16)}, version == "v3.0"
    file = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    data = (
        f"data/{file}.parquet"
        if shared
        else "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    )
    video = (
        f"{{video_key}}/{file}"
        if shared
        else "chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}"
    )
    video = f"videos/{video}.mp4"
    for group in [(0, 1, 2)] if shared else [(0,), (1,), (2,)]:
        place = {"chunk_index": 0, "file_index": 0, "episode_chunk": group[0] // 2, "episode_index": group[0]}
        frames = [(episode, frame) for episode in group for frame in range(LENGTHS[episode])]
        rows = [
            {"episode_index": e, "timestamp": f / fps, "task_index": e % 2}
            | {"observation.state": states(e)[f], "action": actions(e)[f]}
            | ({"next.success": successes[e] and f == LENGTHS[e] - 1} if successes else {})
            | ({} if codec else {key: png(picture(e, f, size)) for key, size in cameras.items()})
            for e, f in frames
        ]
        write_table(root / data.format(**place), rows)
        for key, size in cameras.items() if codec else ():
            pictures = [picture(e, f, size) for e, f in frames]
            write_video(root / video.format(video_key=key, **place), pictures, codec, fps)

    episodes = [{"episode_index": e, "tasks": [TASKS[e % 2]], "length": n} for e, n in enumerate(LENGTHS)]
    (root / "meta").mkdir()
    if shared:
        for e, row in enumerate(episodes):
            for prefix in ("data", *(f"videos/{key}" for key in cameras)):
                row |= {f"{prefix}/chunk_index": 0, f"{prefix}/file_index": 0}
            row |= {f"videos/{key}/from_timestamp": sum(LENGTHS[:e]) / fps for key in cameras}
        write_table(root / "meta/episodes/chunk-000/file-000.parquet", episodes)
        write_table(
            root / "meta/tasks.parquet",
            [{"task_index": i, "__index_level_0__": t} for i, t in enumerate(TASKS)],
        )
    else:
        tasks = [{"task_index": i, "task": task} for i, task in enumerate(TASKS)]
        for name, lines in (("episodes", episodes), ("tasks", tasks)):
            (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    features = {
        "observation.state": {"dtype": "float32", "shape": [3], "names": [[c.name for c in SPEC.state]]},
        "action": {"dtype": "float32", "shape": [2], "names": {"motors": [c.name for c in SPEC.action]}},
        **{
            key: {"dtype": "video" if codec else "image", "shape": [*size, 3]}
            for key, size in cameras.items()
        },
    }
    info = {
        "codebase_version": version,
        "fps": fps,
        "total_episodes": 3,
        "chunks_size": 2,
        "features": features,
    }
    (root / "meta/info.json").write_text(
        json.dumps(info | {"data_path": data, "video_path": video}, indent=1)
    )
    return root
