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
[practice]
demonstrations = 2
evaluation_episodes = 1
video_episodes = 0
[learner]
updates_per_tick = 1
warm_up_updates = 5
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
    Path("task.toml").write_text(recipe.replace("max_ticks = 150", "max_ticks = 32") + SMALL)
    setup, *others = re.findall(r"^robot-rl (.*)", guide, re.M)
    with monkeypatch.context() as patch:
        patch.setattr(logging.getLogger("robot_rl"), "handlers", [StopAtOnce()])
        robot_rl(setup)
    results = {}
    for line in others:
        few = re.sub(r"--episodes \d+", f"--episodes {3 if line.startswith('record') else 1}", line)
        results.setdefault(line.split()[0], robot_rl(few.replace("--teleop browser", SCRIPTED)))
    assert results["doctor"]["ok"]
    assert results["record"]["episodes"] == results["finetune"]["episodes"] == 3
    assert (results["train"]["episodes"], results["train"]["demonstrations"]) == (1, results["data"]["added"])
    assert results["eval"]["episodes"] == results["eval"]["against"]["episodes"] == 1


def test_a_robot_from_outside_goes_from_no_policy_to_one_that_works(robot_rl):
    recipe = ROOT / "examples/gantry.toml"
    robot_rl(f"record {recipe} --episodes 60 --out demos")
    robot_rl(f"finetune {recipe} --data demos --out vla")
    assert robot_rl(f"eval {recipe} --bundle vla --episodes 20")["success"] >= 0.7


def test_a_task_from_outside_is_judged_by_its_own_rule(robot_rl):
    flags = "--world nominal --episodes 2"
    high, usual = (
        robot_rl(f"eval {recipe} {flags}") for recipe in (ROOT / "examples/lift_high.toml", "pick")
    )
    assert high["success"] == usual["success"] == 1
    assert high["mean_ticks"] > usual["mean_ticks"]
