"""The learner's side of the protocol: it admits actors, and acknowledges what is on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.spec import require_match
from robot_rl.core.types import Assessment, Outcome, Tick
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.service import Learner
from robot_rl.transport.messages import (
    Ack,
    Amendment,
    Join,
    Message,
    OutcomeReport,
    Ping,
    Poll,
    Pong,
    Refusal,
    Stalled,
    TickReport,
    Weights,
    Welcome,
    require_encoder,
    require_protocol,
)


@dataclass
class _Peer:
    actor: str
    connection_id: int
    lockstep: bool
    finished: bool = False
    version: int = 0
    rollbacks: int = 0
    encoder: str = ""
    """These three are the learner's, as of the last weights that it got."""
    stalled: str = ""
    """Once a report is turned away, so are those behind it, or they would arrive out of order."""


@dataclass(frozen=True)
class _Taken:
    peer: _Peer
    key: EpisodeKey
    tick: bool


class LearnerServer:
    """Passes actors' reports to the `Learner`, and replies with the done signal and new weights."""

    def __init__(self, learner: Learner, publish_every: int) -> None:
        self.learner, self._publish_every = learner, publish_every
        self._registry, self._writes = learner.registry, learner.writes
        self._peers: dict[bytes, _Peer] = {}

    def respond(self, client: bytes, message: Message) -> Message:
        [reply] = self.respond_together([(client, message)])
        if isinstance(reply, Refusal):
            raise InputError(reply.reason)
        return reply

    def respond_together(self, requests: Sequence[tuple[bytes, Message]]) -> list[Message]:
        """One sync and one labelling serve them all, so a learner that falls behind gets faster."""
        replies = [self._hear(*request) for request in requests]
        self.learner.settle()
        assess = cache(self.learner.assess)
        return [self._acknowledge(reply, assess) if isinstance(reply, _Taken) else reply for reply in replies]

    def _hear(self, client: bytes, message: Message) -> Message | _Taken:
        learner = self.learner
        try:
            if isinstance(message, Ping):
                require_protocol(message.protocol)
                figures = learner.updates, self._writes.trouble, self._registry.fleet()
                return Pong(learner.spec, learner.encoder_version, learner.run, *figures)
            if isinstance(message, Join):
                return self._welcome(client, message)
            if not isinstance(message, TickReport | OutcomeReport | Amendment | Poll):
                raise InputError(f"this is a learner, which does not take {type(message).__name__}")
            if client not in self._peers:
                raise InputError("this actor has not joined this learner")
            return self._take(self._peers[client], message)
        except InputError as error:
            return Refusal(str(error))

    def work(self) -> bool:
        return self.learner.work()

    def _welcome(self, client: bytes, join: Join) -> Welcome | Stalled:
        learner, registry, name = self.learner, self._registry, join.actor
        require_protocol(join.protocol)
        require_match(learner.spec, join.spec, "the learner's bundle")
        require_encoder(join.encoder_version, learner.encoder_version)
        if join.connection_id is not None and not (
            join.run == learner.run and registry.has_connection(name, join.connection_id)
        ):
            raise InputError("it has another run than the one that this actor joined")
        connection_id = join.connection_id
        if connection_id is None and not self._writes.trouble:
            connection_id = learner.begin_connection(name)
        if connection_id is None or self._writes.trouble:
            return Stalled(self._writes.trouble)
        self._forget(name, connection_id)
        peer = self._peers[client] = _Peer(name, connection_id, join.lockstep)
        registry.hear(name)
        return Welcome(
            next_episode=registry.next_episode(name),
            demonstrations_due=learner.demonstrations_due,
            outcomes=registry.outcomes(name),
            weights=self._weights(peer),
            run=learner.run,
            connection_id=connection_id,
            replaced=registry.replaced(name, connection_id),
            fitting=learner.holds_up(join.lockstep),
            max_ticks=learner.defaults.max_ticks,
            limits=learner.defaults.limits,
            need_to_explore=learner.need_to_explore,
        )

    def _forget(self, name: str, connection_id: int) -> None:
        """Drop this id's oldest clients. It has two when a successor delivers a live actor's spool."""
        clients = [
            client
            for client, peer in self._peers.items()
            if (peer.actor, peer.connection_id) == (name, connection_id)
        ]
        for client in clients[:-7]:
            del self._peers[client]

    def _take(self, peer: _Peer, report: TickReport | OutcomeReport | Amendment | Poll) -> _Taken | Stalled:
        learner = self.learner
        self._registry.hear(peer.actor)
        peer.stalled = peer.stalled or self._writes.trouble
        if peer.stalled:
            return Stalled(peer.stalled)
        if isinstance(report, Poll):
            peer.finished = report.finished
            if peer.finished:
                learner.start_due_refit()
            return _Taken(peer, (peer.actor, -1), tick=False)
        while peer.lockstep and learner.work():
            pass
        if isinstance(report, TickReport):
            learner.take_tick(tick := self._filed(peer, report.tick))
            return _Taken(peer, (tick.actor, tick.episode), tick=True)
        outcome = self._filed(peer, report.outcome)
        if isinstance(report, Amendment):
            learner.amend(outcome, peer.lockstep)
        else:
            learner.take_outcome(outcome, peer.lockstep)
        return _Taken(peer, (outcome.actor, outcome.episode), tick=False)

    def _acknowledge(
        self, taken: _Taken, assess: Callable[[EpisodeKey], tuple[bool, Assessment | None]]
    ) -> Ack | Stalled:
        learner, peer = self.learner, taken.peer
        peer.stalled = peer.stalled or self._writes.trouble
        if peer.stalled:
            return Stalled(peer.stalled)
        done, assessment = assess(taken.key) if taken.tick else (False, None)
        lag = self._publish_every if taken.tick else 1
        due = learner.publisher.version >= peer.version + lag or learner.publisher.rollbacks > peer.rollbacks
        weights = self._weights(peer) if due or learner.publisher.encoder != peer.encoder else None
        health = learner.demonstrations_due, learner.updates, learner.reward_backlog
        replaced = self._registry.replaced(peer.actor, peer.connection_id)
        return Ack(
            taken.key[1],
            done,
            weights,
            assessment,
            *health,
            replaced,
            learner.holds_up(peer.lockstep or peer.finished),
            learner.defaults.max_ticks,
            learner.defaults.limits,
            learner.need_to_explore,
            None if taken.tick else self._registry.outcome(taken.key),
        )

    def _filed[Record: (Tick, Outcome)](self, peer: _Peer, record: Record) -> Record:
        if record.actor != peer.actor:
            raise InputError(f"the actor {peer.actor!r} cannot report for {record.actor!r}")
        name = self._registry.filed_under(peer.actor, peer.connection_id, record.episode)
        return record if name == record.actor else replace(record, actor=name)

    def _weights(self, peer: _Peer) -> Weights:
        weights = self.learner.publisher.weights()
        peer.version, peer.rollbacks = weights.version, self.learner.publisher.rollbacks
        known, peer.encoder = peer.encoder, self.learner.publisher.encoder
        return replace(weights, encoder=None) if known == peer.encoder else weights
