"""Unattended practice: the robot starts, judges and resets its episodes, and calls for a person in need."""

import dataclasses
import logging
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace

from robot_rl.actor.episode import Episode, TickInfo
from robot_rl.actor.link import LearnerLink
from robot_rl.actor.loop import Actor
from robot_rl.actor.resets import ResetGuide, waypoint_ranges
from robot_rl.actor.unattended import CoverCheck, UnattendedMonitor, doubt_about
from robot_rl.core.errors import InputError
from robot_rl.core.limits import MAX_EPISODE_TICKS
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Answering, Persistent, Teleop
from robot_rl.core.records import missing_record
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Outcome
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.robot import RobotRuntime
from robot_rl.runtime.session import Blocked, Session

_log = logging.getLogger(__name__)
_COMMAND_S = 30.0
"""How long `unattended.command` may take."""

type Resets = Callable[[int], ResetGuide]
"""Gives the guide of one reset, from its seed."""


class UnattendedPractice:
    """Decides before each episode whether the robot is alone, and runs those in which it is."""

    def __init__(
        self, runtime: RobotRuntime, session: Session, actor: Actor, link: LearnerLink, teleop: Teleop
    ) -> None:
        self._runtime, self._session, self._actor, self._link = runtime, session, actor, link
        self._teleop, self._config = teleop, runtime.recipe.unattended
        self._resets = open_resets(runtime.recipe, runtime.view.spec)
        self._monitor, self._cameras = UnattendedMonitor(self._config), CoverCheck()
        self._left_at, self._said = 0.0, ""
        self._trouble = self._ended = ""
        """Of the present episode: why it needs a person at once, and why the robot ended it."""
        self._held_ticks = 0
        self.unanswered = False
        """It has called, and no operator will come."""
        session.supervisor.on_tick = self._saw

    def alone(self, practised: int) -> bool:
        """Whether the next episode is unattended. Before the first, this waits for a person's Start."""
        session = self._session
        missing = self._missing_record()
        if session.alone and missing:
            self._announce(f"the learned done has lost its record: {missing}")
            session.call_operator()
        if missing and missing != self._said and practised >= self._config.after:
            _log.info("Practice stays attended: %s", missing)
            self._said = missing
        if not (session.alone or missing or practised < self._config.after):
            _log.info("The learned done has earned its record, so the robot may practise alone")
            self._hand_over("")
        return session.alone

    def run(self, episode: Episode, reset: Callable[[], Episode]) -> None:
        """One attempt, and then the scene is put back in the episode that `reset` gives."""
        outcome = self._attempt(episode)
        if outcome and self._resets and not (outcome.call or self._ended or self._session.stopped()):
            following = reset()
            outcome = self._attempt(
                dataclasses.replace(
                    following,
                    guide=self._resets(following.seed),
                    reset=bool(self._config.recording),  # It was recorded from the starting pose.
                    max_ticks=MAX_EPISODE_TICKS,
                )
            )
        if outcome and outcome.call:
            self._call(outcome.call)
        elif outcome and self._runtime.clock.now() - self._left_at >= 3600 * self._config.hours:
            self._call(f"it has practised alone for {self._config.hours:g} h, its limit", mendable=False)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """An error that ends the job is a call too."""
        try:
            yield
        except Exception as error:
            if self._session.alone:
                notify(self._runtime.recipe, f"the job has ended: {error}")
            raise
        finally:
            self._keep_scene(False)

    def _missing_record(self) -> str:
        outcomes, record = list(self._session.labels.outcomes.values()), self._runtime.recipe.done.record
        if missing := missing_record([o for o in outcomes if not o.backward], record):
            return missing
        missing = missing_record([o for o in outcomes if o.backward], record) if self._config.backward else ""
        return missing and f"for the backward task, {missing}"

    def _attempt(self, episode: Episode) -> Outcome | None:
        self._trouble = self._ended = ""
        try:
            outcome = self._session.run(self._actor, dataclasses.replace(episode, conclude=self._conclude))
        except Blocked as trouble:
            self._call(str(trouble))
            return None
        self._keep_scene(True)
        return outcome

    def _saw(self, episode: Episode, info: TickInfo) -> None:
        self._ended = info.observation.ended
        session, patience = self._session, self._runtime.recipe.actor.patience
        first = info.index == 0 and not (episode.guide or episode.backward)
        if not session.alone:
            return self._cameras.note(info.observation.images) if first else None
        self._held_ticks = self._held_ticks + 1 if info.index is None and not session.paused else 0
        if first:
            self._trouble = self._trouble or self._cameras.covered(info.observation.images)
        if self._held_ticks > patience * self._runtime.view.spec.rate_hz:
            why = info.observation.busy or self._runtime.console.status.held
            self._trouble = f"it has been held for {patience:g} s: {why}"
        if self._trouble:
            session.interrupt()

    def _conclude(self, outcome: Outcome) -> Outcome:
        """The model's verdict where the operator gave none, and any call that follows."""
        if self._trouble:
            return replace(outcome, discarded=True, fault=self._trouble, call=self._trouble)
        fault, doubt = outcome.fault or self._ended, ""
        cut_short = outcome.operator_ended or self._link.overdue()
        if outcome.verdict is None and not (outcome.discarded or cut_short):
            past, recipe = self._session.labels.outcomes.values(), self._runtime.recipe
            spec, assessments = self._runtime.view.spec, self._link.assessments
            outcome = replace(outcome, verdict=outcome.terminated, judge="model")
            if doubt := doubt_about(outcome, assessments, past, spec, recipe.done.threshold):
                outcome = replace(outcome, discarded=True, fault=f"the learned done looks wrong: {doubt}")
                _log.warning("Episode %d is discarded: %s", outcome.episode, outcome.fault)
        return replace(outcome, call=self._monitor.review(outcome, fault, doubt))

    def _call(self, reason: str, mendable: bool = True) -> None:
        """The robot stays still from here until an operator has answered."""
        self._announce(reason)
        teleop = self._teleop
        if self._session.attended or (mendable and isinstance(teleop, Answering) and teleop.answers_call()):
            self._hand_over(reason)
        else:
            self.unanswered = True

    def _announce(self, reason: str) -> None:
        _log.warning("The robot stops and calls for a person: %s", reason)
        self._session.note_call(reason)
        self._keep_scene(False)
        notify(self._runtime.recipe, reason)

    def _hand_over(self, reason: str) -> None:
        why = "Put it right" if reason else "The learned done has earned its record"
        self._session.hand_over(
            f"{why}. Lay the scene out and stand clear. After Start the robot practises alone",
            withdrawn=lambda: bool(self._missing_record()),
        )
        self._monitor, self._left_at = UnattendedMonitor(self._config), self._runtime.clock.now()

    def _keep_scene(self, keep: bool) -> None:
        if isinstance(robot := self._runtime.robot, Persistent):
            robot.keeps_scene = keep


