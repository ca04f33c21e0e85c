"""The learner as a node, so that launch can start and stop it. Actors reach it by ZeroMQ, as ever."""

import logging
from pathlib import Path
from threading import Event

from robot_rl.cli.process import stop_on_signals
from robot_rl.hardware.ros.node import Node
from robot_rl.ros.parameters import LearnerParameters, read_parameters
from robot_rl.runtime.learner import serve_learner

_log = logging.getLogger(__name__)


def run(node: Node) -> None:
    parameters, stop = read_parameters(LearnerParameters, node.parameters()), Event()

    def ready(address: str) -> None:
        stop_on_signals(stop)
        _log.info("Listening on %s", address)

    serve_learner(parameters.load_recipe(), Path(parameters.out).expanduser(), parameters.bind, ready, stop)
