import sys
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera
from robot_rl.core.types import Outcome
from robot_rl.data.lerobot.writer import Row, new_dataset
from robot_rl.data.recordings import open_recordings
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.data_export import export_run
from robot_rl.recipes.loader import dump_recipe, load_recipe
from tests.fakes import SPEC, make_tick, slider_bundle

PROGRESS = (0.0, 0.5, 0.25, 0.75)


@pytest.fixture
def run(tmp_path):
    run = RunFolder(tmp_path / "run")
    slider_bundle().save(run.bundle)
    run.recipe.write_bytes(dump_recipe(load_recipe("debug", {"learner.gamma": 0.5, "practice.shaping": 2.0})))
    return run


def add_episode(run, number, verdict=True, done=(3,), labels=4, finished=True, third=None, **fields):
    """Four ticks, of which a person drives the second. `third` changes the third."""
    ticks = [
        make_tick(
            index,
            brightness=50 * index,
            episode=number,
            control=control,
            truncated=index == 3,
            **{"state": [index / 3, number, 0.5], "executed": [0.1 * index, 0.7]} | fields,
        )
        for index, control in enumerate(("policy", "human", "policy", "hold"))
    ]
    ticks[2] = replace(ticks[2], **third or {})
    with closing(EpisodeStore(run.store)) as store:
        for tick in ticks:
            store.add_tick(tick)
        if finished:
            store.add_outcome(Outcome("robot", number, ticks[0].demonstration, 3, 1, False, verdict))
        store.set_labels(("robot", number, i, PROGRESS[i], i in done, 1) for i in range(labels))
    return ticks


def columns(root):
    return pq.read_table(root / "data").to_pydict()


def test_lerobot_opens_an_export_and_gives_back_the_same_states_and_actions(run, tmp_path):
    ticks = add_episode(run, 0) + add_episode(run, 1, instruction="stop")
    found = export_run(run.root, tmp_path / "out")
    assert (found.episodes, found.frames, found.cameras, found.tasks) == (2, 8, ["eye"], ["go", "stop"])
    dataset = LeRobotDataset("any/name", tmp_path / "out", video_backend="pyav")
    assert (dataset.meta.info.codebase_version, dataset.fps, len(dataset)) == ("v3.0", 10, 8)
    assert dataset.features["action"]["names"] == ["dx", "grip"]
    for index, tick in enumerate(ticks):
        row = dataset[index]
        assert np.array_equal(row["observation.state"], np.float32(tick.state))
        assert np.array_equal(row["action"], np.float32(tick.executed))
        assert (row["task"], row["episode_index"]) == (tick.instruction, tick.episode)
        assert row["intervention"] == (tick.control == "human")
        assert np.allclose(255 * row["observation.images.eye"].numpy(), 50 * tick.index, atol=0.01)


@pytest.mark.parametrize(("width", "height", "rate"), [(160, 120, 30), (161, 121, 12.5)])
def test_a_large_camera_is_streamed_into_video(width, height, rate, tmp_path):
    spec = replace(SPEC, rate_hz=rate, cameras=(Camera("eye", width, height), Camera("tip", 16, 16)))

    def rows(episode, broken=False):
        for tick in range(12):
            shade = 100 * episode + 10 * tick
            images = {c.name: np.full((c.height, c.width, 3), shade, np.uint8) for c in spec.cameras}
            yield Row(images, [tick, episode, 0], [0, 0], "go", {})
            if broken:
                raise InputError("junk")
        assert not list(tmp_path.rglob("*eye/**/*.png"))

    with new_dataset(tmp_path / "out", spec, {}) as writer:
        writer.add_episode(rows(0))
        with pytest.raises(InputError, match="junk"):
            writer.add_episode(rows(2, broken=True))
        writer.add_episode(rows(1))
    assert not list((tmp_path / "out").glob("tmp*"))
    shades = np.add.outer([0, 100], 10 * np.arange(12)).ravel()
    dataset = LeRobotDataset("any/name", tmp_path / "out", video_backend="pyav")
    assert dataset.meta.video_keys == ["observation.images.eye"]
    theirs = np.stack([255 * row["observation.images.eye"].permute(1, 2, 0) for row in dataset])
    ours = [images["eye"] for e in open_recordings(str(tmp_path / "out")).episodes for images in e.frames()]
    for frames in theirs, np.array(ours):
        assert frames.shape == (24, height, width, 3)
        np.testing.assert_allclose(frames.mean(axis=(1, 2, 3)), shades, atol=3)


