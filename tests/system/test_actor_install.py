"""The robot's computer as `make actor` sets it up, against servers from the full installation."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VENV = ROOT / ".venv-actor"
GANTRY = ROOT / "examples/gantry.toml"
pytestmark = pytest.mark.skipif(not VENV.exists(), reason="`make actor` has not been run")


def on_the_robot(*arguments, status=0):
    command = [VENV / "bin/robot-rl", *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result.stderr if status else json.loads(result.stdout)


def test_it_is_small():
    [packages] = VENV.glob("lib/*/site-packages")
    assert not {"torch", "mujoco", "matplotlib"} & {path.name for path in packages.iterdir()}
    assert sum(path.stat().st_size for path in packages.rglob("*")) < 600e6


def test_it_records_is_checked_learns_and_is_evaluated(start, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(GANTRY.parent))
    task = GANTRY, "--bundle", "blank:", "--practice.demonstrations", 10, "--encoder.steps", 100
    learner, server = start("learner", *task, "--out", "run"), start("serve", *task)
    assert on_the_robot("record", GANTRY, "--episodes", 1, "--out", tmp_path / "demos")["episodes"] == 1
    assert "give --server" in on_the_robot("eval", *task, status=2)
    assert "from a full installation" in on_the_robot("train", *task, "--out", tmp_path / "no", status=2)
    served = "--server", json.loads(server.stdout.readline())["address"]
    peers = "--learner", json.loads(learner.stdout.readline())["address"], *served
    assert on_the_robot("doctor", *task, *peers)["ok"]
    assert on_the_robot("eval", *task, *served, "--episodes", 5)["success"] == 0
    assert on_the_robot("actor", *task, *peers, "--episodes", 4)["episodes"] == 4
    learner.send_signal(signal.SIGINT)
    assert learner.wait(60) == 0
    after = on_the_robot("eval", GANTRY, "--bundle", tmp_path / "run/bundle", *served, "--episodes", 10)
    assert after["success"] >= 0.6
    deployed = on_the_robot("deploy", GANTRY, "--bundle", tmp_path / "run/bundle", *served, "--episodes", 5)
    assert deployed["episodes"] == 5 and deployed["confirmed"] >= 1
