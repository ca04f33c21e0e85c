"""docs/own-task.md and examples/, as they are written."""

import json
import logging
import re
import shlex
import signal
from pathlib import Path
from threading import Thread

import pytest

from robot_rl.cli.main import main
from tests.browser import send_orders

ROOT = Path(__file__).parents[2]
SMALL = """
[actor]
max_ticks = 32
[practice]
demonstrations = 2
evaluation_episodes = 1
video_episodes = 0
[learner]
updates_per_tick = 1
warm_up_updates = 5
[encoder]
steps = 2
[reward.options]
steps = 20
[finetune]
steps = 20
"""
SCRIPTED = "--teleop robot_rl.sim.operator:ScriptedOperator --clock lockstep"


@pytest.fixture
def robot_rl(tmp_path, monkeypatch, capsys):
    """In this process, which spares each command its imports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(line):
        status = main([*shlex.split(line), "--json"])
        out, err = capsys.readouterr()
        assert status == 0, err
        return json.loads(out)

    return run


class StopAtOnce(logging.Handler):
    def emit(self, record):
        if record.msg.startswith("Console"):
            Thread(target=send_orders, args=(*record.args, {"verb": "stop"})).start()


def test_the_guides_commands_run_on_the_twin(robot_rl, monkeypatch):
    guide = (ROOT / "docs/own-task.md").read_text()
    recipe = re.search(r"```toml\n(.*?)```", guide, re.S)[1]
    Path("task.toml").write_text(recipe + SMALL)
    setup, *others = re.findall(r"^robot-rl (.*)", guide, re.M)
    with monkeypatch.context() as patch:
        patch.setattr(logging.getLogger("robot_rl"), "handlers", [StopAtOnce()])
        robot_rl(setup)
    results = {}
    for line in others:
        few = re.sub(r"--episodes \d+", f"--episodes {3 if line.startswith('record') else 1}", line)
        results.setdefault(line.split()[0], []).append(robot_rl(few.replace("--teleop browser", SCRIPTED)))
    assert results["doctor"][0]["ok"]
    assert results["record"][0]["episodes"] == results["finetune"][0]["episodes"] == 3
    recorded = robot_rl("data info demos")["episodes"]
    assert [run["episodes"] for run in results["train"]] == [1, 1]
    assert results["train"][1]["demonstrations"] == recorded
    assert results["eval"][0]["episodes"] == results["eval"][0]["against"]["episodes"] == 1


def test_a_robot_from_outside_goes_from_no_policy_to_one_that_works(robot_rl, capsys):
    train = f"train {ROOT / 'examples/gantry.toml'} --out run --practice.evaluation_episodes 20"
    first = robot_rl(f"{train} --episodes 2")
    base, stored = Path("run/base/bundle.json").stat(), json.loads(Path("run/defaults.json").read_text())
    summary = robot_rl(f"{train} --episodes 10")
    assert Path("run/base/bundle.json").stat().st_mtime_ns == base.st_mtime_ns
    assert (summary["demonstrations"], summary["episodes"]) == (first["demonstrations"], 10)
    assert summary["success_after"] >= max(0.7, summary["success_before"])
    assert len(summary["tests"]) == 1
    assert stored["actor.exploration"] == {"dx": 0.0015, "dy": 0.0015}
    assert main(["reward", "eval", "run/checkpoint", "--data", "run"]) == 2
    assert "was trained on every episode" in capsys.readouterr().err


def test_a_task_from_outside_is_judged_by_its_own_rule(robot_rl):
    flags = "--world nominal --episodes 2"
    high, usual = (
        robot_rl(f"eval {recipe} {flags}") for recipe in (ROOT / "examples/lift_high.toml", "pick")
    )
    assert high["success"] == usual["success"] == 1
    assert high["mean_ticks"] > usual["mean_ticks"]
