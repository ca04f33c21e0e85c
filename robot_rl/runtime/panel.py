"""The operator's side of a session: the console's commands go in, and its state and prompts come out."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from robot_rl.actor.episode import Sink
from robot_rl.actor.link import LearnerLink
from robot_rl.actor.loop import Actor
from robot_rl.console.labels import EpisodeLabels
from robot_rl.console.session import Button, Event, Phase, initial_state, transition
from robot_rl.console.state import Command, Status
from robot_rl.console.takeover import Takeover
from robot_rl.core.errors import InputError, Stopped
from robot_rl.core.protocols import Simulated
from robot_rl.core.types import Outcome
from robot_rl.runtime.robot import RobotRuntime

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


class Withdrawn(Exception):
    """A changed verdict has made the coming episode needless."""


class Panel:
    """Drives the session's state machine from the console, and waits whenever that says so."""

    def __init__(
        self, runtime: RobotRuntime, job: str, attended: bool, sink: Sink | None, past: Iterable[Outcome]
    ) -> None:
        self._view, self._console, self._sink = runtime.view, runtime.console, sink
        self.link = sink if isinstance(sink, LearnerLink) else None
        resumed = bool(self.link and self.link.welcome.next_episode)
        self.state = initial_state(attended, isinstance(runtime.robot, Simulated), resumed)
        self.labels = EpisodeLabels(past)
        self.takeover = Takeover(runtime.view.spec, runtime.recipe.console.speed)
        self.instruction, self.backward = runtime.view.instruction, ""
        """The task's, and that of the coming episode if it is to undo the task."""
        self.actor: Actor | None = None
        self.on_setup: Callable[[Command], None] | None = None
        self._console.status = Status(job=job)
        self.show_outcomes()

    @property
    def cut_short(self) -> bool:
        """Whether the episode was ended from the console."""
        return self.state.ending is not None or self._console.stopped

    def update(self, event: Button | Event) -> None:
        if self._console.stopped:  # The console keeps it, so it does not wait in the queue of commands.
            self.state = transition(self.state, Button.STOP)
        self.state = transition(self.state, event)
        self.show(phase=_SHOWN_AS.get(self.state.phase, "loading"), unattended=self.state.alone)

    def advance(self, event: Event, wanted: Callable[[], bool]) -> None:
        """Towards motion. Returns once the robot may move, unless the episode is stopped or not `wanted`."""

        def needless() -> bool:
            return self.state.person_present and not wanted()

        self.update(event)
        self.wait(until=needless)
        if self._console.stopped:
            raise Stopped
        if needless():
            raise Withdrawn

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """For the operator, with live cameras. The robot gets no command; its last was a hold."""
        while self.state.waiting and not (until() or self._console.stopped):
            self.show(control="hold", held="", alarm="")
            seen = self._view.observe()
            self._console.images = seen.images
            backward = self.backward if self.state.phase is Phase.AWAITING_START else ""
            self.show(instruction=backward or self.instruction or seen.instruction)
            self.idle()
            if self.link:
                self.link.catch_up()

    def idle(self) -> None:
        time.sleep(_IDLE)
        self.obey()

    def obey(self) -> None:
        while self._console.commands:
            try:
                self._follow(self._console.commands.popleft())
                self.show(notice="")
            except InputError as error:
                self.show(notice=str(error))

    def amend(self, outcome: Outcome) -> None:
        self.show_outcomes()
        if self._sink:
            self._sink.amend(outcome)

    def show(self, **changes: Any) -> None:
        self._console.status = replace(self._console.status, **changes)

    def show_outcomes(self) -> None:
        self._console.outcomes = tuple(self.labels.outcomes.values())

    def _follow(self, command: Command) -> None:
        present = self.state.in_episode and command.episode is None
        match command.verb:
            case "start" | "pause" | "stop":
                self.update(Button(command.verb))
                self.takeover.lost &= command.verb != "start"
            case "success" | "failure" | "discard" | "reset" if present:
                self.update(Button(command.verb))
            case "success" | "failure" | "discard":
                self.amend(self.labels.rule(command.episode, command.verb))
            case "undo":
                self.amend(self.labels.undo())
            case "instruction":
                self._instruct(command.text.strip())
            case _ if self.on_setup:
                self.on_setup(command)

    def _instruct(self, text: str) -> None:
        """It holds from the next episode. One that the encoder refuses is turned down now, not then."""
        if text and self._console.images and self.actor and self.actor.policy_stack:
            self.actor.policy_stack.controller.encoder.encode(self._console.images, text)
        self.instruction = text
