"""The robot's side of a job: the robot, its clock, the console and the inference worker."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import torch
from msgspec.structs import replace

from robot_rl.actor.chunks import BaseActions
from robot_rl.actor.loop import Actor, Pilot
from robot_rl.actor.view import View, cropped_spec
from robot_rl.actor.watchdog import Watchdog
from robot_rl.console.desk import Desk
from robot_rl.console.server import serve_console
from robot_rl.core.clock import LockstepClock, RealtimeClock
from robot_rl.core.ending import ending_in_order
from robot_rl.core.errors import InputError
from robot_rl.core.jogging import Jog
from robot_rl.core.lag import with_lag_of
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, Policy, Robot, Simulated, Steered
from robot_rl.core.spec import require_match
from robot_rl.core.types import Limits
from robot_rl.inference.client import InferenceClient, LocalChunks
from robot_rl.policies.compiled import for_real_time
from robot_rl.policies.lerobot.checkpoint import require_names
from robot_rl.policies.loading import MLP
from robot_rl.policies.residual import Corrector
from robot_rl.recipes.children import inference_process
from robot_rl.recipes.config import Recipe
from robot_rl.recipes.defaults import given_limits

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rig:
    recipe: Recipe
    robot: Robot
    view: View
    """The robot as actors drive it."""
    clock: Clock
    desk: Desk
    policy: str | Policy = ""
    """An inference worker's address, or a policy small enough to run in the loop."""

    @contextmanager
    def actor(self, corrector: Corrector, limits: Limits | None = None) -> Iterator[Actor]:
        """`limits` are those that the corrector has practised under."""
        config, safety, spec = self.recipe.actor, self.recipe.safety, self.view.spec
        with ExitStack() as stack:
            source: InferenceClient | LocalChunks
            if isinstance(self.policy, str):
                terms = config.delay, config.patience, config.delay_jitter, self.recipe.link.keys
                source = stack.enter_context(closing(InferenceClient(self.policy, self.clock, *terms)))
            else:
                source = LocalChunks(self.policy, config.delay)
                config = replace(config, inference="sync", horizon=1)
            require_match(corrector.encoder.spec, spec, "the bundle")
            require_match(source.spec, spec, "the served policy")
            # The policy learned from states that were rolled forward with its own lag.
            motion = MotionModel(with_lag_of(spec, source.spec), safety.workspace)
            guess = max(config.delay + config.delay_jitter, 0 if self.clock.lockstep else 1)
            fast = corrector if self.clock.lockstep else for_real_time(corrector)
            limits = given_limits(self.recipe, spec).under(limits or Limits())
            pilot = Pilot(BaseActions(config, motion, source, guess), fast, limits)
            yield Actor(config, safety, self.view, self.clock, pilot)


@contextmanager
def serving(recipe: Recipe) -> Iterator[str | Policy]:
    """The recipe's policy, as a `Rig` takes it."""
    bundle = recipe.load_bundle()
    if "vla" in bundle.parts and bundle.kind("vla") == MLP:
        yield recipe.policy(bundle)
    else:
        with inference_process(recipe) as address:
            yield address


@contextmanager
def open_rig(recipe: Recipe, server: str | None = None, *, policy: bool = True) -> Iterator[Rig]:
    """Without the address of a `server`, inference runs in a child process. Without a `policy`, none does."""
    torch.set_num_threads(1)  # One frame at a time: more threads only contend with the other processes.
    if bundle := recipe.load_bundle() if policy else None:
        MotionModel(
            bundle.spec, recipe.safety.workspace
        )  # A bad workspace is refused before anything starts.
    clock = LockstepClock() if recipe.clock == "lockstep" else RealtimeClock()
    with ending_in_order(), ExitStack() as stack:
        robot = stack.enter_context(closing(recipe.robot(clock)))
        if clock.lockstep and not isinstance(robot, Simulated):
            raise InputError('the lockstep clock is for simulated robots only; set clock = "realtime"')
        spec = cropped_spec(robot.spec, recipe.cameras.crops)
        source: str | Policy = ""
        if bundle:
            require_match(bundle.spec, spec, "the bundle")
            if not isinstance(robot, Simulated):
                require_names(bundle)
            source = server or stack.enter_context(serving(recipe))
        axes = ["forward", "left", "turn"] if isinstance(robot, Steered) else Jog(spec, 1.0).axes
        desk = Desk(spec.rate_hz, axes, recipe.actor.name)
        watchdog = None
        if not clock.lockstep:
            watchdog = stack.enter_context(closing(Watchdog(recipe.actor.patience, desk.pause)))
        view = View(robot, recipe.cameras.crops, watchdog)
        if recipe.console.enabled:
            _log.info("Console: %s", stack.enter_context(serve_console(desk, recipe.console)))
        yield Rig(recipe, robot, view, clock, desk, source)