def directed(recipe: Recipe, session: Session, episode: Episode) -> Episode:
    """`episode` as the task or as its undoing. As in SERL, they swap on success and stay on failure."""
    config, last = recipe.unattended, session.previous
    if not (config.enabled and config.backward and last):
        return episode
    swaps = bool(last.verdict) and not last.discarded
    if last.backward == swaps:
        return episode
    # The undoing goes on from where the task ended, with whatever is in the hand.
    return dataclasses.replace(
        episode, backward=config.backward, reset=not swaps or session.supervisor.robot_ended
    )


def open_resets(recipe: Recipe, spec: RobotSpec) -> Resets | None:
    """Checks the whole of `[unattended]`, so that a mistake shows before the first episode."""
    config, motion = recipe.unattended, MotionModel(spec, recipe.safety.workspace)
    if sum(map(bool, (config.script, config.recording, config.backward))) > 1:
        raise InputError("give only one of unattended.script, unattended.recording and unattended.backward")
    if not recipe.practice.demonstrations:
        raise InputError("unattended practice needs a learned done, and so practice.demonstrations")
    if config.backward and recipe.practice.demonstrations < 2:
        raise InputError("unattended.backward needs practice.demonstrations of at least 2, one for each way")
    if config.command and not shutil.which(config.command[0]):
        raise InputError(f"unattended.command: there is no program {config.command[0]!r}")
    if config.script:
        low, high = waypoint_ranges(spec, motion, config.script)
        return lambda seed: ResetGuide(
            spec, low + (high - low) * np.random.default_rng([seed, 5]).random(low.shape)
        )
    if not config.recording:
        return None
    from robot_rl.data.logs import open_logs  # It needs PyAV, which the robot's computer may lack.

    shown = [
        read for e, read in open_logs(config.recording, spec)[0] if e.demonstration and e.success is not False
    ]
    if not shown:
        raise InputError(f"unattended.recording: {config.recording} holds no successful demonstration")
    logs = [read() for read in shown]

    def replay(seed: int) -> ResetGuide:
        log = logs[np.random.default_rng([seed, 5]).integers(len(logs))]
        return ResetGuide(spec, [motion.allowed(motion.setpoints(log.states[0]))], log.executed)

    return replay


def notify(recipe: Recipe, reason: str) -> None:
    """Run `unattended.command`, with no shell, and with the message as its last argument."""
    if command := recipe.unattended.command:
        message = f"robot-rl: {recipe.actor.name} needs a person: {reason}"
        try:
            subprocess.run(
                [*command, message], stdin=subprocess.DEVNULL, stdout=2, timeout=_COMMAND_S, check=True
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            _log.error("unattended.command failed: %s", error)
