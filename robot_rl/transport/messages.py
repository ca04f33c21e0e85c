"""Everything that crosses a socket. Each message is one MessagePack frame, checked as it is decoded."""

import msgspec

from robot_rl.core.bounds import Count
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Assessment, Outcome, Tick, Timing

PROTOCOL = 1


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Refusal(_Message, frozen=True):
    """The answer to a request that cannot be served."""

    reason: str


class Weights(msgspec.Struct, frozen=True):
    version: int
    """How many updates the residual has had."""
    safetensors: bytes


class Join(_Message, frozen=True):
    """An actor's first message to the learner."""

    protocol: int
    actor: str
    spec: RobotSpec
    encoder_version: str
    lockstep: bool


class Welcome(_Message, frozen=True):
    next_episode: int
    """The actor's first unused episode number."""
    demonstrations_due: int
    """Successful demonstrations that the learner still needs."""
    outcomes: list[Outcome]
    """Those that the learner has from this actor."""
    weights: Weights


class TickReport(_Message, frozen=True):
    tick: Tick


class OutcomeReport(_Message, frozen=True):
    outcome: Outcome


class Amendment(_Message, frozen=True):
    """The operator has changed the verdict on an episode that was reported, or discarded it."""

    outcome: Outcome


class Ack(_Message, frozen=True):
    """The learner has stored a report. There is one for each, in order."""

    episode: int
    done: bool
    """The guarded done of the reported tick."""
    weights: Weights | None
    assessment: Assessment | None = None
    """Of the episode's newest labelled tick, which is an earlier one if the reward model is slow."""
    demonstrations_due: int = 0
    updates: int = 0
    reward_backlog: int = 0


class Ping(_Message, frozen=True):
    """Asks what the learner trains, without joining it."""

    protocol: int


class Pong(_Message, frozen=True):
    spec: RobotSpec
    encoder_version: str


class Describe(_Message, frozen=True):
    """A client's first message to the inference worker."""

    protocol: int


class Description(_Message, frozen=True):
    spec: RobotSpec
    version: str
    timing: Timing


class Moment(msgspec.Struct, frozen=True):
    pixels: dict[str, bytes]
    """Raw RGB, so that the policy sees exactly what it would see in the actor's process."""
    state: list[float]


class ChunkRequest(_Message, frozen=True):
    """A `Query`. Its history comes first among the `moments`."""

    chunk: int
    moments: list[Moment]
    instruction: str
    future_state: list[float]
    lead: Count
    committed: list[list[float]] | None
    frozen: Count


class ChunkReply(_Message, frozen=True):
    chunk: int
    actions: list[list[float]]
    batch: int
    """How many requests were answered in the same call."""


Message = (
    Refusal
    | Join
    | Welcome
    | TickReport
    | OutcomeReport
    | Amendment
    | Ack
    | Ping
    | Pong
    | Describe
    | Description
    | ChunkRequest
    | ChunkReply
)

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Message).decode
