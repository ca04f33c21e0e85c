"""The actor as a node. The control loop runs on the main thread by its own clock, never on a ROS timer."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from robot_rl.core.errors import InputError
from robot_rl.data.adaptation import is_practice
from robot_rl.data.run import RunFolder
from robot_rl.hardware.ros.node import Node
from robot_rl.ros import deployment
from robot_rl.ros.console import RosConsole
from robot_rl.ros.parameters import ActorParameters, read_parameters
from robot_rl.runtime.practice import practise
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.runs import resumed_recipe
from robot_rl.runtime.subprocesses import learner_process

_log = logging.getLogger(__name__)


def run(node: Node) -> None:
    parameters = read_parameters(ActorParameters, node.parameters())
    if parameters.mode == "deploy":
        deployment.run(node, parameters)
        return
    recipe, learner, store = parameters.load_recipe(), parameters.learner, None
    if parameters.out and not learner:
        recipe = resumed_recipe(RunFolder(Path(parameters.out).expanduser().resolve()), recipe)
    dry_run = recipe.safety.dry_run
    if not (learner or parameters.out or dry_run):
        raise InputError("give learner, the address of a running one, or out, a folder for one of its own")
    if not recipe.attended:
        raise InputError(
            f"under ROS a person starts the robot, and the teleop {recipe.teleop.name} stands for none; "
            "take a recipe for a real robot, such as franka-ros, or rehearse with sim.launch.xml"
        )
    with ExitStack() as stack:
        runtime = stack.enter_context(open_runtime(recipe, parameters.server or None))
        teleop = stack.enter_context(closing(recipe.teleop(runtime.robot)))
        stack.enter_context(closing(RosConsole(node, runtime)))
        if dry_run or not learner:
            # No run should learn from episodes in which the robot ignored every command.
            out = stack.enter_context(TemporaryDirectory()) if dry_run else parameters.out
            folder = RunFolder(Path(out).expanduser().resolve())
            if recipe.adapt.rounds and not (dry_run or is_practice(folder)):
                from robot_rl.jobs.adapt import adapt  # It imports MuJoCo.

                adapt(runtime, teleop, folder)
                _log.info("Bundle: %s; report: %s", folder.bundle, folder.report)
                return
            learner, store = stack.enter_context(learner_process(recipe, folder.root)), folder.store
        if dry_run:
            _log.info("A dry run: the robot gets no command, and nothing is kept")
        outcomes, late_ticks = practise(runtime, teleop, learner, store)
    _log.info("Ran %d episodes, with %d late ticks", len(outcomes), late_ticks)
