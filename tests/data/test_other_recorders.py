"""Datasets as other tools write them: the right episodes, verdicts and actions, or a refusal."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.cli.main import main
from robot_rl.core.errors import InputError
from robot_rl.core.fit import unit_mismatch
from robot_rl.data.lerobot.dataset import read_dataset
from robot_rl.data.logs import open_logs
from tests.data.layouts import EYE, LENGTHS, change_info, change_rows, identify, write_dataset
from tests.fakes import SPEC, Joints

ARM = replace(Joints.describe(), rate_hz=10)
NAMES = [channel.name for channel in ARM.action]


def dataset(root, change, **layout):
    write_dataset(root, **layout)
    for path in root.glob("data/*/*.parquet"):
        change_rows(path, lambda row: change(row["episode_index"], round(10 * row["timestamp"])))
    return root


def arms_dataset(root, state, action, names=NAMES):
    """`state` and `action` give a frame's numbers."""
    dataset(root, lambda _, f: {"observation.state": state(f), "action": action(f)})
    change_info(root, {key: {"shape": [3], "names": names} for key in ("observation.state", "action")})
    return str(root)


def first_log(source, spec=ARM):
    return open_logs(source, spec)[0][0][1]()


@pytest.mark.parametrize("column", ["intervention", "is_intervention", "complementary_info.is_intervention"])
def test_a_policys_ticks_between_corrections_are_no_demonstration(column, tmp_path):
    root = dataset(
        tmp_path, lambda episode, frame: {column: episode == 2 or (episode == 1 and frame in (3, 4))}
    )
    found = [(e.demonstration, np.flatnonzero(e.human).tolist()) for e in read_dataset(root).episodes]
    assert found == [(False, []), (False, [3, 4]), (True, [*range(7)])]


@pytest.mark.parametrize(
    ("column", "value", "verdicts"),
    [
        ("next.reward", 1.0, [True, False, True]),
        ("is_success", True, [True, False, True]),
        ("next.reward", 7.5, [None] * 3),
    ],
)
def test_a_flag_or_a_sparse_reward_gives_the_verdict_and_a_dense_one_none(column, value, verdicts, tmp_path):
    root = dataset(
        tmp_path, lambda e, frame: {column: type(value)(value * (e != 1 and frame == LENGTHS[e] - 1))}
    )
    assert [episode.success for episode in read_dataset(root).episodes] == verdicts


@pytest.mark.parametrize(
    "stamp", [lambda f: 100.0 * f, lambda f: 1.7e9 + f / 10 + 0.01 * (f % 2), lambda f: 0.0]
)
def test_timestamps_in_other_units_or_from_a_wall_clock_give_the_same_frames(stamp, tmp_path):
    episode = read_dataset(dataset(tmp_path, lambda _, frame: {"timestamp": stamp(frame)})).episodes[1]
    assert [identify(images["eye"]) for images in episode.frames()] == [(1, frame) for frame in range(9)]


def test_an_episode_that_was_recorded_at_half_its_stated_rate_is_refused(tmp_path):
    root = dataset(tmp_path, lambda _, frame: {"timestamp": frame / 5}, codec=None)
    with pytest.raises(InputError, match="show 5 frames a second, and the dataset states 10"):
        first_log(str(root), SPEC)


def test_a_depth_map_without_its_flag_is_no_camera(tmp_path):
    change_info(write_dataset(tmp_path), {"observation.depth": {"dtype": "video", "shape": [16, 16, 1]}})
    found = read_dataset(tmp_path)
    assert (list(found.info.cameras), len(found.episodes), found.broken) == (["eye"], 3, {})


def test_version_3_templates_in_a_version_2_dataset_find_its_files(tmp_path):
    file = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    change_info(
        write_dataset(tmp_path), data_path=f"data/{file}.parquet", video_path=f"v/{{video_key}}/{file}.mp4"
    )
    assert [episode.length for episode in read_dataset(tmp_path).episodes] == [*LENGTHS]


def test_a_camera_without_videos_costs_no_episode_unless_the_robot_has_it(tmp_path):
    write_dataset(tmp_path, cameras={EYE: (16, 16), "observation.images.spare": (16, 16)})
    for folder in tmp_path.glob("videos/*/*spare"):
        shutil.rmtree(folder)
    found = read_dataset(tmp_path)
    assert (len(found.episodes), found.broken) == (3, {"camera spare": "its videos are missing"})
    assert len(open_logs(str(tmp_path), SPEC)[0]) == 3
    logs, broken = open_logs(str(tmp_path), replace(SPEC, cameras=(replace(SPEC.cameras[0], name="spare"),)))
    assert (logs, len(broken)) == ([], 3)


def test_a_dataset_is_counted_while_any_of_it_can_be_read_and_is_an_error_after(tmp_path, capsys):
    *most, last = write_dataset(tmp_path).glob("data/*/*.parquet")
    for path in most:
        path.unlink()
    assert main(["data", "info", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] == 1
    last.unlink()
    assert main(["data", "info", str(tmp_path)]) == 2


def test_actions_that_repeat_the_state_become_the_next_state(tmp_path):
    def pose(frame):
        return [10.0 * frame, 5.0, 50.0]

    log = first_log(arms_dataset(tmp_path, pose, pose, [f"{name}.pos" for name in NAMES]))
    assert log.executed[:, 0].tolist() == [10, 20, 30, 40, 50, 50]


@pytest.mark.parametrize(
    ("state", "action", "cause"),
    [
        (lambda f: [0.2 * f, 0.5, 50.0], lambda f: [0.2 * f + 0.2, 0.5, 50.0], "never passes ±1.2"),
        (lambda f: [2000.0 + f, 5.0, 50.0], lambda f: [2001.0 + f, 5.0, 50.0], "shoulder is 2006"),
        (
            lambda f: [9.0 * f, 5.0, f / 5],
            lambda f: [9.0 * f + 9, 5.0, f / 5],
            "gripper only runs from 0.2 to 1",
        ),
        (lambda f: [90.0 + 9 * f, 5.0, 50.0], lambda f: [9.0, 0.0, 50.0], "stays 108 deg from where"),
    ],
)
def test_radians_counts_shares_and_deltas_are_not_taken_for_degrees(state, action, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        first_log(arms_dataset(tmp_path, state, action))


def test_degrees_are_not_taken_for_radians():
    rows, radians = np.array([[-90.0, 40, 0], [80, 60, 100]]), Joints.describe("rad", math.pi)
    assert "shoulder is -90, far outside" in unit_mismatch(radians, rows, rows)
    assert unit_mismatch(ARM, rows, rows) == ""


def test_a_dataset_of_lerobot_0_6_gives_the_frames_and_numbers_that_it_gave_there():
    samples = Path(__file__).parents[1] / "policies/lerobot-0.6"
    wanted, dataset = np.load(samples / "answers.npz"), read_dataset(samples / "dataset")
    assert [episode.instruction for episode in dataset.episodes] == ["lift the cube", "drop it"]
    frames = [images for episode in dataset.episodes for images in episode.frames()]
    for camera in "front", "wrist":
        np.testing.assert_array_equal([f[camera] for f in frames], wanted[f"observation.images.{camera}"])
    for key in "observation.state", "action":
        found = [episode.numbers(key) for episode in dataset.episodes]
        np.testing.assert_array_equal(np.concatenate(found), wanted[key])


def test_a_dataset_in_lance_is_refused_by_that_name(tmp_path):
    root = write_dataset(tmp_path / "d")
    change_info(root, storage_format="lance")
    with pytest.raises(InputError, match="stored as lance"):
        read_dataset(root)
