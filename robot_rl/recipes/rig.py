"""The robot's side of a job: the robot, its clock and its inference worker, checked against the bundle."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import torch

from robot_rl.actor.chunks import BaseActions
from robot_rl.actor.loop import Actor
from robot_rl.core.clock import LockstepClock, RealtimeClock
from robot_rl.core.errors import InputError
from robot_rl.core.lag import with_lag_of
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, Robot, Simulated
from robot_rl.core.spec import require_match
from robot_rl.inference.client import InferenceClient
from robot_rl.policies.residual import Corrector
from robot_rl.recipes.children import inference_process
from robot_rl.recipes.config import Recipe


@dataclass(frozen=True)
class Rig:
    recipe: Recipe
    robot: Robot
    clock: Clock
    server: str

    @contextmanager
    def actor(self, corrector: Corrector) -> Iterator[Actor]:
        config, safety, spec = self.recipe.actor, self.recipe.safety, self.robot.spec
        client = InferenceClient(self.server, self.clock, config.delay, config.patience, config.delay_jitter)
        with closing(client):
            require_match(corrector.encoder.spec, spec, "the bundle")
            require_match(client.spec, spec, "the served policy")
            # The policy learned from states that were rolled forward with its own lag.
            motion = MotionModel(with_lag_of(spec, client.spec), safety.workspace)
            guess = max(config.delay + config.delay_jitter, 0 if self.clock.lockstep else 1)
            base = BaseActions(config, motion, client, guess)
            yield Actor(config, safety, self.robot, self.clock, base, corrector)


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
