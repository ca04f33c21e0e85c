"""The control loop: chunk queue, plus residual, then takeover, then safety, then the robot."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.config import ActorConfig
from robot_rl.actor.episode import Episode, TickInfo
from robot_rl.actor.health import EpisodeHealth, SensorCheck, cause_of
from robot_rl.actor.safety import SafeCommand, SafetyConfig, SafetyLayer
from robot_rl.actor.scheduler import Queued
from robot_rl.core.limits import MAX_EPISODE_TICKS
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, Guarded, Limited, Resting, Robot
from robot_rl.core.records import is_exploratory
from robot_rl.core.resets import ResetLimits
from robot_rl.core.types import Array, Control, Observation, Outcome, ResidualLimits, TeleopInput, Tick
from robot_rl.policies.fast_path.controller import ResidualController

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PolicyStack:
    """The base policy, the residual that corrects it, and the bounds on that correction."""

    base: BasePolicyClient
    controller: ResidualController
    limits: ResidualLimits = ResidualLimits()  # noqa: RUF009  It is frozen.

    def bounded(self, residual: Array) -> Array:
        most = self.limits.correction
        return residual.clip(-np.array(most), most).astype(np.float32) if most else residual


@dataclass(frozen=True)
class _Step:
    features: Array
    queued: Queued | None
    residual: Array | None
    human: Array | None
    safe: SafeCommand
    control: Control


class Actor:
    """Runs episodes on one robot at its fixed rate, and reports every tick to the episode's sink."""

    def __init__(
        self,
        config: ActorConfig,
        safety: SafetyConfig,
        robot: Robot,
        clock: Clock,
        policy_stack: PolicyStack | None,
    ) -> None:
        """Without a `policy_stack` only an operator drives."""
        self._config, self._robot, self._clock, self.policy_stack = config, robot, clock, policy_stack
        self._motion = MotionModel(robot.spec, safety.workspace)
        limit = robot.limit if isinstance(robot, Limited) else None
        self._safety = SafetyLayer(self._motion, safety.max_observation_age, limit)
        self._sensors = SensorCheck(robot.spec, not clock.lockstep)
        self._longest_tick = 1 / robot.spec.rate_hz + safety.max_observation_age
        self._dry_run = safety.dry_run
        self._resting = robot if isinstance(robot, Resting) and not safety.dry_run else None
        self._tick, self._deadline = 0, 0.0
        self.late_ticks = 0
        """Ticks whose work ran into the next one's time."""
        self.stalled_ticks = 0
        """Ticks that had no base action, though an earlier one of their episode had."""

    def run(self, episode: Episode) -> Outcome:
        """Run one episode. However it ends, the last command that the robot gets is a hold."""
        if episode.reset:
            self.reset(episode.seed, episode.supervisor.stopped if episode.supervisor else lambda: False)
        if episode.reset or not (episode.guide or episode.backward):  # These two keep the last grip.
            self._safety.reset()
        self._flush()
        if episode.teleop:
            episode.teleop.begin(episode.seed, episode.demonstration)
        health = EpisodeHealth(self._robot.spec, episode.demonstration and not self._dry_run)
        try:
            controls, terminated, operator_ended, state = self._loop(episode, health)
        except BaseException:
            self._command(self._safety.hold)
            raise
        finally:
            self._rest()
        if fault := health.fault():
            _log.warning("Episode %d is discarded: %s", episode.number, fault)
        verdict = episode.teleop.verdict() if episode.teleop and not fault else None
        outcome = Outcome(
            actor=self._config.name,
            episode=episode.number,
            demonstration=episode.demonstration,
            ticks=controls.total() - 1,
            human_ticks=controls["human"],
            terminated=terminated,
            verdict=verdict,
            guided_ticks=controls["guide"],
            discarded=bool(fault or episode.guide or (episode.supervisor and episode.supervisor.discarded)),
            test=episode.test,
            operator_ended=operator_ended,
            interrupted=verdict is None and bool(episode.supervisor and episode.supervisor.interrupted),
            fault=fault,
            reset=episode.guide is not None,
            backward=bool(episode.backward),
            final_state=state.tolist() if np.isfinite(state).all() else [],
        )
        outcome = episode.conclude(outcome)
        if episode.sink:
            episode.sink.finish(outcome)
        return outcome

    def blocked_reason(self) -> str:
        """Between episodes: what is wrong with the robot's senses, unless it is for a reset to mend."""
        observation, _, cause = self._sensors.read(self._robot.observe(), self._clock.now())
        fault = self._safety.fault(observation, self._clock.now())
        return "" if observation.ended else cause or cause_of(fault or "")

    def reset(self, seed: int, stopped: Callable[[], bool]) -> None:
        """Move the robot to its starting pose. A `Guarded` one raises `Stopped` once `stopped` says so."""
        if self._dry_run:
            return
        if isinstance(self._robot, Guarded):
            self._robot.guarded_reset(seed, ResetLimits(self._motion, stopped))
        else:
            self._robot.reset(seed)

    def _observe(self, since: float) -> tuple[Observation, str, str, float]:
        """A copy of the observation, its violation and that one's cause, and the time."""
        seen, now = self._robot.observe(), self._clock.now()
        observation, fault, cause = self._sensors.read(seen, now)
        stalled = "stalled" * (now - since > self._longest_tick)
        return observation, fault or self._safety.fault(observation, now) or stalled, cause, now

    def _loop(self, episode: Episode, health: EpisodeHealth) -> tuple[Counter[Control], bool, bool, Array]:
        """Who drove how often, whether the learned done ended it or the operator did, and the last state."""
        sink, rng, policy_stack = episode.sink, np.random.default_rng([episode.seed, 2]), self.policy_stack
        need = self._need_to_explore(episode) * is_exploratory(episode.number)
        noise = (
            policy_stack.controller.noise(policy_stack.limits.noise, rng, need)
            if policy_stack and episode.explore
            else repeat(np.float32(0))
        )
        limit = (episode.max_ticks or self._config.max_ticks) + len(episode.roll_in) // 2
        limit = min(limit, MAX_EPISODE_TICKS)
        controls: Counter[Control] = Counter()
        overridden = under_way = False
        self._deadline = now = self._clock.now()
        while True:
            index, before = controls.total(), now
            observation, fault, cause, now = self._observe(before)
            operator = episode.teleop.poll(observation) if episode.teleop else TeleopInput()
            ending = operator.end_episode or bool(observation.ended)
            suspended = observation.busy or (episode.supervisor and episode.supervisor.suspended)
            if suspended and not ending:
                self._suspend(episode, observation)
                continue
            health.note(now - before, "" if observation.ended else fault, cause)
            ending |= bool(health.spoiled)
            given, control = _override(episode, index, operator, controls)
            if episode.guide and given is None and not fault:
                given = None if controls["human"] else episode.guide(observation.state, self._safety.hold)
                control, ending = "guide", ending or given is None
            if overridden and given is None:
                self._flush()  # Until now the chunks ran in shadow, as the learner's base actions.
            overridden = given is not None
            terminated = (
                sink is not None
                and sink.done(episode.number)
                and not (episode.demonstration or episode.guide)
            )
            last = episode.stop() or terminated or ending or index >= limit

            step = self._decide(episode, index, observation, fault, given, "hold" if last else control, noise)
            executed_at = self._send(episode, index, observation, step.safe, step.control, terminated)
            if step.safe.command is not None and not fault:
                health.sent(observation.state, step.safe.command)
            if sink:
                tick = self._record(episode, index, observation, step, executed_at, terminated, last)
                sink.send(tick, observation.images)
            if policy_stack:  # Last, since it wakes the thread that sends the frames.
                policy_stack.base.ask()
            controls[step.control] += 1
            if last:
                return controls, terminated, bool(operator.end_episode), observation.state
            self.stalled_ticks += under_way and step.queued is None
            under_way |= step.queued is not None
            self._pace()

    def _need_to_explore(self, episode: Episode) -> float:
        """0 unless the episode explores, and the recipe leaves the noise's size to the run."""
        free = episode.explore and self.policy_stack is not None and self.policy_stack.limits.noise is None
        return episode.need_to_explore if free else 0.0

    def _decide(
        self,
        episode: Episode,
        index: int,
        observation: Observation,
        fault: str,
        given: Array | None,
        control: Control,
        noise: Iterator[Array | np.float32],
    ) -> _Step:
        """The policy is consulted on every tick, whoever is to have `control`."""
        queued, residual = None, None
        features: Array = np.zeros(0)
        action = None if control == "hold" else given
        if policy_stack := self.policy_stack:
            if not (fault or episode.guide):
                queued = policy_stack.base.next(self._tick, observation, not self._clock.lockstep)
            controller = episode.controller or policy_stack.controller
            features = controller.features(observation)
            if queued and control == "policy":
                need = self._need_to_explore(episode)
                residual = controller.residual(features, observation.state, queued.action, need) + next(noise)
                residual *= index >= episode.uncorrected
                residual = policy_stack.bounded(residual)
                action = queued.action + residual
        safe = self._safety.clear(action, observation, self._clock.now(), fault)
        if safe.refused:
            self._flush()
        human = None if control == "guide" else given
        held = action is None or safe.refused
        return _Step(features, queued, residual, human, safe, "hold" if held else control)

    def _suspend(self, episode: Episode, observation: Observation) -> None:
        self._flush()
        if self._resting:
            self._rest()
            safe = SafeCommand(None, [], refused=False)
        else:
            safe = self._safety.clear(None, observation, self._clock.now())
        self._send(episode, None, observation, safe, "hold")
        self._pace()

    def _rest(self) -> None:
        if self._resting:
            self._resting.rest()
            self._safety.reset()  # The last command no longer keeps it as it is.

    def _send(
        self,
        episode: Episode,
        index: int | None,
        observation: Observation,
        safe: SafeCommand,
        control: Control,
        terminated: bool = False,
    ) -> float:
        executed_at = self._clock.now()
        self._command(safe.command)
        if episode.supervisor:
            info = TickInfo(observation, index, control, safe.command, safe.violations, terminated)
            episode.supervisor.saw(info)
        return executed_at

    def _command(self, command: Array | None) -> None:
        if command is not None and not self._dry_run:
            self._robot.command(command.copy())

    def _pace(self) -> None:
        self._tick += 1
        self._deadline += 1 / self._robot.spec.rate_hz
        if self._clock.now() > self._deadline:  # Start afresh: catching up would send a burst of commands.
            self.late_ticks, self._deadline = self.late_ticks + 1, self._clock.now()
        self._clock.sleep_until(self._deadline)

    def _flush(self) -> None:
        if self.policy_stack:
            self.policy_stack.base.flush()

    def _record(
        self,
        episode: Episode,
        index: int,
        observation: Observation,
        step: _Step,
        executed_at: float,
        terminated: bool,
        last: bool,
    ) -> Tick:
        queued, policy_stack = step.queued, self.policy_stack
        controller = episode.controller or (policy_stack.controller if policy_stack else None)
        return Tick(
            actor=self._config.name,
            episode=episode.number,
            index=index,
            demonstration=episode.demonstration,
            instruction=observation.instruction,
            captured_at=observation.captured_at,
            executed_at=executed_at,
            frames={},
            features=step.features.tolist(),
            state=observation.state.tolist(),
            chunk=queued.chunk if queued else None,
            chunk_age=self._tick - queued.asked if queued else None,
            base=_listed(queued.action if queued else None),
            residual=_listed(step.residual),
            human=_listed(step.human),
            executed=None if self._dry_run else _listed(step.safe.command),
            control=step.control,
            violations=step.safe.violations + [observation.ended] * bool(observation.ended),
            terminated=terminated,
            truncated=last and not terminated,
            policy_version=policy_stack.base.source.version if policy_stack else "",
            encoder_version=controller.encoder_version if controller else "",
            residual_version=controller.policy.version if controller else 0,
        )


def _override(
    episode: Episode, index: int, operator: TeleopInput, so_far: Counter[Control]
) -> tuple[Array | None, Control]:
    """Who is to drive this tick and, unless it is the policy, with what."""
    if operator.action is not None:
        return operator.action, "human"
    if index < len(episode.roll_in) and not so_far["human"]:
        return episode.roll_in[index], "guide"
    return None, "hold" if episode.demonstration else "policy"


def _listed(array: Array | None) -> list[float] | None:
    return None if array is None else array.tolist()
