"""From a recipe that names only a robot and a server, to a trained bundle."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.doctor import doctor
from robot_rl.jobs import train_stages
from robot_rl.jobs.eval import evaluate
from robot_rl.jobs.train import train
from robot_rl.policies import loading
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.runs import require_resumable
from tests.policies.remote.servers import stand_in

EXAMPLES = Path(__file__).parents[3] / "examples"
SHORT = {
    "console.enabled": False,
    "teleop.class": "tests.policies.remote.gantry:Corrector",
    "encoder.steps": 100,
    "learner.warm_up_updates": 20,
    "learner.batch_size": 32,
    "practice.demonstrations": 10,
    "practice.episodes": 10,
    "practice.evaluation_episodes": 10,
    "practice.video_episodes": 0,
    "actor.max_ticks": 25,
}


def squinting(frame, head):
    """It finds the red spot in the frame, and stops well to one side of it."""
    red = np.argwhere((frame[..., 0] > 150) & (frame[..., 1] < 100))
    spot = 1 - 2 * red.mean(axis=0) / (len(frame) - 1) if len(red) else head
    way = np.clip(spot + 0.25 - head, -0.1 * np.arange(9)[:, None], 0.1 * np.arange(9)[:, None])
    return np.diff(way, axis=0)


@pytest.mark.parametrize("maker", ["openpi", "groot"])
def test_a_twin_learns_through_the_client(maker, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    for variable in ("OPENPI_API_KEY", "GR00T_API_TOKEN"):
        monkeypatch.setenv(variable, "s3cret")
    with stand_in(maker, squinting, "top") as server:
        keys = server.recipe_keys(trained_delay=2, size=[32, 32], timeout=60)
        summary = train(load_recipe(EXAMPLES / "gantry.toml", SHORT | keys), run := tmp_path / "run")
    assert summary.success_before <= 0.3
    assert summary.success_after >= 0.7
    moved = keys | {"policy.options.address": server.address + "0", "policy.options.timeout": 9}
    require_resumable(RunFolder(run), load_recipe(EXAMPLES / "gantry.toml", SHORT | moved))
    assert not RunFolder(run).base.exists()
    assert "vla" not in Bundle.load(Path(summary.bundle)).parts
    assert not any(b"s3cret" in path.read_bytes() for path in run.rglob("*") if path.is_file())
    with pytest.raises(InputError, match="holds no base policy"):
        evaluate(load_recipe(EXAMPLES / "gantry.toml", SHORT | {"bundle": summary.bundle}), 1)


def test_doctor_passes_and_an_outage_does_not_use_up_an_episodes_time(monkeypatch):
    def flaky(frame, head):
        if not outage and len(server.seen) == 3:
            outage.append(time.monotonic() + 3)  # Longer than the episode may last.
        if outage and time.monotonic() < outage[0]:
            raise RuntimeError("reloading")
        return squinting(frame, head + 0.25)

    monkeypatch.syspath_prepend(EXAMPLES)
    outage, real = [], {"clock": "realtime", "safety.max_observation_age": 60}
    with stand_in("openpi", flaky, "top") as server:
        keys = SHORT | server.recipe_keys(trained_delay=2, size=[32, 32], timeout=60, horizon=1)
        assert evaluate(load_recipe(EXAMPLES / "gantry.toml", keys | real), 1).success == 1
        checks = {
            check.name: check.status for check in doctor(load_recipe(EXAMPLES / "gantry.toml", keys)).checks
        }
    assert outage
    assert (checks["bundle"], checks["inference"]) == ("ok", "ok")


def test_a_policy_class_without_a_bundle_is_not_replaced_by_a_clone(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    recipe = load_recipe(EXAMPLES / "gantry.toml", {"policy.class": "mine:Policy"})
    assert "2. Start from mine:Policy" in train_stages.plan(recipe, RunFolder(tmp_path), [])
    assert list(recipe.load_bundle().parts) == ["encoder"]


@pytest.mark.parametrize(("keys", "device"), [({}, "cuda:1"), ({"policy.options.device": "cpu"}, "cpu")])
def test_the_bundles_policy_gets_the_recipes_device_unless_it_has_its_own(keys, device, shipped, monkeypatch):
    devices, policy = [], loading.load_compact(shipped)
    monkeypatch.setattr(loading, "load_vla", lambda bundle, device: devices.append(device) or policy)
    load_recipe("pick", {"device": "cuda:1"} | keys).load_policy(shipped)
    assert devices == [device]


def test_the_clients_need_no_pytorch():
    code = "import json, sys, robot_rl.policies.remote.openpi, robot_rl.policies.remote.groot, "
    code += "robot_rl.runtime.policy_server; print(json.dumps(list(sys.modules)))"
    assert "torch" not in json.loads(subprocess.check_output([sys.executable, "-c", code]))
