"""The actor's end of the link to the learner: when it may go on, and which weights it takes."""

import logging
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from robot_rl.actor.outbox import Outbox
from robot_rl.actor.packing import TickPacker
from robot_rl.actor.spools import default_folder, recover_spools, spool_path
from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.spec import require_match
from robot_rl.core.types import Assessment, Images, Outcome, ResidualLimits, Tick
from robot_rl.data.arrays import read_arrays
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.spool import Spool
from robot_rl.policies.fast_path.controller import NumpyResidual, ResidualController, load_controller
from robot_rl.policies.parts import FITTED
from robot_rl.transport.config import LinkConfig
from robot_rl.transport.messages import (
    Ack,
    Amendment,
    Join,
    Message,
    OutcomeReport,
    Ping,
    Poll,
    Pong,
    Weights,
    Welcome,
    encode,
    require_encoder,
)
from robot_rl.transport.sockets import Client

_GLANCE, _FAREWELL = 0.05, 2.0
"""Seconds of one wait for a reply, and for the last replies when closing."""
_MOST_UNPACKED = 30
"""Ticks. A computer too slow for its cameras gets a slow loop, which is noticed, and not a full memory."""
_SPOOL_BYTES = 2**25
"""A spool that is larger is emptied in mid-episode, once the learner has all of it."""
FITTING = "the learner is fitting its models"
_log = logging.getLogger(__name__)


