"""Everything that crosses a socket. Each message is one MessagePack frame, checked as it is decoded."""

from typing import Annotated, Any

import msgspec

from robot_rl.core.bounds import Count, PositiveCount, Share
from robot_rl.core.errors import InputError
from robot_rl.core.limits import ActorName, Channels, Chunk, Frames, Text
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Assessment, Outcome, ResidualLimits, Tick, Timing

PROTOCOL = 2

_RunId = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{1,32}\Z")]
"""It becomes part of a file's name."""


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Refusal(_Message, frozen=True):
    """The answer to a request that cannot be served."""

    reason: str


class Stalled(_Message, frozen=True):
    """For now the learner cannot store anything, or the inference worker gets no chunk from its policy.

    The actor shakes hands again, and repeats what had no answer.
    """

    reason: str


class EncoderWeights(msgspec.Struct, frozen=True):
    """A fitted encoder on its way to an actor, with the settings that are needed to build it."""

    config: dict[str, Any]
    residual: dict[str, Any]
    """The settings of the residual that reads it."""
    safetensors: bytes


class Weights(msgspec.Struct, frozen=True):
    """One version of the residual policy, as the learner sends it to an actor."""

    version: int
    """How many updates the residual has had."""
    safetensors: bytes
    """Empty while the learner's encoder waits for its first fit."""
    encoder: EncoderWeights | None = None
    """The fitted encoder that this residual and later ones read, if the actor has not had it yet."""


class Join(_Message, frozen=True):
    """An actor's handshake with the learner, on each new connection."""

    protocol: int
    actor: ActorName
    spec: RobotSpec
    encoder_version: Text
    lockstep: bool
    run: Text = ""
    connection_id: Count | None = None
    """These two are from an earlier `Welcome`. Without an id, it replaces any actor of the same name."""


class Welcome(_Message, frozen=True):
    """The learner's answer to a `Join`: where the actor is to go on, and with which weights."""

    next_episode: int
    """The actor's first unused episode number."""
    demonstrations_due: int
    """Successful demonstrations that the learner still needs."""
    outcomes: list[Outcome]
    """Those that the learner has from this actor."""
    weights: Weights
    run: _RunId
    connection_id: Count
    replaced: bool = False
    """A newer actor has taken this name. This one may deliver what it has, and must then stop."""
    fitting: bool = False
    max_ticks: PositiveCount | None = None
    limits: ResidualLimits = ResidualLimits()
    need_to_explore: Share = 0.0
    """These four as in an `Ack`."""


class TickReport(_Message, frozen=True):
    """Carries one tick from an actor to the learner, which stores it and answers with an `Ack`."""

    tick: Tick


class OutcomeReport(_Message, frozen=True):
    """Tells the learner how an episode ended, after the last of its ticks."""

    outcome: Outcome


class Amendment(_Message, frozen=True):
    """The operator has changed the verdict on an episode that was reported, or discarded it."""

    outcome: Outcome


class Poll(_Message, frozen=True):
    """Asks for an `Ack` and reports nothing."""

    finished: bool = False
    """The actor has run all its episodes, and waits until they have been fitted to."""


class Ack(_Message, frozen=True):
    """The learner has stored a report. There is one for each, in order."""

    episode: int
    done: bool
    """The guarded done of the reported tick, once the model has earned the right to end episodes."""
    weights: Weights | None
    assessment: Assessment | None = None
    """Of the episode's newest labelled tick, which is an earlier one if the reward model is slow."""
    demonstrations_due: int = 0
    updates: int = 0
    reward_backlog: int = 0
    replaced: bool = False
    fitting: bool = False
    """The actor should wait for a fit before its next episode: for the first, and in lockstep for each.
    One that has finished waits for the last."""
    max_ticks: PositiveCount | None = None
    """The time limit that follows from the demonstrations."""
    limits: ResidualLimits = ResidualLimits()
    need_to_explore: Share = 0.0
    """It sets how far the actor explores."""
    outcome: Outcome | None = None
    """A reported outcome as it was stored, with what the learned done said during the episode."""


class Ping(_Message, frozen=True):
    """Asks what the learner trains, without joining it."""

    protocol: int


class ActorHealth(msgspec.Struct, frozen=True):
    """The learner's figures for one actor, which are a row of `robot-rl status`."""

    name: str
    silent_seconds: float | None
    """None if it has not been heard since the learner started."""
    starts: int
    ticks: int
    repeats: int
    """Ticks that came again and were dropped, since the learner started."""
    episodes: int
    success: float | None
    takeovers: float | None
    """These two are shares of its recent episodes."""
    staleness: int | None
    """The most updates of the residual that its weights were behind by, in its recent ticks."""


class Pong(_Message, frozen=True):
    """The learner's answer to a `Ping`: which robot and run it trains, and how its actors are doing."""

    spec: RobotSpec
    encoder_version: str
    run: _RunId = "0"
    updates: int = 0
    trouble: str = ""
    actors: list[ActorHealth] = []


class Describe(_Message, frozen=True):
    """A client's first message to the inference worker."""

    protocol: int


class Description(_Message, frozen=True):
    """The inference worker's answer to `Describe`: its policy's robot, version and timing."""

    spec: RobotSpec
    version: str
    timing: Timing


class PackedObservation(msgspec.Struct, frozen=True):
    """The frames and state of one observation, as a `ChunkRequest` carries them."""

    pixels: Frames
    """Raw RGB, so that the policy sees exactly what it would see in the actor's process."""
    state: Channels


class ChunkRequest(_Message, frozen=True):
    """A `Query`. Its history comes first among the `moments`."""

    chunk: int
    moments: Annotated[list[PackedObservation], msgspec.Meta(max_length=65)]
    instruction: Text
    future_state: Channels
    lead: Count
    committed: Chunk | None
    frozen: Count


class ChunkReply(_Message, frozen=True):
    """The action chunk that answers the `ChunkRequest` with the same id, in the robot's units."""

    chunk: int
    actions: Chunk
    batch: int
    """How many requests were answered in the same call."""


Message = (
    Refusal
    | Stalled
    | Join
    | Welcome
    | TickReport
    | OutcomeReport
    | Amendment
    | Poll
    | Ack
    | Ping
    | Pong
    | Describe
    | Description
    | ChunkRequest
    | ChunkReply
)

encode = msgspec.msgpack.Encoder().encode
_decoder = msgspec.msgpack.Decoder(Message)


def decode(frame: bytes) -> Message:
    try:
        return _decoder.decode(frame)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"not a robot-rl message: {str(error)[:300]}") from error


def require_protocol(version: int) -> None:
    if version != PROTOCOL:
        raise InputError(
            f"the client speaks protocol {version} and the server {PROTOCOL}; install one version"
        )


def require_encoder(actors: str, learners: str) -> None:
    if actors != learners:
        raise InputError(f"the actor's encoder is {actors} and the learner's {learners}; use one bundle")
