"""Ticks and outcomes on their way into the replay buffer: the demonstrations and the newest practice."""

from dataclasses import dataclass, field

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.records import vouched_for
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Outcome, Tick
from robot_rl.data.store import SIMULATED
from robot_rl.learner.embedding import EpisodeKey
from robot_rl.learner.rows import Rows
from robot_rl.policies.fast_path.controller import FittedController, ResidualController
from robot_rl.policies.units import Units
from robot_rl.rl.dynamics_gap import simulated_weights
from robot_rl.rl.replay import ReplayBuffer

SKIPPED = -1
"""The row of a tick that the replay buffer steps over."""
_SLACK = 1.25
"""Making room moves every row, so practice may grow this far past the capacity first."""


@dataclass
class _Episode:
    demonstration: bool
    states: Rows = field(default_factory=Rows)
    bases: Rows = field(default_factory=Rows)
    executed: Rows = field(default_factory=Rows)
    human: list[bool] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    outcome: Outcome | None = None
    unrealistic: Array | bool = False
    """Simulated ticks that are left out, because the real robot would have moved otherwise."""


class EpisodeBuffer:
    """Keeps episodes beside the replay buffer, to rewrite their rows for a new encoder or verdict."""

    def __init__(
        self, spec: RobotSpec, controller: ResidualController, seed: int, replays: bool = True
    ) -> None:
        """Unless it `replays` them, demonstrations teach only the reward model."""
        self._replays = replays
        self._spec, self.controller, self._motion = spec, controller, MotionModel(spec)
        self.episodes: dict[EpisodeKey, _Episode] = {}
        self.retired: dict[EpisodeKey, int] = {}
        """The lengths of those that are only in the store."""
        # On a frozen encoder the residual clones the operator's half of a batch, so that stays theirs.
        policy, fitted = controller.policy, isinstance(controller, FittedController)
        self.replay = ReplayBuffer(policy.inputs, policy.actions, seed, own_successes=fitted)
        self._shown: dict[EpisodeKey, int] = {}
        self._practice = 0

    @property
    def outcomes(self) -> list[Outcome]:
        """Without the discarded and the retired."""
        return [e.outcome for e in self.episodes.values() if e.outcome and not e.outcome.discarded]

    def demonstrated_units(self) -> Units | None:
        ticks = [
            (state, action)
            for episode in map(self.episodes.__getitem__, self._shown)
            for state, action, human in zip(
                episode.states.array, episode.executed.array, episode.human, strict=True
            )
            if human
        ]
        if not ticks:
            return None
        (units := Units(self._spec)).measure(*map(np.array, zip(*ticks, strict=True)))
        return units

    def length(self, key: EpisodeKey) -> int:
        return len(self.episodes[key].rows) if key in self.episodes else self.retired.get(key, 0)

    def is_new(self, tick: Tick, own_features: bool) -> bool:
        """False for a tick that has come before. Refuses one that does not fit.

        Its features do not matter if the learner makes its `own_features`.
        """
        actions = len(self._spec.action)
        sizes = {} if own_features else {"features": self.controller.encoder.size}
        for name, size in (
            sizes | {"state": len(self._spec.state), "base": actions, "executed": actions}
        ).items():
            if (values := getattr(tick, name)) is not None and len(values) != size:
                raise InputError(f"a tick's {name} must have {size} numbers, not {len(values)}")
        expected = self.length((tick.actor, tick.episode))
        if tick.index > expected:
            raise InputError(f"tick {tick.index} of episode {tick.episode} came before tick {expected}")
        return tick.index == expected

    def add(self, tick: Tick, features: Array) -> bool:
        """Take in the next tick of an episode. Returns whether the replay buffer has a row for it."""
        if (key := (tick.actor, tick.episode)) in self.retired:
            self.retired[key] += 1
            return False
        episode = self.episodes.setdefault(key, _Episode(tick.demonstration))
        hold = self._motion.hold(state := np.array(tick.state, np.float32))
        episode.states.append(state)
        episode.bases.append(hold if tick.base is None else np.array(tick.base, np.float32))
        episode.executed.append(hold if tick.executed is None else np.array(tick.executed, np.float32))
        episode.human.append(tick.control == "human")
        episode.rows.append(self._add_row(tick, features, episode))
        if tick.crashed and (row := max(episode.rows)) != SKIPPED:
            self.replay.crash(row)
        self._practice += not episode.demonstration
        return episode.rows[-1] != SKIPPED

    def rewrite(self, key: EpisodeKey, features: Array) -> None:
        """The episode's rows, from the `features` of a new `controller`."""
        episode = self.episodes[key]
        kept = np.array(episode.rows) != SKIPPED
        columns = episode.rows, episode.states.array, episode.bases.array, episode.executed.array
        rows, states, bases, executed = (np.array(column)[kept] for column in columns)
        observed = self.controller.observe(features[kept], states, bases)
        self.replay.rewrite(rows, observed, self.controller.scaled(states, executed))

    def conclude(self, outcome: Outcome) -> None:
        """Again, if the outcome is amended."""
        if not (episode := self.episodes.get(key := (outcome.actor, outcome.episode))):
            return
        episode.outcome, rows = outcome, np.array(episode.rows, np.int64)
        self._shown.pop(key, None)
        if outcome.demonstration and outcome.verdict and not outcome.discarded:
            self._shown[key] = outcome.ticks
        excluded = outcome.discarded or (
            outcome.demonstration and (outcome.verdict is False or not self._replays)
        )
        left_out = np.broadcast_to(episode.unrealistic, rows.shape) | excluded
        self.replay.reconsider(rows[rows != SKIPPED], left_out[rows != SKIPPED])
        if outcome.verdict:
            # What came more than a demonstration's length before the end was probably a detour.
            rows = rows[max(0, outcome.ticks - min(self._shown.values(), default=0)) : -1]
            self.replay.credit(rows[rows != SKIPPED])

    def thin_simulated(self) -> float | None:
        """Keep each simulated tick by the chance that its weight gives. Returns their mean, if any came."""
        ended = [(actor, e) for (actor, _), e in self.episodes.items() if e.outcome and len(e.rows) > 1]
        simulated = [e for actor, e in ended if actor.startswith(SIMULATED)]
        real = [e for actor, e in ended if not actor.startswith(SIMULATED)]
        if not (simulated and real):
            return None
        paths = ([(e.states.array, e.executed.array) for e in some] for some in (real, simulated))
        weights, rng = simulated_weights(*paths), np.random.default_rng(0)
        for episode, weight in zip(simulated, weights, strict=True):
            episode.unrealistic = np.append(rng.random(len(weight)) > weight, False)
            assert episode.outcome
            self.conclude(episode.outcome)
        return float(np.concatenate(weights).mean())

    def make_room(self, capacity: int) -> list[EpisodeKey]:
        """Retire resets and then the oldest practice, but no actor's last episode. Returns what went."""
        if self._practice <= _SLACK * capacity:
            return []
        last, gone = {actor: (actor, number) for actor, number in self.episodes}, []
        kept = vouched_for(self.outcomes) | set(last.values())
        resets = {key for key, episode in self.episodes.items() if episode.outcome and episode.outcome.reset}
        for key, episode in sorted(self.episodes.items(), key=lambda item: item[0] not in resets):
            if self._practice > capacity and not episode.demonstration and key not in kept:
                self.retired[key] = len(self.episodes.pop(key).rows)
                self._practice -= self.retired[key]
                gone.append(key)
        if gone:
            moved = self.replay.keep([r for e in self.episodes.values() for r in e.rows if r != SKIPPED])
            for episode in self.episodes.values():
                episode.rows = moved[episode.rows].tolist()
        return gone

    def _add_row(self, tick: Tick, features: Array, episode: _Episode) -> int:
        # The replay buffer steps over holds, which nobody chose, and a guide's repeats.
        # The last tick stays, for its observation.
        if tick.executed is None or (tick.control in ("hold", "guide") and not tick.last):
            return SKIPPED
        observed = self.controller.observe(features, episode.states.array[-1], episode.bases.array[-1])
        action = self.controller.scaled(episode.states.array[-1], episode.executed.array[-1])
        if not (np.isfinite(observed).all() and np.isfinite(action).all()):
            return SKIPPED
        return self.replay.add(
            (tick.actor, tick.episode), observed, action, tick.control == "human", tick.demonstration
        )
