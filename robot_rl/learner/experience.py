"""Ticks and outcomes on their way into replay."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Outcome, Tick
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.replay import Replay
from robot_rl.policies.residual import ResidualPolicy

SKIPPED = -1
"""The row of a tick that replay steps over."""


@dataclass
class _Episode:
    states: list[list[float]] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    outcome: Outcome | None = None


class Experience:
    def __init__(self, spec: RobotSpec, policy: ResidualPolicy, seed: int, replays: bool = True) -> None:
        """Unless it `replays` them, demonstrations teach only the reward model."""
        self._replays = replays
        self._spec, self._policy, self._motion = spec, policy, MotionModel(spec)
        self.episodes: dict[EpisodeKey, _Episode] = defaultdict(_Episode)
        self.replay = Replay(policy.inputs, policy.actions, seed)

    @property
    def outcomes(self) -> list[Outcome]:
        """Without the discarded."""
        return [e.outcome for e in self.episodes.values() if e.outcome and not e.outcome.discarded]

    def is_new(self, tick: Tick) -> bool:
        """False for a tick that has come before. Refuses one that does not fit."""
        actions = len(self._spec.action)
        sizes = {"features": self._policy.features, "state": len(self._spec.state)}
        for name, size in (sizes | {"base": actions, "executed": actions}).items():
            if (values := getattr(tick, name)) is not None and len(values) != size:
                raise InputError(f"a tick's {name} must have {size} numbers, not {len(values)}")
        expected = len(self.episodes[tick.actor, tick.episode].rows)
        if not 0 <= tick.index <= expected:
            raise InputError(f"tick {tick.index} of episode {tick.episode} came before tick {expected}")
        return tick.index == expected

    def add(self, tick: Tick) -> bool:
        """Take in the next tick of an episode. Returns whether replay has a row for it."""
        episode = self.episodes[tick.actor, tick.episode]
        episode.states.append(tick.state)
        episode.rows.append(self._add_row(tick))
        return episode.rows[-1] != SKIPPED

    def conclude(self, outcome: Outcome) -> None:
        """Again, if the outcome is amended."""
        episode = self.episodes[outcome.actor, outcome.episode]
        episode.outcome, rows = outcome, np.array(episode.rows, np.int64)
        excluded = outcome.discarded or (outcome.demonstration and not self._replays)
        self.replay.reconsider(rows[rows != SKIPPED], excluded)
        if outcome.verdict:
            # What came more than a demonstration's length before the end was probably a detour.
            brisk = min((o.ticks for o in self.outcomes if o.demonstration and o.verdict), default=0)
            rows = rows[max(0, outcome.ticks - brisk) : -1]
            self.replay.credit(rows[rows != SKIPPED])

    def _add_row(self, tick: Tick) -> int:
        # Replay steps over holds, which nobody chose, and a guide's repeats.
        # The last tick stays, for its observation.
        if tick.executed is None or (tick.control in ("hold", "guide") and not tick.last):
            return SKIPPED
        state = np.array(tick.state, np.float32)
        base = self._motion.hold(state) if tick.base is None else np.array(tick.base)
        observed = self._policy.observe(np.array(tick.features), state, base)
        action = self._policy.scaling.action(np.array(tick.executed))
        if not (np.isfinite(observed).all() and np.isfinite(action).all()):
            return SKIPPED
        return self.replay.add(
            (tick.actor, tick.episode), observed, action, tick.control == "human", tick.demonstration
        )
