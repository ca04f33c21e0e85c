"""Where the control loop and the web server meet. Neither ever waits for the other.

The loop replaces whole values and the server reads them, or the other way round, so no lock is needed.
"""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from robot_rl.core.types import Control, Images, Outcome

SILENCE = 0.09
"""Seconds without a word after which a hand is lost. With a tick of 100 ms, the robot is held within 200."""


class ConsoleConfig(msgspec.Struct, frozen=True):
    """The recipe's `[console]` section: where the page is served, and how fast its keys drive."""

    enabled: bool = True
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0
    speed: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.5


class TeleopMessage(msgspec.Struct, frozen=True, tag="hand"):
    """A browser's keyboard or gamepad. While it is `engaged` it is sent every 25 ms."""

    engaged: bool
    axes: Annotated[list[Annotated[float, msgspec.Meta(ge=-1, le=1)]], msgspec.Meta(max_length=12)] = []
    grip: Literal[-1, 0, 1] = 0
    lost: bool = False
    """The window lost the keyboard, or the gamepad went away, so nobody chose to let go."""
    seen: float = 0.0
    """The stamp of the newest picture that the browser has."""


Verb = Literal[
    "start", "pause", "reset", "stop", "success", "failure", "discard", "undo", "instruction",
    "crop", "uncrop", "name", "mark", "unmark", "pose", "reference", "revert",
]  # fmt: skip


class Command(msgspec.Struct, frozen=True, tag="order"):
    """A button that the operator has pressed, with the episode, text or crop that it is about."""

    verb: Verb
    episode: int | None = None
    """Which past episode a verdict is for. Without one it is for the present episode, or else the last."""
    text: Annotated[str, msgspec.Meta(max_length=500)] = ""
    """The instruction, or the camera of a crop."""
    box: tuple[int, int, int, int] | None = None
    actor: str = ""
    """Whose episode it is, in the review of a whole run."""
    names: dict[str, str] = {}
    """For cameras, by the driver's names."""


class LearnerHealth(msgspec.Struct, frozen=True):
    """How far the learner is behind this actor, for the console to show."""

    unacknowledged: int
    silent_seconds: float
    """Since its last answer, while one is owed."""
    updates: int
    reward_backlog: int


class Setup(msgspec.Struct, frozen=True):
    """What `robot-rl setup` has saved so far, for the console to show. Cameras go by the driver's names."""

    names: dict[str, str]
    crops: dict[str, tuple[int, int, int, int]]
    workspace: dict[str, tuple[float, float]]
    marks: int
    pose: str | None
    """Where resets go, or None if that cannot be marked on this robot."""
    outside: list[str]
    """The axes on which the marked pose lies outside the workspace."""
    references: bool
    changes: int
    """How many can be undone."""
    file: str


class Goal(msgspec.Struct, frozen=True):
    """How far a job has come, such as 3 of 20 demonstrations."""

    noun: str
    done: int
    total: int


class Status(msgspec.Struct, frozen=True):
    """A snapshot of the session for the operator: its phase, who drives, and what needs attention."""

    job: str = ""
    phase: Literal["loading", "waiting", "running", "verdict", "finished", "review"] = "loading"
    episode: int | None = None
    demonstration: bool = False
    tick: int = 0
    control: Control = "hold"
    held: str = ""
    """Why the episode is suspended, if it is."""
    prompt: str = ""
    alarm: str = ""
    unattended: bool = False
    """The robot starts, judges and resets its episodes by itself."""
    call: str = ""
    """Why unattended practice has stopped and calls for a person, if it does."""
    notice: str = ""
    """Why the last command was not followed."""
    instruction: str = ""
    violations: list[str] = []
    progress: list[tuple[int, float]] = []
    takeovers: list[int] = []
    inference: str = ""
    delay_ticks: int | None = None
    late_ticks: int = 0
    device_lost: bool = False
    learner: LearnerHealth | None = None
    terminated: bool = False
    """The learned done has ended the episode."""


@dataclass(frozen=True)
class Heard:
    """The last teleoperation message, with the client that sent it and the time at which it came."""

    hand: TeleopMessage
    client: Hashable
    at: float


class ConsoleState:
    """Carries the status and frames out to the operator, and commands and teleoperation back in."""

    def __init__(self, rate_hz: float, axes: list[str], actor: str) -> None:
        self.rate_hz, self.axes, self.actor = rate_hz, axes, actor
        self.status = Status()
        self.images: Images = {}
        self.picture: Images = {}
        """What a prompt asks the operator to bring about."""
        self.outcomes: tuple[Outcome, ...] = ()
        self.store: Path | None = None
        """Where past episodes can be replayed from, if that is on this machine."""
        self.setup: Setup | None = None
        self.goal: Goal | None = None
        self.blind = False
        """Policies take turns, and the page must show nothing that tells them apart."""
        self.done_threshold = 0.8
        """The nearer to it the learned done's probability was, the less sure its verdict is."""
        self.ended = False
        """The robot is closed, and the job has only its result left to work out."""
        self.commands: deque[Command] = deque(maxlen=100)
        self.stopped = False
        self._heard: Heard | None = None

    def submit(self, command: Command) -> None:
        self.stopped |= command.verb == "stop"  # It skips the queue, and outlasts the present job.
        self.commands.append(command)

    def short_of(self, total: int, noun: str, count: Callable[[], int]) -> Callable[[], bool]:
        """Returns the job's test of whether it needs more, and the page shows each count that this makes."""

        def short() -> bool:
            self.goal = Goal(noun, count(), total)
            return self.goal.done < total

        return short

    def pause(self, reason: str) -> None:
        """Show why the robot gets no commands."""
        self.status = msgspec.structs.replace(self.status, held=f"Paused: {reason}")

    def hear(self, client: Hashable, hand: TeleopMessage, now: float) -> None:
        """The first tab to take over keeps the robot until it lets go or falls silent."""
        heard = self._heard
        if (heard and heard.client == client) or (hand.engaged and not self.hand(now).engaged):
            self._heard = Heard(hand, client, now)

    def hand(self, now: float) -> TeleopMessage:
        heard = self._heard
        if heard is None:
            return TeleopMessage(engaged=False)
        silent = heard.hand.engaged and now - heard.at > SILENCE
        return TeleopMessage(engaged=False, lost=True) if silent or heard.hand.lost else heard.hand
