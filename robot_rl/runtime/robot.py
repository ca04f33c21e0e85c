"""The robot's side of a job: the robot, its clock, the console and the inference worker."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

from msgspec.structs import replace

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.cropping import CroppedRobot, cropped_spec
from robot_rl.actor.loop import Actor, PolicyStack
from robot_rl.actor.watchdog import Watchdog
from robot_rl.console.server import serve_console
from robot_rl.console.state import ConsoleState
from robot_rl.core.clock import LockstepClock, RealtimeClock
from robot_rl.core.ending import ending_in_order
from robot_rl.core.errors import InputError
from robot_rl.core.jogging import Jog
from robot_rl.core.lag import with_lag_of
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, Policy, Robot, Simulated, Steered
from robot_rl.core.spec import require_match
from robot_rl.core.threads import use_one_thread
from robot_rl.core.types import ResidualLimits
from robot_rl.inference.client import InferenceClient, LocalChunks
from robot_rl.policies.fast_path.controller import ResidualController
from robot_rl.policies.lerobot.checkpoint import require_names
from robot_rl.policies.parts import MLP
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.defaults import given_limits
from robot_rl.runtime.subprocesses import inference_process

_log = logging.getLogger(__name__)
_NO_TORCH = (
    "this environment has no PyTorch for the base policy; start `robot-rl serve` elsewhere, and give --server"
)


@dataclass(frozen=True)
class RobotRuntime:
    """The live objects on the robot's side of a job, from which actors are made."""

    recipe: Recipe
    robot: Robot
    view: CroppedRobot
    """The robot as actors drive it."""
    clock: Clock
    console: ConsoleState
    policy: str | Policy = ""
    """An inference worker's address, or a policy small enough to run in the loop."""

    @contextmanager
    def actor(self, controller: ResidualController, limits: ResidualLimits | None = None) -> Iterator[Actor]:
        """`limits` are those that the residual was trained under."""
        config, safety, spec = self.recipe.actor, self.recipe.safety, self.view.spec
        with ExitStack() as stack:
            source: InferenceClient | LocalChunks
            if isinstance(self.policy, str):
                options = config.delay, config.patience, config.delay_jitter, self.recipe.link.keys
                source = stack.enter_context(closing(InferenceClient(self.policy, self.clock, *options)))
            else:
                source = LocalChunks(self.policy, config.delay)
                config = replace(config, inference="sync", horizon=1)
            require_match(controller.encoder.spec, spec, "the bundle")
            require_match(source.spec, spec, "the served policy")
            # The policy learned from states that were rolled forward with its own lag.
            motion = MotionModel(with_lag_of(spec, source.spec), safety.workspace)
            guess = max(config.delay + config.delay_jitter, 0 if self.clock.lockstep else 1)
            limits = given_limits(self.recipe, spec).under(limits or ResidualLimits())
            policy_stack = PolicyStack(BasePolicyClient(config, motion, source, guess), controller, limits)
            yield Actor(config, safety, self.view, self.clock, policy_stack)


@contextmanager
def serving(recipe: Recipe) -> Iterator[str | Policy]:
    """The recipe's policy, as a `RobotRuntime` takes it."""
    if not (recipe.policy.remote or find_spec("torch")):
        raise InputError(_NO_TORCH)
    bundle = recipe.load_bundle()
    if "vla" in bundle.parts and bundle.kind("vla") == MLP and not recipe.policy.remote:
        yield recipe.load_policy(bundle)
    else:
        with inference_process(recipe) as address:
            yield address


@contextmanager
def open_runtime(recipe: Recipe, server: str | None = None, *, policy: bool = True) -> Iterator[RobotRuntime]:
    """Without the address of a `server`, inference runs in a child process. Without a `policy`, none does."""
    if bundle := recipe.load_bundle() if policy else None:
        MotionModel(
            bundle.spec, recipe.safety.workspace
        )  # A bad workspace is refused before anything starts.
    clock = LockstepClock() if recipe.clock == "lockstep" else RealtimeClock()
    with ending_in_order(), ExitStack() as stack:
        robot = stack.enter_context(closing(recipe.robot(clock)))
        if clock.lockstep and not isinstance(robot, Simulated):
            raise InputError('the lockstep clock is for simulated robots only; set clock = "realtime"')
        spec = cropped_spec(robot.spec, recipe.cameras.crops, recipe.cameras.names)
        source: str | Policy = ""
        if bundle:
            require_match(bundle.spec, spec, "the bundle")
            if not isinstance(robot, Simulated):
                require_names(bundle)
            source = server or stack.enter_context(serving(recipe))
        axes = ["forward", "left", "turn"] if isinstance(robot, Steered) else Jog(spec, 1.0).axes
        console = ConsoleState(spec.rate_hz, axes, recipe.actor.name)
        console.done_threshold = recipe.done.threshold
        watchdog = None
        if not clock.lockstep:
            watchdog = stack.enter_context(closing(Watchdog(recipe.actor.patience, console.pause)))
        view = CroppedRobot(robot, recipe.cameras.crops, watchdog, recipe.cameras.names)
        if recipe.console.enabled:
            _log.info("Console: %s", stack.enter_context(serve_console(console, recipe.console)))
        use_one_thread()
        yield RobotRuntime(recipe, robot, view, clock, console, source)