class LearnerLink:
    """Streams ticks out. Done signals and weights come back, and are taken up only when asked."""

    def __init__(
        self, address: str, join: Join, residual: NumpyResidual, patience: float, config: LinkConfig
    ) -> None:
        """Delivers what earlier actors of this name have spooled, and then takes over from them."""
        self._residual, self._lockstep, self._max_staleness = residual, join.lockstep, config.max_staleness
        self._ack, self._episode, self._done_episode = Ack(-1, False, None), -1, -1
        self._refusal: tuple[str, float] | None = None
        """Why weights were refused, and since when none have been good."""
        self._spec, self._packer, self._spooled = join.spec, TickPacker(join.lockstep), 0
        self._coming: Weights | None = None
        """The newest weights, if they have a new encoder, which waits for the end of the episode."""
        self._held_since: float | None = None
        self._poll = Poll()
        self._welcome: Welcome | None = None
        self.assessments: list[Assessment] = []
        """Of the episode that was last sent."""
        connect = partial(Client, address, "learner", patience, config.keys)
        folder = Path(config.spool) if config.spool else default_folder()
        with ExitStack() as stack:
            self._client = stack.enter_context(closing(connect()))
            pong = self._client.ask(Ping(join.protocol), Pong)
            require_match(pong.spec, join.spec, "the learner's bundle")
            require_encoder(join.encoder_version, pong.encoder_version)
            join = replace(join, run=pong.run)
            recover_spools(folder, join, connect)
            self._outbox = Outbox(self._client, join)
            while self._welcome is None:
                self._await_reply()
            self.welcome: Welcome = self._welcome
            if self._refusal:
                raise InputError(self._refusal[0])
            self._spool: Spool = Spool(spool_path(folder, join.run, join.actor, self.welcome.connection_id))
            stack.pop_all()

    @property
    def demonstrations_due(self) -> int:
        return self._ack.demonstrations_due

    @property
    def version(self) -> int:
        """Of the residual that drives."""
        return self._residual.version

    @property
    def max_ticks(self) -> int | None:
        return self._ack.max_ticks

    @property
    def need_to_explore(self) -> float:
        return self._ack.need_to_explore

    @property
    def limits(self) -> ResidualLimits:
        if not self._ack.limits.fit(len(self._spec.action)):
            raise InputError(f"the limits from {self._client.peer} do not fit the robot's actions")
        return self._ack.limits

    def new_controller(self) -> ResidualController | None:
        """Between episodes: a new encoder with its residual, if one has come. Later weights go to that."""
        if not ((weights := self._coming) and (encoder := weights.encoder)):
            return None
        try:
            parts = {
                FITTED: Part(FITTED, encoder.config, read_arrays(encoder.safetensors)),
                "residual": Part("residual", encoder.residual, read_arrays(weights.safetensors)),
            }
            controller = load_controller(Bundle(self._spec, parts), self._residual.config)
        except InputError as error:
            self._refuse("encoder", error)
            return None
        self._residual, self._coming, self._refusal = controller.policy, None, None
        self._residual.version = weights.version
        return controller

    @property
    def staleness(self) -> float:
        """Seconds for which the robot has gone on without an answer that left its weights up to date."""
        return max(self._outbox.age, time.monotonic() - self._refusal[1] if self._refusal else 0.0)

    def overdue(self) -> bool:
        """Whether practice must stop now, even in the middle of an episode."""
        return self._ack.replaced or (not self._lockstep and self.staleness > self._max_staleness)

    def blocked_reason(self, finishing: bool = False) -> str:
        """Between episodes: why the next must wait, if it must. When `finishing`, why the actor must."""
        outbox = self._outbox
        self._receive()
        if self._ack.replaced and not (outbox or finishing):
            raise LinkError(f"another actor of this actor.name has joined {self._client.peer}")
        if self._refusal and not finishing and self.staleness > self._max_staleness:
            raise InputError(f"{self._refusal[0]}; no good weights came within link.max_staleness")
        if (fitting := self._ack.fitting) and not outbox:
            outbox.add(encode(self._poll))
        # An episode that began any later would soon be cut short.
        fresh = outbox.age < self._max_staleness / 2 and not self._ack.replaced
        alone = fresh and not (
            finishing or self._lockstep or outbox.stalled or self.demonstrations_due or fitting
        )
        if not outbox or alone:
            self._held_since = None
            return "" if finishing else self._spool.trouble
        self._held_since = self._held_since or time.monotonic()
        if time.monotonic() - max(outbox.heard, self._held_since) > self._client.patience:
            raise self._client.silence()
        return outbox.stalled or (FITTING if fitting else f"waiting for {self._client.peer}")

    def health(self) -> tuple[int, float, int, int]:
        """Reports not yet acknowledged, seconds of silence over them, updates, and ticks without labels."""
        silence = time.monotonic() - self._outbox.heard if self._outbox else 0.0
        return len(self._outbox), silence, self._ack.updates, self._ack.reward_backlog

    def send(self, tick: Tick, images: Images) -> None:
        if tick.episode != self._episode:
            self._episode, self.assessments = tick.episode, []
        if not (self._outbox or tick.index):
            self._clear_spool()
        self._packer.add(tick, images)
        self._dispatch(0 if self._lockstep else _MOST_UNPACKED)

    def done(self, episode: int) -> bool:
        """Take up what has come back, and say if `episode` is done. Waits only in lockstep."""
        while self._lockstep and self._outbox:
            self._await_reply()
        if not self._lockstep:
            self._receive()
        return self._done_episode == episode

    def catch_up(self) -> None:
        self._receive()

    def finish(self, outcome: Outcome) -> None:
        """Report the outcome, and wait for its acknowledgement if the learner is there to give it."""
        self._report(OutcomeReport(outcome))
        while self._outbox and self._outbox.joined:
            self._await_reply()
        if not self._outbox:
            self._clear_spool()

    def ask_for_last_fit(self) -> None:
        """From now on the link is blocked until the learner has made the refits that are due."""
        self._poll = Poll(finished=True)
        self._outbox.add(encode(self._poll))

    def as_stored(self, outcome: Outcome) -> Outcome:
        """The `outcome` that was just finished, with what the learned done said, if the learner has told."""
        stored = self._ack.outcome
        return (
            stored
            if stored and (stored.actor, stored.episode) == (outcome.actor, outcome.episode)
            else outcome
        )

    def amend(self, outcome: Outcome) -> None:
        self._report(Amendment(outcome))

    def close(self) -> None:
        """After an interrupt reports may still be on their way. Those that do not arrive stay spooled."""
        outbox, began = self._outbox, time.monotonic()
        with suppress(InputError, LinkError), closing(self._client), closing(self._packer):
            self._dispatch(0)
            while outbox and outbox.joined and time.monotonic() - max(began, outbox.heard) < _FAREWELL:
                self._receive(_GLANCE)
        if not outbox:
            self._spool.clear()
        self._spool.close()
        if outbox and self._spool.trouble:
            _log.error("up to %d reports are lost: %s", len(outbox), self._spool.trouble)
        elif outbox:
            _log.warning(
                "%d reports stay in %s; the same command delivers them", len(outbox), self._spool.path
            )

    def _report(self, message: Message) -> None:
        self._dispatch(0)
        self._post(encode(message))

    def _dispatch(self, leaving: int) -> None:
        for frame in self._packer.take(leaving):
            self._post(frame)

    def _post(self, frame: bytes) -> None:
        if not self._outbox and self._spooled > _SPOOL_BYTES:
            self._clear_spool()
        self._outbox.add(frame)
        self._spool.append(frame)
        self._spooled += len(frame)

    def _clear_spool(self) -> None:
        self._spool.clear()
        self._spooled = 0

    def _await_reply(self) -> None:
        if not self._receive(_GLANCE) and time.monotonic() - self._outbox.heard > self._client.patience:
            raise self._client.silence()

    def _receive(self, timeout: float = 0.0) -> bool:
        weights, heard = None, False
        for reply in self._outbox.replies(timeout):
            weights, heard = _newest(weights, reply.weights), True
            if isinstance(reply, Welcome):
                self._welcome = reply
                shared = "demonstrations_due", "replaced", "fitting", "max_ticks", "limits", "need_to_explore"
                self._ack = replace(self._ack, **{name: getattr(reply, name) for name in shared})
                continue
            self._ack = reply
            if reply.assessment and reply.episode == self._episode:
                self.assessments.append(reply.assessment)
            if reply.done:
                self._done_episode = reply.episode
        if weights and (weights.encoder or self._coming):
            self._coming = _newest(self._coming, weights)
        elif weights and weights.safetensors:
            self._swap(weights)
        return heard

    def _swap(self, weights: Weights) -> None:
        """All of them or none."""
        try:
            self._residual.load(read_arrays(weights.safetensors), weights.version)
            self._refusal = None
        except InputError as error:
            self._refuse("residual", error)

    def _refuse(self, what: str, error: InputError) -> None:
        cause = f"refused the {what} from {self._client.peer}: {error}"
        if not self._refusal:
            _log.warning("%s; version %d stays", cause, self._residual.version)
        self._refusal = cause, self._refusal[1] if self._refusal else time.monotonic()


def _newest(earlier: Weights | None, later: Weights | None) -> Weights | None:
    """An encoder is sent once, and every later residual needs it."""
    return replace(later, encoder=later.encoder or earlier.encoder) if earlier and later else later or earlier
