"""The actor node's `deploy` mode. The robot moves only for a call of `~/home` or `~/run`."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import msgspec

from robot_rl.core.errors import InputError, Stopped, unknown
from robot_rl.hardware.ros.node import Node
from robot_rl.jobs.deploy import describe, open_deployment
from robot_rl.ros.console import TRIGGER, RosConsole
from robot_rl.ros.parameters import ActorParameters
from robot_rl.runtime.deployment import Deployment

RUN = "rcl_interfaces/srv/SetParametersAtomically"
"""The one standard service that takes named text, and gives a flag and text. A pip install can add none."""
_IDLE = 0.1
_log = logging.getLogger(__name__)

type Answer = Callable[[bool, str], None]
type Work = Callable[[], tuple[bool, str]]


class DeploymentServices:
    """Requests come on ROS's thread, and the main thread carries them out, one at a time."""

    def __init__(self, node: Node, deployment: Deployment) -> None:
        self._deployment, self._busy = deployment, False
        self._requests: SimpleQueue[tuple[Work, Answer]] = SimpleQueue()
        node.serve_later(
            "~/home",
            TRIGGER,
            lambda _, reply: self._accept(self._home, lambda ok, text: reply(success=ok, message=text)),
        )
        node.serve_later(
            "~/run",
            RUN,
            lambda asked, reply: self._accept(
                partial(self._run, asked.parameters),
                lambda ok, text: reply(result={"successful": ok, "reason": text}),
            ),
        )

    def serve(self) -> None:
        """Raises `Stopped` at the end. Whatever ends it, a caller that is waiting gets an answer."""
        while True:
            try:
                work, answer = self._requests.get(timeout=_IDLE)
            except Empty:
                self._deployment.idle()
                continue
            try:
                reply = work()
            except BaseException as error:
                answer(False, str(error) or "the node has stopped")
                raise
            self._busy = False
            answer(*reply)

    def _accept(self, work: Work, answer: Answer) -> None:
        if self._busy:  # Kept for later, it would set the robot going at a moment that nobody chose.
            answer(False, "the robot is busy with another call")
        else:
            self._busy = True
            self._requests.put((work, answer))

    def _home(self) -> tuple[bool, str]:
        self._deployment.reset()
        cause = self._deployment.runtime.view.observe().ended
        return not cause, cause

    def _run(self, parameters: list[Any]) -> tuple[bool, str]:
        try:
            self._deployment.require_ready(instruction := _instruction(parameters))
        except InputError as error:
            return False, str(error).replace("reset it", "call home")
        result = self._deployment.run(instruction)
        _log.info("%s", describe(result))
        return result.done, msgspec.json.encode(result).decode()


def _instruction(parameters: list[Any]) -> str:
    for each in parameters:
        if each.name != "instruction":
            raise unknown("parameter", each.name, ["instruction"])
        if not each.value.string_value:
            raise InputError("give the instruction as a string_value, or leave the parameter out")
    return parameters[-1].value.string_value if parameters else ""


def run(node: Node, parameters: ActorParameters) -> None:
    if parameters.learner:
        raise InputError("a deployed policy does not learn, so leave out learner")
    recipe = parameters.load_recipe()
    with open_deployment(recipe, parameters.out or None, parameters.server or None) as deployment:
        services = DeploymentServices(node, deployment)
        with closing(RosConsole(node, deployment.runtime)), suppress(Stopped):
            _log.info("The robot waits for a call of %s/home", node.name)
            services.serve()
