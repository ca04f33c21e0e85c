"""An SO-101's dataset from LeRobot's own writer, through robot-rl, and back to LeRobot's own replay."""

import json
import sys

import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts import lerobot_replay

from robot_rl.cli.main import main
from tests.hardware.servos import JOINTS, calibrate

NAMES = [f"{joint}.pos" for joint in JOINTS]


def test_a_recording_is_imported_cloned_exported_and_replayed_unedited(ports, tmp_path, monkeypatch):
    features = {
        key: {"dtype": "float32", "shape": (6,), "names": NAMES} for key in ("observation.state", "action")
    }
    features["observation.images.front"] = {"dtype": "image", "shape": (16, 16, 3), "names": ["h", "w", "c"]}
    recording = LeRobotDataset.create("lab/lift", 30, features, tmp_path / "recording", "so_follower")
    poses = np.float32([[10, 3 * frame, 20, -10, 0, 50] for frame in range(11)])
    for state, action in zip(poses, [*poses[1:], poses[-1]], strict=True):
        frame = {"observation.images.front": np.zeros((16, 16, 3), np.uint8), "task": "lift"}
        recording.add_frame(frame | {"observation.state": state, "action": action})
    recording.save_episode()
    recording.finalize()
    (tmp_path / "arm.toml").write_text("""
        robot.class = "robot_rl.hardware.lerobot_robot:LeRobotRobot"
        robot.options.type = "so101_follower"
        robot.options.port = "arm"
        robot.options.cameras.front = { device = "/dev/v4l/by-id/front", width = 16, height = 16 }
    """)
    for command in (
        "finetune arm.toml --data recording --out vla --steps 20",
        "data import recording --recipe arm.toml --bundle vla --out run",
        "data export run --out exported",
    ):
        assert main(command.split()) == 0
    assert json.loads((tmp_path / "exported/meta/info.json").read_text())["robot_type"] == "so_follower"

    servos = ports.plug("arm")
    calibrate(tmp_path / "red.json")
    flags = "--robot.type=so101_follower --robot.port=arm --robot.id=red --robot.calibration_dir=. "
    flags += "--dataset.repo_id=lab/lift --dataset.root=exported --dataset.episode=0 --play_sounds=false"
    monkeypatch.setattr(sys, "argv", ["lerobot-replay", *flags.split()])
    monkeypatch.setattr(lerobot_replay, "init_logging", lambda: None)
    lerobot_replay.main()
    lift = (np.array(servos.path)[-10:, 1] - 2000) * 360 / 4095
    assert lift == pytest.approx(poses[1:, 1], abs=0.1)
