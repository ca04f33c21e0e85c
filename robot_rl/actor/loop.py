"""The control loop: chunk queue, plus residual, then takeover, then safety, then the robot."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import msgspec
import numpy as np

from robot_rl.actor.link import LearnerLink
from robot_rl.actor.safety import Cleared, SafetyConfig, SafetyLayer
from robot_rl.actor.scheduler import InferenceMode, Queued, Scheduler
from robot_rl.core.bounds import Count, Positive, PositiveCount, Weight
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, Robot, Teleop
from robot_rl.core.types import Array, Control, Observation, Outcome, TeleopInput, Tick
from robot_rl.data.frames import encode_frames
from robot_rl.policies.residual import Corrector


class ActorConfig(msgspec.Struct, frozen=True):
    name: str = "robot"
    inference: InferenceMode = "rollforward"
    delay: Count = 0
    horizon: PositiveCount = 4
    max_ticks: PositiveCount = 50
    exploration: Weight = 0.2
    patience: Positive = 60.0


class ChunkSource(Protocol):
    version: str

    def request(self, tick: int, chunk: int, observation: Observation, future_state: Array) -> None: ...

    def arrivals(self, tick: int) -> Iterator[tuple[int, Array]]: ...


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
        chunks: ChunkSource,
        corrector: Corrector,
    ) -> None:
        self._config, self._robot, self._clock = config, robot, clock
        self._chunks, self._corrector = chunks, corrector
        motion = MotionModel(robot.spec, safety.workspace)
        self._safety = SafetyLayer(motion, safety.max_observation_age)
        guess = config.delay if clock.lockstep else max(config.delay, 1)
        self._scheduler = Scheduler(motion, config.inference, config.horizon, guess)
        self._tick = 0
        self.late_ticks = 0
        """Ticks whose work ran into the next one's time."""

    def run(self, episode: Episode) -> Outcome:
        """Run one episode. However it ends, the last command that the robot gets is a hold."""
        self._robot.reset(episode.seed)
        self._safety.reset()
        self._scheduler.void()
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
        human_ticks, taken_over = 0, False
        for index in count():
            observation = self._robot.observe()
            operator = episode.teleop.poll(observation) if episode.teleop else TeleopInput()
            if taken_over and operator.action is None:
                self._scheduler.void()  # Until now the chunks ran in shadow, as the learner's base actions.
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
            self._scheduler.void()
        else:
            queued = self._next_base(observation)
        features = self._corrector.features(observation)
        action, residual = None if last else human, None
        if queued and human is None and not shadow:
            residual = self._corrector.residual(features, observation.state, queued.action, noise, rng)
            action = queued.action + residual
        cleared = self._safety.clear(action, observation, self._clock.now())
        if cleared.refused:
            self._scheduler.void()
        control: Control = (
            "hold" if action is None or cleared.refused else "policy" if human is None else "human"
        )
        return _Step(features, queued, residual, human, cleared, control)

    def _next_base(self, observation: Observation) -> Queued | None:
        self._take_chunks()
        if request := self._scheduler.plan(self._tick, observation.state):
            self._chunks.request(self._tick, request.chunk, observation, request.future_state)
            self._take_chunks()  # With no delay, in lockstep, it is due at once.
        return self._scheduler.pop(self._tick)

    def _take_chunks(self) -> None:
        for chunk, actions in self._chunks.arrivals(self._tick):
            self._scheduler.receive(self._tick, chunk, actions)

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
            policy_version=self._chunks.version,
            encoder_version=self._corrector.encoder_version,
            residual_version=self._corrector.policy.version,
        )


def _listed(array: Array | None) -> list[float] | None:
    return None if array is None else array.tolist()
