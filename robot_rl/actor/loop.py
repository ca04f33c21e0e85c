"""The control loop: chunk queue, plus residual, then takeover, then safety, then the robot."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from robot_rl.actor.chunks import BaseActions
from robot_rl.actor.config import ActorConfig
from robot_rl.actor.link import LearnerLink
from robot_rl.actor.safety import Cleared, SafetyConfig, SafetyLayer
from robot_rl.actor.scheduler import Queued
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, Robot, Teleop
from robot_rl.core.types import Array, Control, Observation, Outcome, TeleopInput, Tick
from robot_rl.data.frames import encode_frames
from robot_rl.policies.residual import Corrector


@dataclass(frozen=True)
class Episode:
    """What to run. Evaluation leaves out the operator and the learner, and so the exploration."""

    number: int
    seed: int
    demonstration: bool = False
    teleop: Teleop | None = None
    learner: LearnerLink | None = None
    stop: Callable[[], bool] = lambda: False
    """Asked once a tick whether to cut the episode short."""


@dataclass(frozen=True)
class _Step:
    features: Array
    queued: Queued | None
    residual: Array | None
    human: Array | None
    cleared: Cleared
    control: Control


class Actor:
    def __init__(
        self,
        config: ActorConfig,
        safety: SafetyConfig,
        robot: Robot,
        clock: Clock,
        base: BaseActions,
        corrector: Corrector,
    ) -> None:
        self._config, self._robot, self._clock = config, robot, clock
        self._base, self._corrector = base, corrector
        self._safety = SafetyLayer(MotionModel(robot.spec, safety.workspace), safety.max_observation_age)
        self._tick = 0
        self.late_ticks = 0
        """Ticks whose work ran into the next one's time."""
        self.stalled_ticks = 0
        """Ticks that had no base action, though an earlier one of their episode had."""

    def run(self, episode: Episode) -> Outcome:
        """Run one episode. However it ends, the last command that the robot gets is a hold."""
        self._robot.reset(episode.seed)
        self._safety.reset()
        self._base.void()
        if episode.teleop:
            episode.teleop.begin(episode.seed, episode.demonstration)
        try:
            ticks, human_ticks, terminated = self._loop(episode)
        except BaseException:
            if self._safety.hold is not None:
                self._robot.command(self._safety.hold)
            raise
        verdict = episode.teleop.verdict() if episode.teleop else None
        name = self._config.name
        outcome = Outcome(
            name, episode.number, episode.demonstration, ticks, human_ticks, terminated, verdict
        )
        if episode.learner:
            episode.learner.finish(outcome)
        return outcome

    def _loop(self, episode: Episode) -> tuple[int, int, bool]:
        clock, learner = self._clock, episode.learner
        rng = np.random.default_rng([episode.seed, 2])
        noise = self._config.exploration if learner else 0.0
        period, deadline = 1 / self._robot.spec.rate_hz, clock.now()
        human_ticks, taken_over, under_way = 0, False, False
        for index in count():
            observation = self._robot.observe()
            operator = episode.teleop.poll(observation) if episode.teleop else TeleopInput()
            if taken_over and operator.action is None:
                self._base.void()  # Until now the chunks ran in shadow, as the learner's base actions.
            taken_over = operator.action is not None
            terminated = learner is not None and learner.done(episode.number) and not episode.demonstration
            stopped = episode.stop() or operator.end_episode or index >= self._config.max_ticks
            last = terminated or stopped

            step = self._decide(observation, operator.action, last or episode.demonstration, last, noise, rng)
            executed_at = clock.now()
            if step.cleared.command is not None:
                self._robot.command(step.cleared.command)
            if learner:
                learner.send(self._record(episode, index, observation, step, executed_at, terminated, last))
            self._tick += 1
            human_ticks += step.control == "human"
            if last:
                break
            self.stalled_ticks += under_way and step.queued is None
            under_way |= step.queued is not None
            deadline += period
            if clock.now() > deadline:  # Start afresh: catching up would send a burst of commands.
                self.late_ticks, deadline = self.late_ticks + 1, clock.now()
            clock.sleep_until(deadline)
        return index, human_ticks, terminated

    def _decide(
        self,
        observation: Observation,
        human: Array | None,
        shadow: bool,
        last: bool,
        noise: float,
        rng: np.random.Generator,
    ) -> _Step:
        """In `shadow` the policy is consulted but does not drive; on the `last` tick nobody does."""
        queued = None
        if self._safety.fault(observation, self._clock.now()):
            self._base.void()
        else:
            queued = self._base.next(self._tick, observation)
        features = self._corrector.features(observation)
        action, residual = None if last else human, None
        if queued and human is None and not shadow:
            residual = self._corrector.residual(features, observation.state, queued.action, noise, rng)
            action = queued.action + residual
        cleared = self._safety.clear(action, observation, self._clock.now())
        if cleared.refused:
            self._base.void()
        control: Control = (
            "hold" if action is None or cleared.refused else "policy" if human is None else "human"
        )
        return _Step(features, queued, residual, human, cleared, control)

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
        queued = step.queued
        return Tick(
            actor=self._config.name,
            episode=episode.number,
            index=index,
            demonstration=episode.demonstration,
            instruction=observation.instruction,
            captured_at=observation.captured_at,
            executed_at=executed_at,
            frames=encode_frames(observation.images),
            features=step.features.tolist(),
            state=observation.state.tolist(),
            chunk=queued.chunk if queued else None,
            chunk_age=self._tick - queued.asked if queued else None,
            base=_listed(queued.action if queued else None),
            residual=_listed(step.residual),
            human=_listed(step.human),
            executed=_listed(step.cleared.command),
            control=step.control,
            violations=step.cleared.violations,
            terminated=terminated,
            truncated=last and not terminated,
            policy_version=self._base.source.version,
            encoder_version=self._corrector.encoder_version,
            residual_version=self._corrector.policy.version,
        )


def _listed(array: Array | None) -> list[float] | None:
    return None if array is None else array.tolist()
