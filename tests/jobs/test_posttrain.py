import json
import subprocess
import sys
import time
from threading import Event

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from robot_rl.cli.main import main
from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle
from robot_rl.jobs import posttrain as job
from robot_rl.jobs.posttrain import posttrain
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.loading import load_residual, residual_part, vla_bundle
from robot_rl.policies.parts import KeypointConfig, ResidualConfig
from robot_rl.recipes.loader import dump_recipe, load_recipe
from robot_rl.rl.ppo import Ppo
from robot_rl.runtime.posttraining import open_posttraining
from tests.fakes import SPEC
from tests.jobs.test_pretrain_rl import moves
from tests.worlds import Points, Reaching


def points(**keys):
    small = {
        "posttrain.iterations": 15,
        "posttrain.chunks": 256,
        "posttrain.worlds": 32,
        "actor.max_ticks": 8,
    }
    return load_recipe("gym", {"worlds.class": "tests.worlds:Points", "posttrain.kl": 0.2} | small | keys)


def learned(folder):
    right, left = moves(folder)
    return min(right, -left)


@pytest.mark.parametrize("flow", [False, True])
def test_a_vla_learns_in_copies_of_a_simulated_robot_under_delay_and_loses_its_residual(
    tmp_path, monkeypatch, flow
):
    monkeypatch.setattr(Reaching, "goal", 0.2 if flow else 1.0)  # Flow-SDE explores less widely.
    torch.manual_seed(0)
    encoder = KeypointEncoder(SPEC, KeypointConfig(("go",), keypoints=1, features=4)).eval()
    vla = CompactVLA(encoder, VLAConfig(8, 4, hidden=32, flow=flow))
    for parameter in list(vla.head.parameters())[-2:]:
        parameter.data.zero_()
    start = vla_bundle(vla)
    Bundle(SPEC, {**start.parts, "residual": residual_part(load_residual(start, ResidualConfig()))}).save(
        tmp_path / "a"
    )
    keys = {
        "robot.class": "tests.worlds:Reaching",
        "bundle": tmp_path / "a",
        "actor.delay": 2,
        "actor.max_ticks": 18,
    }
    keys |= {"posttrain.iterations": 12, "posttrain.chunks": 128, "posttrain.kl": 0.2, "posttrain.noise": 0.4}
    result = posttrain(load_recipe("gym", keys), tmp_path / "b")
    assert result.first["success"] < 0.4 < 0.8 < result.last["success"]
    assert Bundle.load(tmp_path / "b").parts.keys() == {"encoder", "vla"}


def test_a_killed_training_goes_on_and_a_finished_one_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "_SAVE_EVERY", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Points, "breaks", 14 * 8 + 5)
        posttrain(points(), tmp_path)
    with pytest.raises(InputError, match=r"posttrain\.noise = 0\.\d+, not 0\.9"):
        posttrain(points(**{"posttrain.noise": 0.9}), tmp_path)
    time.sleep(1)  # TensorBoard may read event files of the same second out of order.
    result = posttrain(points(), tmp_path)
    assert learned(tmp_path) > 0.5, "two iterations from nothing would not get there"
    assert result.last["return"] > result.first["return"] + 0.5
    curves = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("posttrain/value")] == list(range(1, 16))
    assert not (tmp_path / "checkpoint").exists()
    with pytest.raises(InputError, match="already holds a bundle"):
        posttrain(points(), tmp_path)


def test_worlds_run_during_an_update_on_weights_that_are_one_update_old(monkeypatch):
    began, stepped, step, acted = Event(), Event(), Points.step, []

    def update(ppo, *_):
        ppo.iterations += 1
        began.set()
        assert ppo.iterations == 4 or stepped.wait(30), "the worlds stood still"
        bias.data.fill_(ppo.iterations / 10)
        stepped.clear()
        return {}

    def stepping(worlds, actions):
        acted.append(round(10 * actions.mean().item()))
        if len(acted) > 8 and len(acted) % 8 == 5:  # In the middle of each later rollout.
            assert began.wait(30), "the update waited for the worlds"
            began.clear(), stepped.set()
        return step(worlds, actions)

    monkeypatch.setattr(Ppo, "update", update)
    monkeypatch.setattr(Points, "step", stepping)
    with open_posttraining(points(**{"posttrain.noise": 1e-6})) as training:
        bias = training.policy.network.net[-1].bias
        assert len(list(training.iterate(4))) == 4
    assert acted[4::8] == [0, 0, 1, 2]


def test_under_torchrun_two_processes_make_one_bundle(tmp_path):
    (tmp_path / "points.toml").write_bytes(dump_recipe(points()))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    command = ["-m", "robot_rl", "posttrain", tmp_path / "points.toml", "--out", tmp_path / "out", "--json"]
    result = json.loads(
        subprocess.run([*torchrun, *command], check=True, timeout=300, capture_output=True).stdout
    )
    assert learned(tmp_path / "out") > 0.5
    assert (result["bundle"], result["ticks"]) == (str(tmp_path / "out"), pytest.approx(15 * 256, rel=0.1))


@pytest.mark.parametrize("recipe", [["pick-few", "--bundle=shipped:pick"], ["gym"]])
def test_the_command_gives_a_bundle_that_eval_runs(tmp_path, capsys, recipe):
    small = [
        "--posttrain.iterations=2",
        "--posttrain.chunks=8",
        "--posttrain.worlds=2",
        "--posttrain.warm_up=0",
    ]
    assert main(["posttrain", *recipe, *small, f"--out={tmp_path}", "--json"]) == 0
    bundle = json.loads(capsys.readouterr().out)["bundle"]
    assert main(["eval", recipe[0], f"--bundle={bundle}", "--episodes=1"]) == 0
    assert "of 1 episode" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("pick-few", {}, "give --bundle"),
        ("pick", {"robot.class": "tests.fakes:Slider"}, "needs a simulator"),
        ("pick", {"robot.class": "tests.worlds:Reaching"}, "the bundle does not fit the robot"),
        ("pick", {"policy.class": "robot_rl.policies.remote.openpi:OpenPi"}, "needs the policy's weights"),
        ("pick", {"actor.inference": "rtc", "posttrain.worlds": 1}, "rtc's guided chunks"),
        ("pick", {"actor.max_ticks": 4, "posttrain.worlds": 1}, "before their first chunk arrives"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_cause(tmp_path, name, keys, cause):
    with pytest.raises(InputError, match=cause):
        posttrain(load_recipe(name, keys), tmp_path)
