"""The console's counterpart in ROS: services, Joy, status and diagnostics, all through `ConsoleState`."""

import logging
import time
from threading import Event, Thread
from typing import Any

import msgspec

from robot_rl.console.state import Command, Status, Verb
from robot_rl.hardware.ros.node import Node
from robot_rl.ros.diagnostics import DIAGNOSTICS, diagnose
from robot_rl.ros.joy import JOY, Gamepad
from robot_rl.runtime.robot import RobotRuntime

TEXT, TRIGGER, VERDICT = "std_msgs/msg/String", "std_srvs/srv/Trigger", "std_srvs/srv/SetBool"
_TRIGGERS: tuple[Verb, ...] = ("start", "pause", "reset", "discard", "undo", "stop")
_LOOK, _HEARTBEAT = 0.05, 1.0
"""Seconds between looks for a new status, and between reports without one."""
_LAST_SPINS = 4
"""So that a call which the end of the job has cut short still gets its answer."""
_log = logging.getLogger(__name__)


class RosConsole:
    """It spins `node` on a thread of its own."""

    def __init__(self, node: Node, runtime: RobotRuntime) -> None:
        self._node, self._runtime, self._console = node, runtime, runtime.console
        self._gamepad, self._closed = Gamepad(), Event()
        self._status = node.publisher("~/status", TEXT)
        self._diagnostics = node.publisher("/diagnostics", DIAGNOSTICS)
        for verb in _TRIGGERS:
            self._offer(verb)
        node.serve("~/verdict", VERDICT, lambda asked: self._submit("success" if asked.data else "failure"))
        node.subscribe("~/instruction", TEXT, self._instruct, reliable=True)
        node.subscribe("joy", JOY, self._hear)
        self._thread = Thread(target=self._run, name="ROS", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _offer(self, verb: Verb) -> None:
        self._node.serve(f"~/{verb}", TRIGGER, lambda _: self._submit(verb))

    def _submit(self, verb: Verb) -> dict[str, Any]:
        if refusal := _refusal(verb, self._console.status, bool(self._console.outcomes)):
            return {"success": False, "message": refusal}
        self._console.submit(Command(verb))
        return {"success": True}

    def _instruct(self, text: Any) -> None:
        try:
            self._console.submit(msgspec.convert({"verb": "instruction", "text": text.data}, Command))
        except msgspec.ValidationError as error:
            _log.warning("Refused an instruction: %s", error)

    def _hear(self, joy: Any) -> None:
        hand, verbs = self._gamepad.read(joy.axes, joy.buttons)
        self._console.hear("joy", hand, time.monotonic())
        for verb in verbs:
            self._submit(verb)

    def _run(self) -> None:
        shown, looked, reported = None, 0.0, 0.0
        try:
            while not self._closed.is_set():
                self._node.spin(_LOOK)
                status, now = self._console.status, time.monotonic()
                if due := now - reported > _HEARTBEAT:
                    findings = diagnose(self._node.name, self._runtime, self._gamepad.refusal)
                    self._diagnostics(header=self._node.header(), status=findings)
                    reported = now
                if due or (now - looked > _LOOK and status != shown):
                    self._status(data=msgspec.json.encode(status).decode())
                    shown, looked = status, now
            for _ in range(_LAST_SPINS):
                self._node.spin(_LOOK)
        finally:
            self._console.submit(
                Command("stop")
            )  # Nobody could stop the robot through a thread that has died.


def _refusal(verb: Verb, status: Status, any_episode: bool) -> str:
    under_way = status.phase in ("running", "verdict")
    if verb == "start" and status.phase == "loading":
        # Kept for later, it would set the robot going at a moment that nobody chose.
        return "the robot is not ready; wait for the phase waiting"
    if verb == "reset" and not under_way:
        return "no episode is under way"
    if verb in ("success", "failure", "discard", "undo") and not (under_way or any_episode):
        return "there has been no episode"
    return ""
