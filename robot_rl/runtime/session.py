"""An operator's session as a job sees it: one episode after another, each once all are ready for it."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

import msgspec

from robot_rl.actor.curriculum import Start, StartStateCurriculum
from robot_rl.actor.episode import Episode, Sink
from robot_rl.actor.link import FITTING
from robot_rl.actor.loop import Actor
from robot_rl.console.session import Button, Event
from robot_rl.core.errors import InputError, LinkError, Stopped
from robot_rl.core.protocols import Teleop
from robot_rl.core.types import Outcome
from robot_rl.runtime.episode_settings import newest_stack, time_limit
from robot_rl.runtime.panel import Panel, Withdrawn
from robot_rl.runtime.readiness import own_trouble, peer_trouble
from robot_rl.runtime.robot import RobotRuntime
from robot_rl.runtime.supervisor import EpisodeSupervisor

_log = logging.getLogger(__name__)


class Blocked(LinkError):
    """Only a person can make the job go on, and none is there."""


class Session:
    """Its `panel` follows the console, and its `supervisor` serves the control loop."""

    def __init__(
        self,
        runtime: RobotRuntime,
        job: str,
        teleop: Teleop | None,
        sink: Sink | None = None,
        past: Iterable[Outcome] = (),
    ) -> None:
        self._runtime, self._console, self._sink = runtime, runtime.console, sink
        self.attended = getattr(teleop, "attended", False)
        if self.attended and (runtime.clock.lockstep or not runtime.recipe.console.enabled):
            raise InputError('a person needs clock = "realtime" and console.enabled = true')
        self.panel = Panel(runtime, job, self.attended, sink, past)
        self.labels, self._link = self.panel.labels, self.panel.link
        self.curriculum = StartStateCurriculum(runtime.recipe.help, runtime.view.spec.rate_hz)
        self.supervisor = EpisodeSupervisor(runtime, self.panel, teleop, self.curriculum)
        self._previous: int | None = None
        self.wanted: Callable[[], bool] = lambda: True
        """Whether the job still needs the coming episode. It is asked while a person has yet to start it."""

    @property
    def alone(self) -> bool:
        """Whether the operator has left the robot to unattended practice."""
        return self.panel.state.alone

    @property
    def paused(self) -> bool:
        return self.panel.state.paused

    @property
    def previous(self) -> Outcome | None:
        """Of the episode that left the scene as it is, with any verdict that was changed since."""
        return None if self._previous is None else self.labels.outcomes[self._previous]

    def hand_over(self, prompt: str, withdrawn: Callable[[], bool]) -> None:
        """Leave the robot `alone`. A person does that with Start, unless the offer is `withdrawn` first."""
        self.panel.update(Event.HANDOVER_WANTED)
        if self.panel.state.waiting:
            _log.info("The robot waits for Start in the console")
        self.panel.show(prompt=prompt)
        self.panel.wait(until=withdrawn)
        if not self.alone:
            self.call_operator()
        self._previous = None
        self.panel.show(prompt="", call="")

    def call_operator(self) -> None:
        self.panel.update(Event.OPERATOR_WANTED)

    def interrupt(self) -> None:
        """End the episode as Reset does, even if it is suspended."""
        self.panel.update(Button.RESET)

    def note_call(self, reason: str) -> None:
        """Show a call for a person, and store it with the last episode."""
        self.panel.show(call=reason)
        if (last := self.previous) and not last.call:
            self.labels.add(last := msgspec.structs.replace(last, call=reason), by_hand=False)
            self.panel.amend(last)

    def more(self, wanted: Callable[[], bool]) -> bool:
        """Whether to run another episode. After the last, a person may still correct or redo some."""
        self.wanted = wanted
        self.panel.obey()
        if not wanted():
            self.panel.update(Event.JOB_DONE)
            self.panel.wait(until=wanted)
            self.panel.update(Event.JOB_REOPENED)
        return wanted() and not self._console.stopped

    def run(self, actor: Actor, episode: Episode, start: Start | None = None) -> Outcome | None:
        """None if, before it began, the operator stopped or changed a verdict so that it is not wanted."""
        self.panel.actor, self.panel.backward = actor, episode.backward
        self.supervisor.expect(episode, start or Start(episode.seed), self.wanted)
        self._runtime.view.instruction = episode.backward or self.panel.instruction
        try:
            self.await_peers()
            self._await_reset(episode)
            if self._link and actor.policy_stack:
                actor.policy_stack = newest_stack(self._runtime, self._link, actor.policy_stack)
            episode = replace(
                episode,
                max_ticks=time_limit(self._runtime, self._link, episode),
                need_to_explore=self._link.need_to_explore if self._link else 0.0,
                teleop=self.supervisor,
                supervisor=self.supervisor,
                sink=self._sink,
            )
            outcome = actor.run(episode)
        except Withdrawn:
            self.panel.update(Event.EPISODE_WITHDRAWN)
            self._console.picture = {}
            self.panel.show(prompt="")
            return None
        except Stopped:
            self._console.stopped = True
            self.panel.update(Button.STOP)
            return None
        finally:
            if episode.backward:  # Or a later session would take it for the task's.
                self._runtime.view.instruction = self.panel.instruction
        outcome, self._previous = self._link.as_stored(outcome) if self._link else outcome, outcome.episode
        self.labels.add(outcome, by_hand=self.panel.state.ending not in (None, Button.RESET))
        self.panel.show_outcomes()
        self.panel.update(Event.EPISODE_FAULTED if outcome.fault else Event.EPISODE_ENDED)
        self.panel.show(prompt="", alarm="")
        if self.panel.state.gives_up:
            raise InputError(f"{self.panel.state.faults} episodes in a row were discarded: {outcome.fault}")
        if outcome.fault:
            self.panel.show(notice=f"The episode is discarded: {outcome.fault}")
        elif start and self._link:
            self.curriculum.review(start, outcome, self._link.assessments)
        if episode.demonstration:
            self.await_peers()  # Only the learner knows whether it needs another.
        return outcome

    def await_peers(self, finishing: bool = False) -> None:
        """The robot gets no command while a peer, the disk or one of its own senses cannot go on."""
        said, deadline = "", time.monotonic() + self._runtime.recipe.actor.patience
        while not self._console.stopped and (
            reason := peer_trouble(self._link, self.panel.actor, finishing) or self._own_trouble(deadline)
        ):
            if reason != said and not (reason == FITTING and self._runtime.clock.lockstep):
                _log.warning("The robot is paused: %s", said := reason)
                self._console.pause(reason)
            if self.alone and reason != FITTING and time.monotonic() > deadline:
                raise Blocked(f"it has waited for {self._runtime.recipe.actor.patience:g} s: {reason}")
            self.panel.idle()
        if said:
            self.panel.show(held="")

    def _own_trouble(self, deadline: float) -> str:
        """Only a person can mend it, so without one it ends the job at the `deadline`."""
        reason = own_trouble(
            self._sink,
            self.panel.actor if self.panel.state.faults and not self.panel.state.simulated else None,
        )
        if reason and not (self.attended or self.alone) and time.monotonic() > deadline:
            raise LinkError(f"gave up after {self._runtime.recipe.actor.patience:g} s: {reason}")
        return reason

    def stopped(self) -> bool:
        return self._console.stopped

    def settle(self, outcome: Outcome, verdict: bool) -> None:
        """Show the verdict of another judge than the operator."""
        self.labels.add(msgspec.structs.replace(outcome, verdict=verdict), by_hand=False)
        self.panel.show_outcomes()

    def _await_reset(self, episode: Episode) -> None:
        if episode.backward and not episode.reset and self.panel.state.person_present:
            self.panel.update(Event.EPISODE_WANTED)
            self.panel.update(Button.START)  # Nothing moves before the episode's own Start.
            return
        if not (self.panel.state.may_reset or self._console.stopped):
            if not self._runtime.recipe.console.enabled:
                raise InputError("a resumed run waits for Start in the console; set console.enabled = true")
            _log.info("The robot waits for Start in the console")
            self.panel.show(prompt="Stand clear. Start moves the robot to its starting pose")
        self.panel.advance(Event.EPISODE_WANTED, self.wanted)
        self.panel.show(prompt="")
