"""The values that pass between robot, operator, policy and learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from robot_rl.core.bounds import Count, Share
from robot_rl.core.limits import Channels, Features, Frames, Text, TickCount

type Array = NDArray[Any]
type Images = Mapping[str, NDArray[np.uint8]]
"""RGB frames of shape (height, width, 3), by camera name."""

Control = Literal["policy", "human", "guide", "hold"]
"""Who chose a tick's command. A `guide` repeats an earlier episode's, and `hold` keeps the robot still."""
Test = Literal["", "start", "latest"]
"""Which policy a test episode tries, with no noise and no help: the run's first, or its newest."""
Judge = Literal["operator", "model"]
"""Who gave a verdict: a person or the script that stands for one, or else the learned done."""
_NO_CRASH = {
    *("speed", "workspace", "robot_limit", "invalid_action", "non_finite_state", "stale_observation"),
    *("bad_frame", "frozen_frame", "stalled", "truncated"),
}
"""The safety layer's violations, and an environment's own time limit."""


@dataclass(frozen=True)
class Observation:
    """What the robot senses at one tick, with the instruction that it is to follow."""

    images: Images
    state: Array
    """float32, in the order and units of the robot's spec."""
    instruction: str
    captured_at: float
    """When the oldest part of this was captured, in seconds on the actor's clock."""
    ended: str = ""
    """Why the robot itself ends the episode, such as `fell` or `reflex`. Its next `reset` recovers."""
    busy: str = ""
    """Why the robot needs a moment, as while a slow hand closes. It is held, and the episode's time waits."""


@dataclass(frozen=True)
class Query:
    """What a policy is asked for one chunk."""

    observation: Observation
    future_state: Array
    """The state in which the chunk's first action will run."""
    lead: int = 0
    """Ticks from the observation to that action."""
    earlier: tuple[Observation, ...] = ()
    """The policy's `history`: the ticks before `observation`, oldest first."""
    committed: Array | None = None
    """In `rtc` only: the actions still queued, from the observation's tick on. The chunk should join them."""
    frozen: int = 0
    """So many of `committed` will have run before the chunk arrives."""


class Timing(msgspec.Struct, frozen=True):
    """How a policy can be scheduled."""

    horizon: Annotated[int, msgspec.Meta(ge=1)]
    """How many ticks of a chunk it is meant to run without looking again."""
    trained_delay: Annotated[int, msgspec.Meta(ge=0)] = 0
    """The largest `lead` that it was trained for."""
    history: Annotated[int, msgspec.Meta(ge=0, le=64)] = 0
    """How many earlier observations it needs."""
    rtc: bool = False
    """Whether it heeds `committed`."""


@dataclass(frozen=True)
class TeleopInput:
    """What the operator's device asks for at one tick: an intervention, the episode's end or nothing."""

    action: Array | None = None
    """A command in the robot's units while the operator has taken over, else None."""
    end_episode: bool = False
    offered: bool = False
    """The device always has an `action`, as a leader arm does. It drives only while the console's takeover
    is held, or in a demonstration, and then from where the robot is."""
    lost: bool = False
    """The device is unplugged or silent. If it was driving, the robot is held until the operator is back."""
    axes: Sequence[float] | None = None
    """The stick behind `action`, each -1..1, if there is one. It is what steers a `Steered` robot."""


@dataclass(frozen=True)
class LabelledEpisode:
    """An episode as a reward model learns from it."""

    embeddings: Array
    """One row a frame, in time order."""
    success: bool
    """The operator's verdict on the last frame."""
    demonstration: bool
    """The operator drove throughout, and stopped soon after the task was done."""
    terminated: bool = False
    """The learned done ended it."""
    mismatched: bool = False
    """It was embedded under the instruction of another task, which it does nothing for."""
    taught: Array | None = None
    """A larger model's progress and done for each frame, of shape (frames, 2), NaN where it gave none."""
    rate_hz: float = 10.0
    """Of its rows."""
    done_at: int | None = None
    """The frame at which the learned done first fired. The robot may have heard of it much later."""
    timed_out: bool = False
    """The time limit ended it, so the task may have been done for long."""


