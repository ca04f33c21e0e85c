"""Filling a learner's memory from its store."""

import logging
from collections.abc import Callable

from robot_rl.core.records import vouched_for
from robot_rl.core.types import Array, Tick
from robot_rl.data.store import EpisodeStore
from robot_rl.learner.episode_buffer import EpisodeBuffer
from robot_rl.learner.registry import ActorRegistry

_log = logging.getLogger(__name__)


def load_from_store(
    store: EpisodeStore,
    capacity: int,
    buffer: EpisodeBuffer,
    registry: ActorRegistry,
    take: Callable[[Tick, Array | None], object],
) -> None:
    """Only the demonstrations and the newest `capacity` ticks are read, which bounds the time.

    `take` gets each tick, with its stored embedding if it has one.
    """
    lengths, outcomes = store.lengths(), store.outcomes()
    shown = {(outcome.actor, outcome.episode) for outcome in outcomes if outcome.demonstration}
    shown |= vouched_for(outcomes)
    resets = {(outcome.actor, outcome.episode) for outcome in outcomes if outcome.reset}
    room = capacity
    for key in reversed(lengths):
        registry.count(*key, lengths[key])
        if key in resets:
            buffer.retired[key] = lengths[key]
        elif key not in shown:
            if room <= 0:
                buffer.retired[key] = lengths[key]
            room -= lengths[key]
    for key in [key for key in lengths if key not in buffer.retired]:
        embeddings = store.embeddings(*key)
        for tick in store.episode(*key):
            take(tick, None if embeddings is None else embeddings[tick.index])
    for outcome in outcomes:
        buffer.conclude(outcome)
        registry.conclude(outcome)
    if (share := buffer.thin_simulated()) is not None:
        _log.info("Of the simulated ticks, %.0f%% move enough like the robot to be used", 100 * share)
