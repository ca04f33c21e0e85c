"""An operator's session: the I/O between its state machine, the control loop, a device and the console."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import msgspec

from robot_rl.actor.curriculum import Start, StartStateCurriculum
from robot_rl.actor.episode import Episode, Sink, TickInfo
from robot_rl.actor.link import FITTING, LearnerLink
from robot_rl.actor.loop import Actor
from robot_rl.console.labels import EpisodeLabels
from robot_rl.console.session import Button, Event, Phase, initial_state, transition
from robot_rl.console.state import Command, LearnerHealth, Status, TeleopMessage
from robot_rl.console.takeover import Takeover, steering
from robot_rl.core.errors import InputError, LinkError, Stopped
from robot_rl.core.protocols import Simulated, Steered, Teleop
from robot_rl.core.types import Array, Observation, Outcome, TeleopInput
from robot_rl.runtime.episode_settings import newest_stack, time_limit
from robot_rl.runtime.prompts import episode_prompt
from robot_rl.runtime.readiness import inference_trouble, own_trouble, peer_trouble
from robot_rl.runtime.robot import RobotRuntime

_log = logging.getLogger(__name__)
_IDLE = 0.05
"""Seconds between looks at the console while no episode runs."""
_SHOWN_AS = {
    Phase.AWAITING_RESET: "waiting",
    Phase.AWAITING_START: "waiting",
    Phase.AWAITING_HANDOVER: "waiting",
    Phase.RUNNING: "running",
    Phase.AWAITING_VERDICT: "verdict",
    Phase.FINISHED: "finished",
}
_VERDICTS = {Button.SUCCESS: True, Button.FAILURE: False}


class Blocked(LinkError):
    """Only a person can make the job go on, and none is there."""


class _Withdrawn(Exception):
    """A changed verdict has made the coming episode needless."""


class Session:
    """To the loop it is the `Teleop` and the `Supervisor`. Everything here runs on the loop's thread."""

    def __init__(
        self,
        runtime: RobotRuntime,
        job: str,
        teleop: Teleop | None,
        sink: Sink | None = None,
        past: Iterable[Outcome] = (),
    ) -> None:
        self._runtime, self._console, self._teleop, self._sink = runtime, runtime.console, teleop, sink
        self.attended = getattr(teleop, "attended", False)
        if self.attended and (runtime.clock.lockstep or not runtime.recipe.console.enabled):
            raise InputError('a person needs clock = "realtime" and console.enabled = true')
        self._link = sink if isinstance(sink, LearnerLink) else None
        self._takeover = Takeover(runtime.view.spec, runtime.recipe.console.speed)
        self.curriculum = StartStateCurriculum(runtime.recipe.help, runtime.view.spec.rate_hz)
        self.labels = EpisodeLabels(past)
        self.on_setup: Callable[[Command], None] | None = None
        self.on_tick: Callable[[Episode, TickInfo], None] = lambda episode, info: None
        self.suspended = self.discarded = self.interrupted = False
        self.robot_ended = False
        """Whether the robot itself ended the last episode, and so needs a reset."""
        self._previous: int | None = None
        self.wanted: Callable[[], bool] = lambda: True
        """Whether the job still needs the coming episode. It is asked while a person has yet to start it."""
        resumed = bool(self._link and self._link.welcome.next_episode)
        self._state = initial_state(self.attended, isinstance(runtime.robot, Simulated), resumed)
        self._steered = runtime.robot if isinstance(runtime.robot, Steered) else None
        self._actor: Actor | None = None
        self._instruction = runtime.view.instruction
        self._console.outcomes = tuple(self.labels.outcomes.values())
        self._console.status = Status(job=job)

    @property
    def alone(self) -> bool:
        """Whether the operator has left the robot to unattended practice."""
        return self._state.alone

    @property
    def paused(self) -> bool:
        return self._state.paused

    @property
    def previous(self) -> Outcome | None:
        """Of the episode that left the scene as it is, with any verdict that was changed since."""
        return None if self._previous is None else self.labels.outcomes[self._previous]

    def hand_over(self, prompt: str, withdrawn: Callable[[], bool]) -> None:
        """Leave the robot `alone`. A person does that with Start, unless the offer is `withdrawn` first."""
        self._update(Event.HANDOVER_WANTED)
        if self._state.waiting:
            _log.info("The robot waits for Start in the console")
        self._show(prompt=prompt)
        self._wait(until=withdrawn)
        if not self.alone:
            self.call_operator()
        self._previous = None
        self._show(prompt="", call="")

    def call_operator(self) -> None:
        self._update(Event.OPERATOR_WANTED)

    def interrupt(self) -> None:
        """End the episode as Reset does, even if it is suspended."""
        self._update(Button.RESET)

    def note_call(self, reason: str) -> None:
        """Show a call for a person, and store it with the last episode."""
        self._show(call=reason)
        if (last := self.previous) and not last.call:
            self.labels.add(last := msgspec.structs.replace(last, call=reason), by_hand=False)
            self._amend(last)

    def more(self, wanted: Callable[[], bool]) -> bool:
        """Whether to run another episode. After the last, a person may still correct or redo some."""
        self.wanted = wanted
        self._obey()
        if not wanted():
            self._update(Event.JOB_DONE)
            self._wait(until=wanted)
            self._update(Event.JOB_REOPENED)
        return wanted() and not self._console.stopped

    def run(self, actor: Actor, episode: Episode, start: Start | None = None) -> Outcome | None:
        """None if, before it began, the operator stopped or changed a verdict so that it is not wanted."""
        self._actor, self._episode, self._start = actor, episode, start or Start(episode.seed)
        self._runtime.view.instruction = episode.backward or self._instruction
        try:
            self.await_peers()
            self._await_reset()
            if self._link and actor.policy_stack:
                actor.policy_stack = newest_stack(self._runtime, self._link, actor.policy_stack)
            episode = replace(
                episode,
                max_ticks=time_limit(self._runtime, self._link, episode),
                need_to_explore=self._link.need_to_explore if self._link else 0.0,
                teleop=self,
                supervisor=self,
                sink=self._sink,
            )
            outcome = actor.run(episode)
        except _Withdrawn:
            self._update(Event.EPISODE_WITHDRAWN)
            self._console.picture = {}
            self._show(prompt="")
            return None
        except Stopped:
            self._console.stopped = True
            self._update(Button.STOP)
            return None
        finally:
            if episode.backward:  # Or a later session would take it for the task's.
                self._runtime.view.instruction = self._instruction
        outcome, self._previous = self._link.as_stored(outcome) if self._link else outcome, outcome.episode
        self.labels.add(outcome, by_hand=self._state.ending not in (None, Button.RESET))
        self._console.outcomes = tuple(self.labels.outcomes.values())
        self._update(Event.EPISODE_FAULTED if outcome.fault else Event.EPISODE_ENDED)
        self._show(prompt="", alarm="")
        if self._state.gives_up:
            raise InputError(f"{self._state.faults} episodes in a row were discarded: {outcome.fault}")
        if outcome.fault:
            self._show(notice=f"The episode is discarded: {outcome.fault}")
        elif start and self._link:
            self.curriculum.review(start, outcome, self._link.assessments)
        if episode.demonstration:
            self.await_peers()  # Only the learner knows whether it needs another.
        return outcome

    def await_peers(self, finishing: bool = False) -> None:
        """The robot gets no command while a peer, the disk or one of its own senses cannot go on."""
        said, deadline = "", time.monotonic() + self._runtime.recipe.actor.patience
        while not self._console.stopped and (
            reason := peer_trouble(self._link, self._actor, finishing) or self._own_trouble(deadline)
        ):
            if reason != said and not (reason == FITTING and self._runtime.clock.lockstep):
                _log.warning("The robot is paused: %s", said := reason)
                self._console.pause(reason)
            if self.alone and reason != FITTING and time.monotonic() > deadline:
                raise Blocked(f"it has waited for {self._runtime.recipe.actor.patience:g} s: {reason}")
            time.sleep(_IDLE)
            self._obey()
        if said:
            self._show(held="")

    def _own_trouble(self, deadline: float) -> str:
        """Only a person can mend it, so without one it ends the job at the `deadline`."""
        reason = own_trouble(
            self._sink, self._actor if self._state.faults and not self._state.simulated else None
        )
        if reason and not (self.attended or self.alone) and time.monotonic() > deadline:
            raise LinkError(f"gave up after {self._runtime.recipe.actor.patience:g} s: {reason}")
        return reason

    @property
    def cut_short(self) -> bool:
        """Whether the last episode was ended from the console."""
        return self._state.ending is not None or self._console.stopped

    def stopped(self) -> bool:
        return self._console.stopped

    def settle(self, outcome: Outcome, verdict: bool) -> None:
        """Show the verdict of another judge than the operator."""
        self.labels.add(msgspec.structs.replace(outcome, verdict=verdict), by_hand=False)
        self._console.outcomes = tuple(self.labels.outcomes.values())

    def begin(self, seed: int, demonstrate: bool) -> None:
        start = self._start
        self._index, self._alone_since = 0, 0
        self._command: Array | None = None
        self._leading = start.guided if self._runtime.recipe.help.guide == "operator" else 0
        self._console.picture = {} if self._episode.roll_in else start.picture or {}
        self._fetching = bool(self._console.picture)
        self._show(episode=self._episode.number, demonstration=demonstrate, tick=0, progress=[], takeovers=[])
        self._show(prompt=self._prompt(), terminated=False)
        self._advance(Event.RESET_DONE)
        self._runtime.view.instruction = self._episode.backward or self._instruction
        self._show(call="")
        self._takeover.release()
        if self._teleop and self._device_present:
            self._teleop.begin(seed, demonstrate or self._leading > 0)

    def poll(self, observation: Observation) -> TeleopInput:
        self._obey()
        if self._teleop and self._leading and self._index >= self._leading:
            self._leading = 0
            self._teleop.begin(self._episode.seed, False)
        device = self._teleop.poll(observation) if self._teleop and self._device_present else TeleopInput()
        if not self.attended and self._index < len(self._episode.roll_in):
            device = TeleopInput()  # A script would correct the attempt that is being repeated.
        if not self.attended and self._episode.test:
            device = replace(device, action=None)
        hand, showing = self._console.hand(time.monotonic()), self._episode.demonstration or self._leading > 0
        if self._steered:
            self._steered.steer(steering(hand, device))
            hand, device = (
                TeleopMessage(engaged=False),
                TeleopInput(end_episode=device.end_episode, lost=device.lost),
            )
        action = self._takeover.choose(hand, device, observation.state, showing, self._command)
        self._fetching &= action is None
        held = self._why_held(action is not None, showing or self._fetching)
        if self._state.paused:
            self._takeover.release()
        self.suspended = bool(held)
        self._show(held=held, device_lost=device.lost)
        if self._runtime.clock.lockstep and (held or hand.engaged):
            time.sleep(1 / self._console.rate_hz)  # A person lives in real time.
        return TeleopInput(None if held else action, device.end_episode or self.cut_short)

    def saw(self, info: TickInfo) -> None:
        status, actor, link = self._console.status, self._actor, self._link
        self._console.images, self._command = info.observation.images, info.command
        self.curriculum.note(info)
        self.robot_ended = bool(info.observation.ended)
        self.on_tick(self._episode, info)
        if info.index is not None:
            self._index = info.index + 1
        if info.control != "policy":
            self._alone_since = self._index
        judged = link.assessments if link and self._index > 1 else []
        policy_stack = actor.policy_stack if actor else None
        self._show(
            tick=self._index,
            control=info.control,
            terminated=info.terminated,
            violations=info.violations,
            instruction=info.observation.instruction,
            takeovers=status.takeovers + [self._index - 1] * (info.control == "human"),
            progress=[(each.index, round(each.progress, 3)) for each in judged[:: 1 + len(judged) // 200]],
            alarm=self.curriculum.alarm([each for each in judged if each.index >= self._alone_since]),
            prompt=self._prompt(),
            inference=policy_stack.base.mode if policy_stack else "",
            delay_ticks=policy_stack.base.latency if policy_stack else None,
            late_ticks=actor.late_ticks if actor else 0,
            learner=LearnerHealth(*link.health()) if link else None,
        )

    def verdict(self) -> bool | None:
        self._console.picture, verdict = {}, None
        if self._teleop and not (self.cut_short or self.alone):
            verdict = self._teleop.verdict()
            if verdict is None:
                self._update(Event.VERDICT_WANTED)
                self._wait()
        ending = self._state.ending
        self.discarded = ending is Button.DISCARD
        self.interrupted = ending is Button.RESET or self._console.stopped
        return _VERDICTS.get(ending, verdict) if ending else verdict

    def close(self) -> None:
        pass

    @property
    def _device_present(self) -> bool:
        """A person's device can take over at any time. A scripted operator that has left sees nothing."""
        return self.attended or not self.alone

    def _await_reset(self) -> None:
        if self._episode.backward and not self._episode.reset and self._state.person_present:
            self._update(Event.EPISODE_WANTED)
            self._update(Button.START)  # Nothing moves before the episode's own Start.
            return
        if not (self._state.may_reset or self._console.stopped):
            if not self._runtime.recipe.console.enabled:
                raise InputError("a resumed run waits for Start in the console; set console.enabled = true")
            _log.info("The robot waits for Start in the console")
            self._show(prompt="Stand clear. Start moves the robot to its starting pose")
        self._advance(Event.EPISODE_WANTED)
        self._show(prompt="")

    def _advance(self, event: Event) -> None:
        """Towards motion. Returns once the robot may move, and raises if the operator has stopped."""
        self._update(event)
        self._wait(until=self._needless)
        if self._console.stopped:
            raise Stopped
        if self._needless():
            raise _Withdrawn

    def _needless(self) -> bool:
        return self._state.person_present and not self.wanted()

    def _update(self, event: Button | Event) -> None:
        if self._console.stopped:  # The console keeps it, so it does not wait in the queue of commands.
            self._state = transition(self._state, Button.STOP)
        self._state = transition(self._state, event)
        self._show(phase=_SHOWN_AS.get(self._state.phase, "loading"), unattended=self.alone)

    def _why_held(self, driven: bool, expected: bool) -> str:
        if self._state.paused:
            return "Paused"
        if self._takeover.lost:
            return "The input was lost during a takeover. Take over again, or resume"
        if driven:
            return ""
        return "Waiting for you to drive" if expected else inference_trouble(self._actor)

    def _prompt(self) -> str:
        return episode_prompt(
            self._episode, bool(self._console.picture), self._leading / self._console.rate_hz
        )

    def _wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """For the operator, with live cameras. The robot gets no command; its last was a hold."""
        while self._state.waiting and not (until() or self._console.stopped):
            self._show(control="hold", held="", alarm="")
            seen = self._runtime.view.observe()
            self._console.images = seen.images
            self._show(instruction=self._backward() or self._instruction or seen.instruction)
            time.sleep(_IDLE)
            self._obey()
            if self._link:
                self._link.catch_up()

    def _backward(self) -> str:
        return self._episode.backward if self._state.phase is Phase.AWAITING_START else ""

    def _obey(self) -> None:
        while self._console.commands:
            try:
                self._follow(self._console.commands.popleft())
                self._show(notice="")
            except InputError as error:
                self._show(notice=str(error))

    def _follow(self, command: Command) -> None:
        present = self._state.in_episode and command.episode is None
        match command.verb:
            case "start" | "pause" | "stop":
                self._update(Button(command.verb))
                self._takeover.lost &= command.verb != "start"
            case "success" | "failure" | "discard" | "reset" if present:
                self._update(Button(command.verb))
            case "success" | "failure" | "discard":
                self._amend(self.labels.rule(command.episode, command.verb))
            case "undo":
                self._amend(self.labels.undo())
            case "instruction":
                self._instruct(command.text.strip())
            case _ if self.on_setup:
                self.on_setup(command)

    def _amend(self, outcome: Outcome) -> None:
        self._console.outcomes = tuple(self.labels.outcomes.values())
        if self._sink:
            self._sink.amend(outcome)

    def _instruct(self, text: str) -> None:
        """It holds from the next episode. One that the encoder refuses is turned down now, not then."""
        if text and self._console.images and self._actor and self._actor.policy_stack:
            self._actor.policy_stack.controller.encoder.encode(self._console.images, text)
        self._instruction = text

    def _show(self, **changes: Any) -> None:
        self._console.status = msgspec.structs.replace(self._console.status, **changes)