def test_rewards_follow_the_runs_recipe_and_done_pays_once(run, tmp_path):
    add_episode(run, 0)
    add_episode(run, 1, verdict=False, done=())
    add_episode(run, 2, done=(2, 3))
    export_run(run.root, tmp_path / "out")
    table = {
        key: np.reshape(values, (3, 4)).tolist()
        for key, values in columns(tmp_path / "out").items()
        if key[:4] in ("next", "prog")
    }
    assert table["progress"] == [list(PROGRESS)] * 3
    assert table["next.reward"] == [[0.5, -0.75, 0.5, 0], [0.5, -0.75, 0.25, 0], [0.5, 0, 0, 0]]
    assert table["next.done"] == [[0, 0, 1, 1], [0, 0, 0, 1], [0, 1, 1, 1]]
    assert table["next.success"] == [[0, 0, 0, 1], [0, 0, 0, 0], [0, 0, 0, 1]]


def test_a_run_and_its_export_read_alike(run, tmp_path):
    add_episode(run, 0, demonstration=True)
    add_episode(run, 1, verdict=False)
    add_episode(run, 2, verdict=None)
    export_run(run.root, tmp_path / "out")
    for source in (run.root, tmp_path / "out"):
        found = open_recordings(str(source))
        assert (found.cameras, found.rate_hz, found.broken) == (("eye",), 10, {})
        assert [(e.success, e.demonstration) for e in found.episodes] == [
            (True, True),
            (False, False),
            (None, False),
        ]
        assert [images["eye"].mean() for images in found.episodes[1].frames([1, 3])] == [50, 150]


def test_episodes_that_cannot_be_exported_are_named_and_the_rest_are_written(run, tmp_path):
    add_episode(run, 0, labels=3)
    add_episode(run, 1, third={"frames": {"eye": b"junk"}})
    add_episode(run, 2, third={"state": [np.nan, 0, 0]})
    add_episode(run, 3)
    add_episode(run, 4, finished=False)
    broken = export_run(run.root, tmp_path / "out").broken
    causes = {0: "3 of its 4 ticks have labels", 1: "not a whole JPEG", 2: "tick 2", 4: "interrupted"}
    assert len(broken) == len(causes)
    for number, cause in causes.items():
        assert cause in broken[f"robot/episode_00000{number}"]
    assert [state[1] for state in columns(tmp_path / "out")["observation.state"]] == [3] * 4


def test_a_run_without_labels_is_exported_without_rewards(run, tmp_path):
    add_episode(run, 0, labels=0)
    assert export_run(run.root, tmp_path / "out").episodes == 1
    assert not {"next.reward", "next.done", "progress"} & set(columns(tmp_path / "out"))


def test_nothing_is_overwritten(run):
    add_episode(run, 0)
    before = run.recipe.read_bytes()
    for out in (run.root, run.recipe):
        with pytest.raises(InputError, match="would be overwritten"):
            export_run(run.root, out)
    assert run.recipe.read_bytes() == before


def test_a_failed_export_leaves_nothing(run, tmp_path, monkeypatch):
    def fail(self):
        raise OSError("no space left")

    add_episode(run, 0, finished=False)
    with pytest.raises(InputError, match=r"no episode to export.*interrupted"):
        export_run(run.root, tmp_path / "out")
    add_episode(run, 1)
    monkeypatch.setattr(LeRobotDataset, "save_episode", fail)
    with pytest.raises(OSError, match="no space left"):
        export_run(run.root, tmp_path / "out")
    monkeypatch.setitem(sys.modules, "lerobot.datasets.lerobot_dataset", None)
    with pytest.raises(InputError, match=r"\.\[lerobot\]"):
        export_run(run.root, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [run.root]
