"""A reward that is known from the state: it labels each tick as it comes, and never learns."""

import numpy as np

from robot_rl.core.protocols import RewardModel, StateReward
from robot_rl.core.types import Array, LabelledEpisode, Outcome, Tick
from robot_rl.data.bundle import Bundle, Part
from robot_rl.data.store import Label
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.experience import SKIPPED, Experience
from robot_rl.learner.labelling import RewardFit


class Scorer:
    """To the learner it is a `Labeller` that has been fitted once and has no verdicts to learn from."""

    slow, follows, backlog = False, False, 0

    def __init__(self, experience: Experience, reward: StateReward) -> None:
        self._experience, self._reward, self.version = experience, reward, 1
        self._expected: list[tuple[EpisodeKey, int]] = []

    def expect(self, tick: Tick, embedding: Array | None = None) -> None:
        self._expected.append(((tick.actor, tick.episode), tick.index))

    def collect(self) -> list[Label]:
        episodes = self._experience.episodes
        due = [(episodes[key].rows[index], episodes[key].states[index]) for key, index in self._expected]
        self._expected.clear()
        if kept := [(row, state) for row, state in due if row != SKIPPED]:
            rows, states = map(np.array, zip(*kept, strict=True))
            self._experience.replay.reward(rows, *self._reward.judge(states))
        return []

    def embedded(self, key: EpisodeKey) -> Array | None:
        return None

    def forget(self, keys: list[EpisodeKey]) -> None:
        pass

    def done(self, key: EpisodeKey) -> bool:
        return False

    def newest(self, key: EpisodeKey) -> int | None:
        return None

    def label(self, key: EpisodeKey) -> list[Label]:
        return []

    def rewrite(self, key: EpisodeKey, features: Array) -> None:
        pass

    def with_done(self, outcome: Outcome) -> Outcome:
        return outcome

    def judged(self) -> dict[EpisodeKey, LabelledEpisode]:
        return {}

    def plan(self) -> RewardFit:
        return lambda encoder, features: None

    def adopt(self, model: RewardModel | None) -> None:
        pass

    def parts(self) -> dict[str, Part]:
        return {}

    def restore(self, checkpoint: Bundle) -> None:
        pass

    def close(self) -> None:
        pass
