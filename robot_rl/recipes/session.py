"""An operator's session: it stands between the control loop and the operator's device and console."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import msgspec

from robot_rl.actor.coach import Coach, Start
from robot_rl.actor.episode import Episode, Moment, Sink
from robot_rl.actor.link import FITTING, LearnerLink
from robot_rl.actor.loop import Actor, Pilot
from robot_rl.console.desk import Hand, LearnerHealth, Order, Status
from robot_rl.console.ledger import Ledger, Ruling
from robot_rl.console.takeover import Takeover
from robot_rl.core.errors import InputError, LinkError, Stopped
from robot_rl.core.protocols import Simulated, Steered, Teleop
from robot_rl.core.types import Array, Observation, Outcome, TeleopInput
from robot_rl.data.recorder import Recorder
from robot_rl.inference.client import InferenceClient
from robot_rl.recipes.defaults import DEMONSTRATION_S, given_limits
from robot_rl.recipes.rig import Rig

_log = logging.getLogger(__name__)
_IDLE = 0.05
"""Seconds between looks at the console while no episode runs."""
_MOST_SPOILED = 3
"""This many episodes in a row with a fault end a job that nobody attends."""


class Session:
    """To the loop it is the `Teleop` and the `Supervisor`. Everything here runs on the loop's thread."""

    def __init__(
        self,
        rig: Rig,
        job: str,
        teleop: Teleop | None,
        sink: Sink | None = None,
        past: Iterable[Outcome] = (),
    ) -> None:
        self._rig, self._desk, self._teleop, self._sink = rig, rig.desk, teleop, sink
        self.attended = getattr(teleop, "attended", False)
        if self.attended and (rig.clock.lockstep or not rig.recipe.console.enabled):
            raise InputError('a person needs clock = "realtime" and console.enabled = true')
        self._link = sink if isinstance(sink, LearnerLink) else None
        self._takeover = Takeover(rig.view.spec, rig.recipe.console.speed)
        self.coach, self.ledger = Coach(rig.recipe.help, rig.view.spec.rate_hz), Ledger(past)
        self.on_setup: Callable[[Order], None] | None = None
        self.suspended = self.discarded = self._paused = self._go = False
        self._ending: Ruling | Literal["reset"] | None = None
        self._armed = isinstance(rig.robot, Simulated)
        self._resumed = bool(self._link and self._link.welcome.next_episode)
        self._steered = rig.robot if isinstance(rig.robot, Steered) else None
        self._actor: Actor | None = None
        self._spoiled = 0
        self._instruction = rig.view.instruction
        self._desk.outcomes = tuple(self.ledger.outcomes.values())
        self._desk.status = Status(job=job)

    def more(self, wanted: Callable[[], bool]) -> bool:
        """Whether to run another episode. After the last, a person may still correct or redo some."""
        self._obey()
        if self.attended and not wanted():
            self._go = False
            self._wait("finished", lambda: self._go or wanted())
        return wanted() and not self._desk.stopped

    def run(self, actor: Actor, episode: Episode, start: Start | None = None) -> Outcome | None:
        """None if the operator stopped before it began."""
        self._actor, self._episode, self._start = actor, episode, start or Start(episode.seed)
        self._rig.view.instruction = self._instruction
        try:
            self.await_peers()
            self._arm()
            if self._link and (pilot := actor.pilot):
                limits = given_limits(self._rig.recipe, self._rig.view.spec).under(self._link.limits)
                actor.pilot = Pilot(pilot.base, self._link.new_corrector() or pilot.corrector, limits)
            episode = replace(episode, max_ticks=self._time_limit(episode))
            outcome = actor.run(replace(episode, teleop=self, supervisor=self, sink=self._sink))
        except Stopped:
            return None
        self.ledger.add(outcome, by_hand=self._ending not in (None, "reset"))
        self._desk.outcomes = tuple(self.ledger.outcomes.values())
        self._show(phase="loading", prompt="", alarm="")
        self._disarm()
        self._spoiled = self._spoiled + 1 if outcome.fault else 0
        if self._spoiled >= _MOST_SPOILED and not self.attended:
            raise InputError(f"{self._spoiled} episodes in a row were discarded: {outcome.fault}")
        if outcome.fault:
            self._show(notice=f"The episode is discarded: {outcome.fault}")
        elif start and self._link:
            self.coach.review(start, outcome, self._link.assessments)
        if episode.demonstration:
            self.await_peers()  # Only the learner knows whether it needs another.
        return outcome

    def await_peers(self, finishing: bool = False) -> None:
        """The robot gets no command while a peer, the disk or one of its own senses cannot go on."""
        said, deadline = "", time.monotonic() + self._rig.recipe.actor.patience
        while not self._desk.stopped and (
            reason := self._hindrance(finishing) or self._own_trouble(deadline)
        ):
            if reason != said and not (reason == FITTING and self._rig.clock.lockstep):
                _log.warning("The robot is paused: %s", said := reason)
                self._desk.pause(reason)
            time.sleep(_IDLE)
            self._obey()
        if said:
            self._show(held="")
            self._disarm()

    def _disarm(self) -> None:
        self._armed &= isinstance(self._rig.robot, Simulated) or not self.attended

    def _own_trouble(self, deadline: float) -> str:
        """Only a person can mend it, so without one it ends the job at the `deadline`."""
        reason = self._sink.hindrance() if isinstance(self._sink, Recorder) else ""
        if self._spoiled and self._actor and not isinstance(self._rig.robot, Simulated):
            reason = reason or self._actor.hindrance()
        if reason and not self.attended and time.monotonic() > deadline:
            raise LinkError(f"gave up after {self._rig.recipe.actor.patience:g} s: {reason}")
        return reason

    def _time_limit(self, episode: Episode) -> int | None:
        if not self._rig.recipe.leaves("actor.max_ticks"):
            return None
        if episode.demonstration:
            return round(DEMONSTRATION_S * self._rig.view.spec.rate_hz)
        return self._link.max_ticks if self._link else None

    def _hindrance(self, finishing: bool) -> str:
        reason = self._link.hindrance(finishing) if self._link else ""
        source = self._actor.pilot.base.source if self._actor and self._actor.pilot else None
        return reason or (source.hindrance() if isinstance(source, InferenceClient) and not finishing else "")

    @property
    def cut_short(self) -> bool:
        """Whether the last episode was ended from the console."""
        return self._ending is not None or self._desk.stopped

    def stopped(self) -> bool:
        return self._desk.stopped

    def settle(self, outcome: Outcome, verdict: bool) -> None:
        """Show the verdict of another judge than the operator."""
        self.ledger.add(msgspec.structs.replace(outcome, verdict=verdict), by_hand=False)
        self._desk.outcomes = tuple(self.ledger.outcomes.values())

    def begin(self, seed: int, demonstrate: bool) -> None:
        start = self._start
        self._ending, self._go, self._index, self._alone_since = None, False, 0, 0
        self._command: Array | None = None
        self._leading = start.guided if self._rig.recipe.help.guide == "operator" else 0
        self._desk.picture = {} if self._episode.roll_in else start.picture or {}
        self._fetching = bool(self._desk.picture)
        self._show(episode=self._episode.number, demonstration=demonstrate, tick=0, progress=[], takeovers=[])
        self._show(prompt=self._prompt())
        if self.attended:
            self._wait("waiting", lambda: self._go)
            self._rig.view.instruction = self._instruction
        if self._desk.stopped:
            raise Stopped
        self._takeover.release()
        if self._teleop:
            self._teleop.begin(seed, demonstrate or self._leading > 0)
        self._show(phase="running")

    def poll(self, observation: Observation) -> TeleopInput:
        self._obey()
        if self._teleop and self._leading and self._index >= self._leading:
            self._leading = 0
            self._teleop.begin(self._episode.seed, False)
        device = self._teleop.poll(observation) if self._teleop else TeleopInput()
        if not self.attended and self._index < len(self._episode.roll_in):
            device = TeleopInput()  # A script would correct the attempt that is being repeated.
        if not self.attended and self._episode.test:
            device = replace(device, action=None)
        hand, showing = self._desk.hand(time.monotonic()), self._episode.demonstration or self._leading > 0
        if self._steered:
            self._steered.steer(_steering(hand, device))
            hand, device = Hand(engaged=False), TeleopInput(end_episode=device.end_episode, lost=device.lost)
        action = self._takeover.choose(hand, device, observation.state, showing, self._command)
        self._fetching &= action is None
        held = self._why_held(action is not None, showing or self._fetching)
        if self._paused:
            self._takeover.release()
        self.suspended = bool(held)
        self._show(held=held, device_lost=device.lost)
        if self._rig.clock.lockstep and (held or hand.engaged):
            time.sleep(1 / self._desk.rate_hz)  # A person lives in real time.
        return TeleopInput(None if held else action, device.end_episode or self.cut_short)

    def saw(self, moment: Moment) -> None:
        status, actor, link = self._desk.status, self._actor, self._link
        self._desk.images, self._command = moment.observation.images, moment.command
        self.coach.note(moment)
        if moment.index is not None:
            self._index = moment.index + 1
        if moment.control != "policy":
            self._alone_since = self._index
        judged = link.assessments if link and self._index > 1 else []
        pilot = actor.pilot if actor else None
        self._show(
            tick=self._index,
            control=moment.control,
            violations=moment.violations,
            instruction=moment.observation.instruction,
            takeovers=status.takeovers + [self._index - 1] * (moment.control == "human"),
            progress=[(each.index, round(each.progress, 3)) for each in judged[:: 1 + len(judged) // 200]],
            alarm=self.coach.alarm([each for each in judged if each.index >= self._alone_since]),
            prompt=self._prompt(),
            inference=pilot.base.mode if pilot else "",
            delay_ticks=pilot.base.latency if pilot else None,
            late_ticks=actor.late_ticks if actor else 0,
            learner=LearnerHealth(*link.health()) if link else None,
        )

    def verdict(self) -> bool | None:
        self._desk.picture, verdict = {}, None
        if self._teleop and not self.cut_short:
            verdict = self._teleop.verdict()
            if verdict is None and self.attended:
                self._wait("verdict", lambda: self._ending is not None)
        self.discarded = self._ending == "discard"
        return self._ending == "success" if self._ending in ("success", "failure") else verdict

    def close(self) -> None:
        pass

    def _arm(self) -> None:
        """A reset moves a real robot, so each waits for a person's Start; on resuming, even a script's."""
        if self._desk.stopped:
            raise Stopped
        if not self._armed and (self.attended or self._resumed):
            if not self._rig.recipe.console.enabled:
                raise InputError("a resumed run waits for Start in the console; set console.enabled = true")
            _log.info("The robot waits for Start in the console")
            self._go = False
            self._show(prompt="Stand clear. Start moves the robot to its starting pose")
            self._wait("waiting", lambda: self._go)
            if self._desk.stopped:
                raise Stopped
            self._armed = True
            self._show(phase="loading", prompt="")

    def _why_held(self, driven: bool, expected: bool) -> str:
        if self._paused:
            return "Paused"
        if self._takeover.lost:
            return "The input was lost during a takeover. Take over again, or resume"
        return "Waiting for you to drive" if expected and not driven else ""

    def _prompt(self) -> str:
        if self._desk.picture:
            return "The policy had trouble here. Drive the robot to this moment, then let go"
        if self._leading:
            return f"Drive the first {self._leading / self._desk.rate_hz:.1f} s, then let go"
        if self._episode.test:
            return "A test: let the policy try alone, and take over only to prevent harm"
        return "Demonstrate the task, then give your verdict" if self._episode.demonstration else ""

    def _wait(self, phase: str, until: Callable[[], bool]) -> None:
        """With live cameras. The robot gets no command; its last was a hold."""
        self._show(phase=phase, control="hold", held="", alarm="")
        while not (until() or self._desk.stopped):
            seen = self._rig.view.observe()
            self._desk.images = seen.images
            self._show(instruction=self._instruction or seen.instruction)
            time.sleep(_IDLE)
            self._obey()
            if self._link:
                self._link.catch_up()

    def _obey(self) -> None:
        while self._desk.orders:
            try:
                self._follow(self._desk.orders.popleft())
                self._show(notice="")
            except InputError as error:
                self._show(notice=str(error))

    def _follow(self, order: Order) -> None:
        present = self._desk.status.phase in ("running", "verdict") and order.episode is None
        match order.verb:
            case "start":
                self._go, self._paused, self._takeover.lost = True, False, False
            case "pause":
                self._paused = True
            case "success" | "failure" | "discard" | "reset" if present:
                self._ending = self._ending or order.verb
            case "success" | "failure" | "discard":
                self._amend(self.ledger.rule(order.episode, order.verb))
            case "undo":
                self._amend(self.ledger.undo())
            case "instruction":
                self._instruct(order.text.strip())
            case "crop" | "mark" | "unmark" | "reference" if self.on_setup:
                self.on_setup(order)

    def _amend(self, outcome: Outcome) -> None:
        self._desk.outcomes = tuple(self.ledger.outcomes.values())
        if self._sink:
            self._sink.amend(outcome)

    def _instruct(self, text: str) -> None:
        """It holds from the next episode. One that the encoder refuses is turned down now, not then."""
        if text and self._desk.images and self._actor and self._actor.pilot:
            self._actor.pilot.corrector.encoder.encode(self._desk.images, text)
        self._instruction = text

    def _show(self, **changes: Any) -> None:
        self._desk.status = msgspec.structs.replace(self._desk.status, **changes)


def _steering(hand: Hand, device: TeleopInput) -> Sequence[float] | None:
    """A lost hand asks a walking robot to stand. Holding its joints in mid-stride would topple it."""
    if hand.lost or device.lost:
        return 0.0, 0.0, 0.0
    axes = hand.axes if hand.engaged else device.axes
    return None if axes is None else [*axes, 0.0, 0.0, 0.0][:3]