class Tick(msgspec.Struct, frozen=True, kw_only=True):
    """One observation and the command that answered it. Actions are in the robot's units.

    An episode's last tick is `terminated` or `truncated`. It carries the final observation, and
    its command is a hold.
    """

    actor: Text
    episode: Count
    index: TickCount
    """Counts from 0 within the episode; with `actor` and `episode` it identifies the tick."""
    demonstration: bool
    instruction: Text
    captured_at: float
    executed_at: float
    frames: Frames
    """JPEG, by camera name."""
    features: Features
    state: Channels
    chunk: int | None
    """The chunk that `base` comes from, or None if the queue was empty."""
    chunk_age: int | None
    """Ticks since the observation that the chunk was computed from."""
    base: Channels | None
    residual: Channels | None
    human: Channels | None
    executed: Channels | None
    """What was really sent, after the safety layer. None if nothing was."""
    control: Control
    violations: Annotated[list[Text], msgspec.Meta(max_length=64)]
    terminated: bool
    truncated: bool
    policy_version: Text
    encoder_version: Text
    residual_version: Count

    @property
    def last(self) -> bool:
        return self.terminated or self.truncated

    @property
    def crashed(self) -> bool:
        """Whether the robot itself ended the episode here, as by a reflex, a fall or too much force."""
        return self.last and not _NO_CRASH.issuperset(self.violations)


class Outcome(msgspec.Struct, frozen=True):
    """How an episode ended, as far as the robot and its operator can know."""

    actor: Text
    episode: Count
    demonstration: bool
    ticks: TickCount
    """Commands before the last tick."""
    human_ticks: TickCount
    terminated: bool
    """The learned done ended it, not the time limit or the operator."""
    verdict: bool | None
    guided_ticks: TickCount = 0
    discarded: bool = False
    """By the operator, for a `fault`, or as a `reset`. Its ticks are stored, and nothing learns from them."""
    test: Test = ""
    operator_ended: bool = False
    interrupted: bool = False
    """Reset or Stop came before a verdict. Its ticks are still learned from."""
    done_at: TickCount | None = None
    """The tick at which the learned done first fired, whether or not it could end the episode."""
    done_early: bool = False
    """It fired long before the end, and then took it back. The learner fills in these two."""
    fault: Text = ""
    """What went wrong with a sensor, a motor or the computer, if that spoiled the episode."""
    judge: Judge = "operator"
    """Who gave the `verdict`."""
    done_probability: Share | None = None
    """The most that the learned done held for `done.frames` frames running. The learner fills it in."""
    reset: bool = False
    """A script or a recording drove, to put the scene back. Such an episode is also `discarded`."""
    backward: bool = False
    """Its instruction was to undo the task, so it counts in no success rate."""
    call: Text = ""
    """Why unattended practice called for a person after this episode, if it did."""
    final_state: Channels = []
    """The robot's state at the last tick."""

    @property
    def operator_verdict(self) -> bool | None:
        """The verdict, unless it is only the model's."""
        return self.verdict if self.judge == "operator" else None

    @property
    def done_right(self) -> bool:
        return self.done_at is not None and not self.done_early and bool(self.operator_verdict)

    @property
    def counts(self) -> bool:
        """Whether it is one of the episodes that a job was asked for. Otherwise another takes its place."""
        return not (self.discarded or (self.interrupted and self.verdict is None))

    @property
    def false_done(self) -> bool:
        return self.terminated and self.operator_verdict is False

    @property
    def unassisted_success(self) -> bool:
        return bool(self.verdict) and self.human_ticks == self.guided_ticks == 0


class ResidualLimits(msgspec.Struct, frozen=True):
    """How far practice may depart from the base policy, for each action and in its units.

    Where one is None, the policy's own holds.
    """

    correction: Channels | None = None
    noise: Channels | None = None
    """The exploration's standard deviation."""

    def fit(self, actions: int) -> bool:
        given = (values for values in (self.correction, self.noise) if values is not None)
        return all(len(values) == actions and all(0 <= v < np.inf for v in values) for values in given)

    def under(self, other: "ResidualLimits") -> "ResidualLimits":
        """The smaller of the two corrections, and this noise if there is one."""
        bounds = [each.correction for each in (self, other) if each.correction]
        return ResidualLimits(np.min(bounds, axis=0).tolist() if bounds else None, self.noise or other.noise)


class Assessment(msgspec.Struct, frozen=True):
    """What the learner makes of one tick."""

    index: int
    progress: float
    value: float
    """The critics' mean, with the shaping taken out: about the discounted chance of done."""
    disagreement: float
    """Their standard deviation."""
    done: float = 0.0
    """The learned done's probability, before any guard."""
