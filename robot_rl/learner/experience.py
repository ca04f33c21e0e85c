"""Ticks on their way into replay, and the labels that the reward model gives them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import RewardModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, LabelledEpisode, Outcome, Tick
from robot_rl.data.frames import decode_frames
from robot_rl.data.store import Label
from robot_rl.learner.replay import Replay
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.reward_models.shaping import DoneGuard

_SKIPPED = -1


@dataclass
class _Episode:
    embeddings: list[Array] = field(default_factory=list)
    states: list[list[float]] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    outcome: Outcome | None = None


class Experience:
    def __init__(
        self, spec: RobotSpec, policy: ResidualPolicy, model: RewardModel, guard: DoneGuard, seed: int
    ) -> None:
        self._spec, self._policy, self.model, self._guard = spec, policy, model, guard
        self._motion = MotionModel(spec)
        self._episodes: dict[tuple[str, int], _Episode] = defaultdict(_Episode)
        self.replay = Replay(policy.inputs, policy.actions, seed)
        self.outcomes: list[Outcome] = []
        self.reward_version = 0
        """How many times the reward model has been fitted. At 0 nothing is labelled."""

    def embed(self, tick: Tick) -> Array:
        """The reward model's view of `tick`. Refuses a tick that does not fit, before anything is kept."""
        actions = len(self._spec.action)
        sizes = {"features": self._policy.features, "state": len(self._spec.state)}
        for name, size in (sizes | {"base": actions, "executed": actions}).items():
            if (values := getattr(tick, name)) is not None and len(values) != size:
                raise InputError(f"a tick's {name} must have {size} numbers, not {len(values)}")
        expected = len(self._episodes[tick.actor, tick.episode].rows)
        if not 0 <= tick.index <= expected:
            raise InputError(f"tick {tick.index} of episode {tick.episode} came before tick {expected}")
        return self.model.embed(decode_frames(self._spec, tick.frames), tick.instruction)

    def add(self, tick: Tick, embedding: Array) -> bool:
        """Take in the next tick of an episode. Returns whether replay has a row for it."""
        episode = self._episodes[tick.actor, tick.episode]
        episode.embeddings.append(embedding)
        episode.states.append(tick.state)
        episode.rows.append(self._add_row(tick))
        return episode.rows[-1] != _SKIPPED

    def _add_row(self, tick: Tick) -> int:
        # Nobody chose a hold, so replay steps over it. The last tick stays, for its observation.
        if tick.executed is None or (tick.control == "hold" and not tick.last):
            return _SKIPPED
        state = np.array(tick.state, np.float32)
        base = self._motion.hold(state) if tick.base is None else np.array(tick.base)
        observed = self._policy.observe(np.array(tick.features), state, base)
        action = self._policy.scaling.action(np.array(tick.executed))
        if not (np.isfinite(observed).all() and np.isfinite(action).all()):
            return _SKIPPED
        return self.replay.add(
            (tick.actor, tick.episode), observed, action, tick.control == "human", tick.demonstration
        )

    def conclude(self, outcome: Outcome) -> None:
        self._episodes[outcome.actor, outcome.episode].outcome = outcome
        self.outcomes.append(outcome)

    def label(self, actor: str, number: int, first: int = 0) -> list[Label]:
        """Label an episode's ticks from `first` on, in replay, and return the labels."""
        episode = self._episodes[actor, number]
        if not self.reward_version or first >= len(episode.rows):
            return []
        context = max(0, first - self._guard.frames + 1)
        progress, sure = self.model.score(np.array(episode.embeddings[context:]), episode.embeddings[0])
        # A robot that is held still shows one frame many times, which is no further evidence.
        moving = np.array(episode.rows[context:]) != _SKIPPED
        done = self._guard(sure * moving, np.array(episode.states[context:]))
        progress, done, rows = (
            progress[first - context :],
            done[first - context :],
            np.array(episode.rows[first:]),
        )
        kept = rows != _SKIPPED
        self.replay.label(rows[kept], progress[kept], done[kept])
        scores = enumerate(zip(progress.tolist(), done.tolist(), strict=True), first)
        return [(actor, number, index, value, flag, self.reward_version) for index, (value, flag) in scores]

    def relabel(self) -> Iterator[Label]:
        for actor, number in self._episodes:
            yield from self.label(actor, number)

    def fit(self) -> None:
        """Fit the reward model to every episode that has a verdict. Labels are stale until `relabel`."""
        self.model.fit(
            [
                LabelledEpisode(
                    np.array(episode.embeddings), outcome.verdict, outcome.demonstration, outcome.terminated
                )
                for episode in self._episodes.values()
                if episode.embeddings and (outcome := episode.outcome) and outcome.verdict is not None
            ]
        )
        self.reward_version += 1
