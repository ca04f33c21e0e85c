"""The robot's side of a job: the robot, its clock and its inference worker, checked against the bundle."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import torch

from robot_rl.actor.loop import Actor
from robot_rl.core.clock import LockstepClock, RealtimeClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, Robot, Simulated
from robot_rl.core.spec import require_match
from robot_rl.inference.client import InferenceClient
from robot_rl.policies.residual import Corrector
from robot_rl.recipes.children import inference_process
from robot_rl.recipes.config import Recipe

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rig:
    recipe: Recipe
    robot: Robot
    clock: Clock
    server: str

    @contextmanager
    def actor(self, corrector: Corrector) -> Iterator[Actor]:
        config = self.recipe.actor
        with closing(InferenceClient(self.server, self.clock, config.delay, config.patience)) as chunks:
            require_match(corrector.encoder.spec, self.robot.spec, "the bundle")
            require_match(chunks.policy.spec, self.robot.spec, "the served policy")
            if config.inference == "rollforward" and config.delay > chunks.policy.trained_delay:
                _log.warning(
                    "the policy was trained for a delay of %d ticks, not %d",
                    chunks.policy.trained_delay,
                    config.delay,
                )
            yield Actor(config, self.recipe.safety, self.robot, self.clock, chunks, corrector)


@contextmanager
def open_rig(recipe: Recipe, server: str | None = None) -> Iterator[Rig]:
    """Without the address of a `server`, inference runs in a child process."""
    torch.set_num_threads(1)  # One frame at a time: more threads only contend with the other processes.
    spec = recipe.load_bundle().spec
    MotionModel(spec, recipe.safety.workspace)  # A bad workspace is refused before anything starts.
    clock = LockstepClock() if recipe.clock == "lockstep" else RealtimeClock()
    with ExitStack() as stack:
        robot = stack.enter_context(closing(recipe.robot(clock)))
        if clock.lockstep and not isinstance(robot, Simulated):
            raise InputError('the lockstep clock is for simulated robots only; set clock = "realtime"')
        require_match(spec, robot.spec, "the bundle")
        yield Rig(recipe, robot, clock, server or stack.enter_context(inference_process(recipe)))
