"""The three nodes as their launch files start them, in real time. The test is the operator, through ROS."""

import json
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import msgspec
import pytest

from robot_rl.console.state import Status, TeleopMessage
from robot_rl.core.errors import InputError
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.hardware.ros import franka_wire as wire
from robot_rl.hardware.ros.node import Node
from robot_rl.recipes.loader import load_recipe
from robot_rl.ros.console import TEXT, TRIGGER, VERDICT
from robot_rl.ros.diagnostics import DIAGNOSTICS
from robot_rl.ros.joy import JOY, press
from robot_rl.runtime.robot import open_runtime
from tests.ros.isolation import require_isolation, run_cases, sourced, until
from tests.ros.launching import launch

# A busy machine must not look like a fault. test_topics.py has those, by a clock that is told.
FLAGS = (
    "--safety.max-observation-age 600 --robot.options.reflex-after 600 --robot.options.patience 600 "
    "--robot.options.start-spread [] --actor.max-ticks 5000 --actor.patience 600 --practice.demonstrations 1 "
    "--done.state.z [9,10] --learner.updates-per-tick 1"
)
FORWARD, LEFT = TeleopMessage(True, [0.25, 0, 0]), TeleopMessage(True, [0, 0.5, 0])


def test_with_rclpy(tmp_path):
    run_cases(__file__, tmp_path, OMP_NUM_THREADS="1", **sourced())


class Operator:
    def __init__(self, stack, folder):
        self._stack, self._folder, self.processes = stack, folder, {}
        self.node = node = stack.enter_context(closing(Node("operator")))
        self.status, self.findings = Status(), {}
        self._joy = node.publisher("/rehearsal/joy", JOY)
        node.subscribe("/rehearsal/actor/status", TEXT, self._hear, reliable=True)
        node.subscribe("/diagnostics", DIAGNOSTICS, self._note, reliable=True)

    def start(self, launched):
        name = launched.executable
        command = [sys.executable, "-m", "robot_rl.ros", name, "--ros-args"]
        command += ["-r", f"__ns:=/{launched.namespace}"]
        for key, value in launched.parameters.items():
            command += ["-p", f"{key}:={json.dumps(value)}"]
        with (self._folder / name).open("w") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)
        self._stack.enter_context(self.processes[name])
        self._stack.callback(self.processes[name].kill)

    def log(self, name):
        return (self._folder / name).read_text()

    def wait(self, condition, hand=None):
        def look():
            for name, process in self.processes.items():
                assert process.poll() is None, self.log(name)
            axes, buttons = press(hand or TeleopMessage(engaged=False))
            self._joy(axes=axes, buttons=buttons)
            for _ in range(3):
                self.node.spin(0.003)
            return condition(self.status)

        return until(look)

    def ask(self, service, kind=TRIGGER, **fields):
        return self.node.call(f"/rehearsal/actor/{service}", kind, 600, **fields)

    def begin(self, episode):
        self.wait(lambda status: (status.phase, status.episode) == ("waiting", episode))
        assert self.ask("start").success

    def _hear(self, text):
        self.status = msgspec.json.decode(text.data, type=Status)

    def _note(self, report):
        self.findings = {finding.name.partition(": ")[2]: finding.message for finding in report.status}


@pytest.fixture
def operator(tmp_path):
    require_isolation()
    with ExitStack() as stack:
        yield Operator(stack, tmp_path)


def case_nothing_moves_before_the_start_and_a_takeover_reaches_the_learner(operator, tmp_path):
    run, shared = RunFolder(tmp_path / "run"), {"flags": FLAGS, "namespace": "rehearsal"}
    [learner], _ = launch("learner", recipe="franka-twin", out=str(run.root), **shared)
    [_, twin], _ = launch("sim", scripted="false", **shared)
    operator.start(learner)
    operator.start(twin)
    address = operator.wait(lambda _: re.search(r"Listening on (\S+)\n", operator.log("learner")))[1]
    [actor, _], _ = launch("sim", learner=address, **shared)
    operator.start(actor)

    operator.wait(lambda status: status.phase == "waiting" and "/rehearsal/current_pose" in operator.findings)
    assert operator.ask("reset").message == "no episode is under way"
    assert not operator.ask("verdict", VERDICT, data=True).success
    topics = {name: f"/rehearsal/{topic}" for name, topic in msgspec.structs.asdict(wire.Topics()).items()}
    misfit = {"topics": topics, "speed": 0.03, "patience": 600}
    misfit["cameras"] = {name: {"topic": f"/rehearsal/{name}/color/image_raw"} for name in ("front", "wrist")}
    with (
        pytest.raises(InputError, match=r"the bundle does not fit.*action\[0\]"),
        open_runtime(load_recipe("franka-twin", {"robot.options": misfit})),
    ):
        pass
    assert operator.node.publishers(topics["target"]) == operator.node.publishers(topics["grip"]) == 0

    operator.begin(None)
    operator.begin(0)
    operator.wait(lambda status: len(status.takeovers) >= 4, FORWARD)
    assert operator.ask("verdict", VERDICT, data=True).success

    operator.begin(0)
    operator.begin(1)
    operator.wait(lambda status: status.control == "policy")
    operator.wait(lambda status: len(status.takeovers) >= 3, LEFT)
    assert operator.ask("pause").success
    operator.wait(lambda status: status.held == operator.findings["loop"] == "Paused")
    takeovers = operator.status.takeovers
    assert operator.ask("reset").success
    operator.wait(lambda status: (status.phase, status.episode) == ("waiting", 1))
    assert operator.ask("stop").success
    for name in ("actor", "learner", "twin"):
        if name != "actor":
            operator.processes[name].send_signal(signal.SIGINT)
        assert operator.processes[name].wait(600) == 0, operator.log(name)
        assert "Traceback" not in operator.log(name)

    with closing(EpisodeStore(run.store)) as store:
        outcomes, ticks = store.outcomes(), list(store.ticks())
    assert [(each.demonstration, each.verdict) for each in outcomes] == [(True, True), (False, None)]
    shown = [tick for tick in ticks if tick.episode == 0]
    assert shown[0].human[:3] == pytest.approx([0.025 / 4, 0, 0])
    assert shown[-1].state[4] > shown[0].state[4] + 0.02
    corrections = [tick for tick in ticks if tick.episode == 1 and tick.control == "human"]
    assert [tick.index for tick in corrections] == takeovers
    assert all(tick.human[:3] == pytest.approx([0, 0.025 / 2, 0]) for tick in corrections)
