"""A reward that is known from the state, such as for walking. It needs no embeddings and never learns."""

import numpy as np

from robot_rl.core.protocols import StateReward
from robot_rl.core.types import Tick
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.episode_buffer import SKIPPED, EpisodeBuffer


class StateRewardLabeller:
    """Writes a `StateReward` into the replay buffer, for all the ticks that have come at once."""

    def __init__(self, buffer: EpisodeBuffer, reward: StateReward) -> None:
        self._buffer, self._reward = buffer, reward
        self._expected: list[tuple[EpisodeKey, int]] = []

    def expect(self, tick: Tick) -> None:
        self._expected.append(((tick.actor, tick.episode), tick.index))

    def label(self) -> None:
        """The expected ticks, which `EpisodeBuffer` must have by now."""
        episodes = self._buffer.episodes
        due = [
            (episodes[key].rows[index], episodes[key].states.array[index]) for key, index in self._expected
        ]
        self._expected.clear()
        if kept := [(row, state) for row, state in due if row != SKIPPED]:
            rows, states = map(np.array, zip(*kept, strict=True))
            self._buffer.replay.reward(rows, *self._reward.judge(states))
