"""Who has reported to the learner: each actor's connections, outcomes and health."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome
from robot_rl.transport.messages import ActorHealth

RECENT = 20
"""Episodes in a success rate."""
_LATE, _LATEST = "~", 500


@dataclass
class _Actor:
    firsts: list[int] = field(default_factory=list)
    """The first episode under each connection id. Each process that takes this name gets a new id."""
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    next_episode: int = 0
    ticks: int = 0
    practised: int = 0
    repeats: int = 0
    heard: float | None = None
    staleness: deque[int] = field(default_factory=lambda: deque(maxlen=1000))


class ActorRegistry:
    """Numbers each actor's connections and episodes, and keeps the counts that `status` shows."""

    def __init__(self, connection_ids: Iterable[tuple[str, int]]) -> None:
        """`connection_ids` gives the actor and the first episode of each stored connection, oldest first."""
        self._actors: dict[str, _Actor] = defaultdict(_Actor)
        self._outcomes: dict[tuple[str, int], Outcome] = {}
        for actor, first in connection_ids:
            self._actors[actor].firsts.append(first)
        self.ticks = 0
        self.episodes = self.demonstrations = 0
        """Those that are not discarded; of demonstrations, only those an operator calls a success."""

    def begin_connection(self, name: str) -> int:
        if _LATE in name:
            raise InputError(f"actor.name must not contain {_LATE}")
        actor = self._actors[name]
        actor.firsts.append(self.next_episode(name))
        return len(actor.firsts) - 1

    def has_connection(self, name: str, connection_id: int) -> bool:
        return name in self._actors and connection_id < len(self._actors[name].firsts)

    def replaced(self, name: str, connection_id: int) -> bool:
        return self.has_connection(name, connection_id + 1)

    def filed_under(self, name: str, connection_id: int, episode: int) -> str:
        """An episode whose number went to a successor before the learner saw it gets an actor of its own."""
        taken = self.replaced(name, connection_id) and episode >= self._actors[name].firsts[connection_id + 1]
        return f"{name}{_LATE}{connection_id}" if taken else name

    def next_episode(self, name: str) -> int:
        return self._actors[name].next_episode

    def outcomes(self, name: str) -> list[Outcome]:
        return list(self._actors[name].outcomes.values())

    def hear(self, name: str) -> None:
        self._actors[name].heard = time.monotonic()

    def count(self, name: str, episode: int, ticks: int = 1) -> None:
        actor, self.ticks = self._actors[name], self.ticks + ticks
        actor.ticks, actor.next_episode = actor.ticks + ticks, max(actor.next_episode, episode + 1)

    def outcome(self, key: tuple[str, int]) -> Outcome | None:
        return self._outcomes.get(key)

    def count_repeat(self, name: str) -> None:
        self._actors[name].repeats += 1

    def note_staleness(self, name: str, updates: int) -> None:
        self._actors[name].staleness.append(max(0, updates))

    def conclude(self, outcome: Outcome) -> None:
        """Again, if the outcome is amended."""
        key = outcome.actor, outcome.episode
        for each, sign in ((self._outcomes.get(key), -1), (outcome, 1)):
            if each and not each.discarded:
                self.episodes += sign
                self._actors[each.actor].practised += sign * (each.counts and not each.demonstration)
                self.demonstrations += sign * (each.demonstration and bool(each.operator_verdict))
        self._outcomes[key] = self._actors[outcome.actor].outcomes[outcome.episode] = outcome

    def all_outcomes(self) -> list[Outcome]:
        return list(self._outcomes.values())

    def latest(self) -> list[Outcome]:
        """Enough of the newest outcomes that an operator has judged for any record, oldest first."""
        judged = (o for o in reversed(self._outcomes.values()) if o.operator_verdict is not None)
        return list(islice(judged, _LATEST))[::-1]

    def recent(self) -> list[Outcome]:
        """The whole fleet's last practice episodes that have a verdict."""
        return _recent(reversed(self._outcomes.values()))

    def health(self, name: str) -> ActorHealth:
        actor = self._actors[name]
        recent = _recent(reversed(actor.outcomes.values()))
        return ActorHealth(
            name=name,
            silent_seconds=None if actor.heard is None else round(time.monotonic() - actor.heard, 1),
            starts=len(actor.firsts),
            ticks=actor.ticks,
            repeats=actor.repeats,
            episodes=actor.practised,
            success=success(recent),
            takeovers=sum(outcome.human_ticks > 0 for outcome in recent) / len(recent) if recent else None,
            staleness=max(actor.staleness, default=None),
        )

    def fleet(self) -> list[ActorHealth]:
        return [self.health(name) for name, actor in sorted(self._actors.items()) if actor.firsts]


def success(outcomes: list[Outcome]) -> float | None:
    return sum(outcome.unassisted_success for outcome in outcomes) / len(outcomes) if outcomes else None


def _recent(newest_first: Iterable[Outcome]) -> list[Outcome]:
    judged = (
        o for o in newest_first if not (o.demonstration or o.discarded or o.backward or o.verdict is None)
    )
    return list(islice(judged, RECENT))
