"""A finished policy in the user's own control loop, a tick at a time. See docs/deploy.md."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from robot_rl.actor.cropping import CamerasConfig, CroppedRobot
from robot_rl.actor.health import EpisodeHealth, SensorCheck, cause_of
from robot_rl.actor.loop import PolicyStack
from robot_rl.actor.safety import SafetyLayer
from robot_rl.console.state import ConsoleState
from robot_rl.core.clock import LockstepClock, RealtimeClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec, require_match
from robot_rl.core.types import Array, Observation
from robot_rl.data.defaults import Defaults
from robot_rl.policies.lerobot.checkpoint import require_names
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.deployment import Ending, load_deployed
from robot_rl.runtime.learned_done import LearnedDone
from robot_rl.runtime.robot import RobotRuntime, serving

_AHEAD_S = 0.05
"""An observation that is stamped further in the future is on another clock, and would never seem stale."""


@dataclass
class _CallersRobot:
    """A `Robot` that gives the caller's newest observation. The caller does all the moving."""

    spec: RobotSpec
    observation: Observation | None = None

    def observe(self) -> Observation:
        assert self.observation
        return self.observation

    def reset(self, seed: int) -> None:
        raise NotImplementedError

    def command(self, action: Array) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


class DeployedPolicy:
    """Turns each observation into a command that has passed the safety layer. It never touches the robot."""

    def __init__(
        self, runtime: RobotRuntime, robot: _CallersRobot, stack: PolicyStack, learned: LearnedDone | None
    ) -> None:
        self._robot, self._view, self._stack, self._learned = robot, runtime.view, stack, learned
        self.clock, spec, safety = runtime.clock, runtime.view.spec, runtime.recipe.safety
        self._safety = SafetyLayer(MotionModel(spec, safety.workspace), safety.max_observation_age)
        self._sensors = SensorCheck(spec, not self.clock.lockstep)
        self._period, self._max_ticks = 1 / spec.rate_hz, runtime.recipe.actor.max_ticks
        self._longest_tick, self._tick = self._period + safety.max_observation_age, 0
        self.reset()

    def reset(self) -> None:
        """Begin an episode. Call it whenever anything else has moved the robot."""
        self.ending: Ending | Literal[""] = ""
        """Why the episode is over, once it is. From then on `act` gives holds."""
        self.cause, self.ticks = "", 0
        self.violations: list[str] = []
        self._acted_at: float | None = None
        self._deadline, self._health = self.clock.now(), EpisodeHealth(self._view.spec, demonstration=False)
        self._safety.reset()
        self._stack.base.flush()
        if self._learned:
            self._learned.reset()

    @property
    def done(self) -> bool:
        return self.ending == "done"

    def act(self, observation: Observation) -> Array:
        """The command for this tick, of shape (actions,) and in the robot's units. Call it once a tick.

        In real time it does not wait for the base policy: until a chunk has come, the command is a hold.
        """
        now = self.clock.now()
        if observation.captured_at > now + _AHEAD_S:
            raise InputError(
                "the observation's captured_at is in the future; stamp it with policy.clock.now()"
            )
        if self._acted_at is None:
            self._acted_at = self._deadline = now
        self._robot.observation, elapsed = observation, now - self._acted_at
        observation, fault, cause = self._sensors.read(self._view.observe(), now)
        fault = fault or self._safety.fault(observation, now) or "stalled" * (elapsed > self._longest_tick)
        action = None
        if not self.ending and (observation.ended or not observation.busy):
            self._health.note(elapsed, "" if observation.ended else fault, cause)
            self._judge(observation)
            action = None if self.ending else self._action(observation, fault)
        safe = self._safety.clear(action, observation, now, fault)
        if safe.refused or observation.busy:
            self._stack.base.flush()
        self._tick, self._acted_at, self.violations = self._tick + 1, now, safe.violations
        if safe.command is None:
            raise InputError(f"not even a hold is safe at the episode's start: {cause or cause_of(fault)}")
        return safe.command.copy()

    def wait(self) -> None:
        """Sleep until the next tick is due. A loop that keeps the robot's rate by itself need not."""
        self._deadline = max(self._deadline + self._period, self.clock.now())
        self.clock.sleep_until(self._deadline)

    def _judge(self, observation: Observation) -> None:
        if observation.ended:
            self.ending, self.cause = "robot", observation.ended
        elif self._health.spoiled:
            self.ending, self.cause = "fault", self._health.spoiled
        elif self._learned and self._learned.done:
            self.ending = "done"
        elif self.ticks >= self._max_ticks:
            self.ending = "time_limit"

    def _action(self, observation: Observation, fault: str) -> Array | None:
        stack, self.ticks = self._stack, self.ticks + 1
        queued = None if fault else stack.base.next(self._tick, observation)
        features = stack.controller.features(observation)
        if self._learned:
            self._learned.see(observation, features, held=queued is None)
        if queued is None:
            return None
        residual = stack.controller.residual(features, observation.state, queued.action)
        return queued.action + stack.bounded(residual)


@contextmanager
def open_policy(
    recipe: Recipe, spec: RobotSpec | None = None, server: str | None = None
) -> Iterator[DeployedPolicy]:
    """The recipe's bundle, for a robot that the caller drives. Its `spec` is by default the recipe's robot's.

    Without the address of a `server`, inference runs in a child process.
    """
    if recipe.safety.dry_run:
        raise InputError("safety.dry_run cannot keep your own loop from sending commands; leave it out")
    recipe, controller, bundle, learned = load_deployed(recipe)
    clock = LockstepClock() if recipe.clock == "lockstep" else RealtimeClock()
    robot = _CallersRobot(spec or replace(recipe, cameras=CamerasConfig()).describe_robot())
    view = CroppedRobot(robot, recipe.cameras.crops, None, recipe.cameras.names)
    require_match(bundle.spec, view.spec, "the bundle")
    if not clock.lockstep:
        require_names(bundle)
    with ExitStack() as stack:
        if learned:
            stack.enter_context(closing(learned))
        source = server or stack.enter_context(serving(recipe))
        runtime = RobotRuntime(recipe, robot, view, clock, ConsoleState(view.spec.rate_hz, [], ""), source)
        actor = stack.enter_context(runtime.actor(controller, Defaults.of(bundle).limits))
        assert actor.policy_stack
        yield DeployedPolicy(runtime, robot, actor.policy_stack, learned)
