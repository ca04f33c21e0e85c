"""What the control loop is given for one episode, and what it tells those who take part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from robot_rl.core.protocols import Teleop
from robot_rl.core.types import Array, Control, Images, Observation, Outcome, Test, Tick
from robot_rl.policies.fast_path.controller import ResidualController


class Sink(Protocol):
    """Where ticks go: to the learner, or straight to disk. Only `finish` may wait."""

    def send(self, tick: Tick, images: Images) -> None:
        """The `images` are still to be added to the tick as JPEG. Nobody changes them meanwhile."""

    def done(self, episode: int) -> bool: ...

    def finish(self, outcome: Outcome) -> None:
        """Returns once the whole episode is stored, or is spooled for a learner that is away."""

    def amend(self, outcome: Outcome) -> None:
        """Replace the outcome of an episode that has ended."""


@dataclass(frozen=True)
class TickInfo:
    """What a `Supervisor` is told of each tick: what was seen, who drove and what was sent."""

    observation: Observation
    index: int | None
    """None while the episode is suspended."""
    control: Control
    command: Array | None
    violations: list[str]
    terminated: bool = False
    """The learned done ends the episode here."""


class Supervisor(Protocol):
    """Watches an episode tick by tick, and can suspend it, discard it or stop its reset."""

    suspended: bool
    """After each poll of the teleop: hold the robot, record nothing, and stop the episode's time."""
    discarded: bool
    """After the verdict: learn nothing from this episode."""
    interrupted: bool
    """After the verdict: Reset or Stop has ended the episode."""

    def stopped(self) -> bool:
        """During a reset: whether the operator wants the robot to stand still."""

    def saw(self, info: TickInfo) -> None: ...


@dataclass(frozen=True)
class Episode:
    """All that `Actor.run` needs for one episode: its seed, who takes part and where its ticks go."""

    number: int
    seed: int
    demonstration: bool = False
    teleop: Teleop | None = None
    sink: Sink | None = None
    stop: Callable[[], bool] = lambda: False
    """Asked once a tick whether to cut the episode short."""
    explore: bool = False
    need_to_explore: float = 0.0
    supervisor: Supervisor | None = None
    roll_in: Sequence[Array] = ()
    """Commands that are sent first, to bring back a state of an earlier episode. A takeover ends them."""
    uncorrected: int = 0
    """For so many ticks the VLA drives alone, with no residual and no noise."""
    test: Test = ""
    controller: ResidualController | None = None
    max_ticks: int | None = None
    """These two replace the actor's own."""
    reset: bool = True
    """Without one, the episode begins where the robot stands."""
    guide: Callable[[Array, Array | None], Array | None] | None = None
    """It drives in the policy's place to put the scene back, until it gives None or a takeover has ended.

    It gets the state, and the command that would hold the robot.
    """
    backward: str = ""
    """The instruction, if the episode is to undo the task."""
    conclude: Callable[[Outcome], Outcome] = lambda outcome: outcome
    """Has the last word on the outcome, before the sink gets it."""
