import hashlib
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

from robot_rl.core.errors import InputError
from robot_rl.data.lerobot.info import MAX_TEXT_BYTES
from robot_rl.data.recordings import open_recordings
from tests.data.layouts import (
    EYE,
    LENGTHS,
    change_info,
    change_rows,
    identify,
    picture,
    png,
    write_dataset,
    write_table,
    write_video,
)

REAL = Path(__file__).parents[3] / "shared/data/g1_move_can"
DATA = "data/chunk-000/episode_000001.parquet"
VIDEO = f"videos/chunk-000/{EYE}/episode_000001.mp4"


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """An empty cache, and no network."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "lerobot"))
    return tmp_path / "hub"


def content(source):
    episodes = open_recordings(str(source)).episodes
    return [(e.name, e.instruction, [identify(images["eye"]) for images in e.frames()]) for e in episodes]


WHOLE = [
    (f"episode_00000{e}", task, [(e, frame) for frame in range(LENGTHS[e])])
    for e, task in enumerate(("go", "stop", "go"))
]


@pytest.mark.parametrize("codec", ["libsvtav1", "libx264", "mpeg4", None])
@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_every_layout_and_codec_gives_each_episodes_own_frames(version, codec, tmp_path):
    cameras = {EYE: (64, 80), "observation.wrist left": (72, 64)}
    root = write_dataset(tmp_path, version, codec, cameras, fps=15)
    found = open_recordings(str(root))
    assert (found.cameras, found.rate_hz, found.broken) == (("eye", "wrist left"), 15, {})
    assert content(root) == WHOLE
    episode = found.episodes[1]
    assert (episode.length, episode.success, episode.demonstration) == (9, None, True)
    some = list(episode.frames(np.array([3, 3, 5, 8]), ["wrist left"]))
    assert [identify(images["wrist left"]) for images in some] == [(1, 3), (1, 3), (1, 5), (1, 8)]
    assert {name: (a.shape, a.dtype) for name, a in some[0].items()} == {
        "wrist left": ((72, 64, 3), np.uint8)
    }
    assert list(episode.frames([])) == []


def test_a_dataset_from_lerobots_own_writer(tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features = {EYE: {"dtype": "video", "shape": (64, 64, 3), "names": ["height", "width", "channels"]}}
    dataset = LeRobotDataset.create(
        "a/b", 30, features, tmp_path / "d", video_backend="pyav", encoder_threads=1
    )
    for _, task, frames in WHOLE:
        for frame in frames:
            dataset.add_frame({EYE: picture(*frame, (64, 64)), "task": task})
        dataset.save_episode()
    dataset.finalize()
    assert content(tmp_path / "d") == WHOLE


@pytest.mark.skipif(not REAL.exists(), reason="the recorded dataset is not here")
def test_a_recorded_dataset():
    found = open_recordings(str(REAL))
    assert (len(found.episodes), sum(e.length for e in found.episodes), found.broken) == (36, 12376, {})
    episode = found.episodes[3]
    [sought] = episode.frames([episode.length - 1])
    *_, reached = episode.frames([0, episode.length - 1])
    assert sought["cam_high"].shape == (168, 224, 3)
    assert np.array_equal(sought["cam_high"], reached["cam_high"])


def test_verdicts_and_depth_maps(tmp_path):
    root = write_dataset(tmp_path, successes=(True, False, True))
    change_info(root, {"observation.images.depth": {"dtype": "video", "info": {"video.is_depth_map": True}}})
    found = open_recordings(str(root))
    assert ([e.success for e in found.episodes], found.cameras) == ([True, False, True], ("eye",))


def cut(path, lost):
    path.write_bytes(path.read_bytes()[:-lost])


def replace_text(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root: (root / VIDEO).unlink(), f"{VIDEO} is missing"),
        (lambda root: (root / DATA).unlink(), f"{DATA} is missing"),
        (lambda root: cut(root / VIDEO, 5), f"{VIDEO}: it ends before"),
        (lambda root: cut(root / DATA, 20), DATA),
        (lambda root: (root / VIDEO).write_text("version https://git-lfs.github.com/spec/v1\n"), VIDEO),
        (lambda root: write_video(root / VIDEO, [picture(1, 0)] * 5), "ends before 0.800 s"),
        (lambda root: write_table(root / DATA, [{"episode_index": 1, "timestamp": 0.0}]), "metadata says 9"),
        (lambda root: change_rows(root / DATA, lambda row: {"timestamp": None}), "episode_000001"),
        (lambda root: replace_text(root / "meta/episodes.jsonl", "9}", "9"), "line 2 cannot be read"),
    ],
)
def test_a_broken_episode_is_named_and_the_others_stay_usable(damage, cause, tmp_path):
    damage(write_dataset(tmp_path))
    broken = open_recordings(str(tmp_path)).broken
    assert list(broken) == ["episode_000001"]
    assert cause in broken["episode_000001"]
    assert content(tmp_path) == [WHOLE[0], WHOLE[2]]


def test_a_shared_video_that_is_cut_off_keeps_its_earlier_episodes(tmp_path):
    [video] = write_dataset(tmp_path, "v3.0").rglob("*.mp4")
    cut(video, 5)
    assert list(open_recordings(str(tmp_path)).broken) == ["episode_000002"]
    assert content(tmp_path) == WHOLE[:2]


def test_a_failure_while_decoding_names_the_episode_and_the_file(tmp_path):
    episode = open_recordings(str(write_dataset(tmp_path / "video"))).episodes[1]
    write_video(tmp_path / "video" / VIDEO, [picture(1, 0)] * 5)
    with pytest.raises(InputError, match=f"episode_000001: {VIDEO}: it has no frame at 0.500 s"):
        list(episode.frames())
    root = write_dataset(tmp_path / "images", codec=None)
    change_rows(root / DATA, lambda row: {EYE: {"bytes": b"junk"}} if row["timestamp"] == 0.4 else {})
    episode = open_recordings(str(root)).episodes[1]
    assert len(list(episode.frames([3, 5]))) == 2
    with pytest.raises(InputError, match=f"episode_000001: frame 4 of {EYE} in {DATA}"):
        list(episode.frames())


@pytest.mark.parametrize(
    ("indices", "cameras", "message"),
    [([2, 1], None, "ascend"), ([-1], None, "ascend"), ([6], None, "0..5"), (None, ["eve"], "mean 'eye'")],
)
def test_a_wrong_choice_of_frames_is_refused(indices, cameras, message, tmp_path):
    with pytest.raises(InputError, match=message):
        open_recordings(str(write_dataset(tmp_path))).episodes[0].frames(indices, cameras)


def test_metadata_saved_on_windows_reads_like_clean(tmp_path):
    for path in (write_dataset(tmp_path) / "meta").iterdir():
        path.write_text(path.read_text() + "\n", "utf-8-sig", newline="\r\n")
    assert (content(tmp_path), open_recordings(str(tmp_path)).broken) == (WHOLE, {})


@pytest.mark.parametrize(("version", "table"), [("v2.1", "tasks.jsonl"), ("v3.0", "tasks.parquet")])
def test_instructions_survive_a_lost_table_of_tasks(version, table, tmp_path, caplog):
    (write_dataset(tmp_path, version) / "meta" / table).unlink()
    assert content(tmp_path) == WHOLE
    assert table in caplog.text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"codebase_version": "v1.6"}, "v1.6 dataset; robot-rl reads v2.0"),
        ({"fps": 0}, "fps"),
        ({"features": {EYE: {"dtype": "Video"}}}, "dtype 'Video'"),
        ({"total_episodes": 10**12}, "total_episodes"),
        ({"data_path": "../other/{episode_index}.parquet"}, "outside the dataset"),
        ({"video_path": "/other/{episode_index}.mp4"}, "outside the dataset"),
        ({"data_path": "{episode_index:9999999999d}"}, "not a path"),
    ],
)
def test_a_bad_description_is_refused(fields, message, tmp_path):
    change_info(write_dataset(tmp_path), **fields)
    with pytest.raises(InputError, match=message):
        open_recordings(str(tmp_path))


def test_oversized_metadata_is_refused_unread(tmp_path):
    os.truncate(write_dataset(tmp_path) / "meta/episodes.jsonl", MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="larger than"):
        open_recordings(str(tmp_path))


def test_neither_a_cameras_name_nor_an_images_path_leads_outside(tmp_path):
    root = write_dataset(tmp_path / "video")
    change_info(root, {"../../other": {"dtype": "video"}})
    assert "outside the dataset" in open_recordings(str(root)).broken["episode_000000"]
    root = write_dataset(tmp_path / "images", codec=None)
    for folder in (root, tmp_path):
        (folder / "frame.png").write_bytes(png(picture(2, 3))["bytes"])
    change_rows(root / DATA, lambda row: {EYE: {"path": "../frame.png" if row["timestamp"] else "frame.png"}})
    frames = open_recordings(str(root)).episodes[1].frames()
    assert identify(next(frames)["eye"]) == (2, 3)
    with pytest.raises(InputError, match="outside the dataset"):
        next(frames)


def test_a_hub_id_is_found_in_the_hubs_cache_or_among_lerobots_recordings(hub, tmp_path):
    repository, commit = hub / "datasets--lab--cans", "c" * 40
    snapshot = write_dataset(repository / "snapshots" / commit)
    for name in ("refs", "blobs"):
        (repository / name).mkdir()
    (repository / "refs/main").write_text(commit)
    for path in [path for path in snapshot.rglob("*") if path.is_file()]:
        path.symlink_to(path.rename(repository / "blobs" / hashlib.sha256(path.read_bytes()).hexdigest()))
    write_dataset(tmp_path / "lerobot/lab/mine", "v3.0")
    assert content("lab/cans") == content("lab/mine") == WHOLE


def test_what_is_no_source_is_refused(tmp_path):
    for source, message in (
        (tmp_path, "not a run or a LeRobot dataset"),
        (tmp_path / "absent", "there is no folder"),
        ("lab/absent", "the hub gave no such dataset"),
    ):
        with pytest.raises(InputError, match=message):
            open_recordings(str(source))


def test_frames_are_not_kept_in_memory(tmp_path):
    root, size = write_dataset(tmp_path), (128, 128)
    write_video(root / VIDEO, [picture(1, 0, size)] * 200, "mpeg4")
    write_table(root / DATA, [{"episode_index": 1, "timestamp": frame / 10} for frame in range(200)])
    replace_text(root / "meta/episodes.jsonl", "9}", "200}")
    frames = open_recordings(str(root)).episodes[1].frames()
    first = next(frames)["eye"]
    tracemalloc.start()
    count = sum(1 for _ in frames)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 199
    assert peak < 10 * first.nbytes


def test_info_prints_one_object_and_imports_neither_lerobot_nor_torch(tmp_path):
    (write_dataset(tmp_path) / VIDEO).unlink()
    code = "import sys; sys.modules.update(lerobot=None, torch=None); import robot_rl.cli.main as m; m.main()"
    printed = subprocess.check_output([sys.executable, "-c", code, "data", "info", tmp_path, "--json"])
    assert json.loads(printed) == {
        "episodes": 2,
        "frames": 13,
        "cameras": ["eye"],
        "tasks": ["go"],
        "rate_hz": 10,
        "broken": {"episode_000001": f"{VIDEO} is missing"},
    }
