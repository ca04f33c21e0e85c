"""What the encoder is fitted to: episodes as arrays, and the labels that hindsight gives each tick."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robot_rl.core.records import STUCK, usual_length
from robot_rl.core.types import Array
from robot_rl.data.pictures import PictureFile
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.encoders.language import hashed
from robot_rl.policies.parts import FUTURE_S
from robot_rl.policies.units import Units
from robot_rl.reward_models.training.targets import DONE_S
from robot_rl.rl.layouts import layout_labels

_AT_A_TIME = 64
_SHARES = {"imitated": 26, "succeeded": 3, "finished": 2, "failed": 8}
"""How a batch is drawn. It is by ticks, so hard layouts, which take longer, count for more."""
_OPERATOR_WEIGHT = 3.0
"""Of an operator's tick in a success. The policy's own mostly teach it what it already does, and a
correction in a failure may have been wrong."""
_STALL_S, _STALL_SPEED, _STALL_WEIGHT = 0.3, 0.06, 0.04
"""A robot has stalled if it stays under this share of a fast tick's speed for so long."""


@dataclass(frozen=True)
class EncoderEpisode:
    """One judged episode. Actions are in the robot's units."""

    pictures: Array | PictureFile
    ticks: Array
    """Which of the pictures the rows of the other arrays belong to. Holds are left out."""
    instruction: str
    state: Array
    action: Array
    base: Array
    human: Array
    demonstration: bool
    success: bool
    open_ended: bool = False
    """The operator did not end it, so the task may have been done long before its last tick."""
    withheld: Array | bool = False
    """Ticks that the fit must not see, so that it can be checked on them."""
    unrealistic: Array | bool = False
    """Simulated ticks that are left out, because the real robot would have moved otherwise."""
    idle: Array | bool = False
    """Ticks in which the operator only hesitated."""
    harmless: Array | bool = False
    """The policy's ticks that were good enough, though a correction came later."""

    def features(self, encoder: FittedEncoder, mask: Array) -> Array:
        return features_of(encoder, self.pictures, self.ticks[mask], self.instruction)

    def imitated(self) -> Array:
        """The ticks that are worth imitating. The last tick's action is never carried out."""
        acted = np.arange(len(self.human)) < len(self.human) - 1
        helped_later = self.human[::-1].cumsum()[::-1] > 0
        taught = self.human & ~np.asarray(self.idle) & (self.success or not self.demonstration)
        mask: Array = acted & (taught | (~helped_later | self.harmless) & self.success)
        return mask


class EncoderDataset:
    """The ticks of some episodes with their labels, to draw batches from."""

    def __init__(self, episodes: Sequence[EncoderEpisode], units: Units, rate_hz: float) -> None:
        self._episodes = episodes
        labels = [_labels(episode, units, rate_hz) for episode in episodes]
        self._columns = {name: np.concatenate([each[name] for each in labels]) for name in labels[0]}
        self._where = np.concatenate(
            [np.c_[np.full(len(e.ticks), i), e.ticks] for i, e in enumerate(episodes)]
        )
        # Not the first picture, which a camera may have taken before the scene was reset.
        self._layouts = layout_labels([e.pictures[e.ticks[1]] for e in episodes]).astype(np.float32)
        self._chance = np.zeros(len(self._where))
        usual = usual_length([len(e.ticks) for e in episodes if e.demonstration and e.success])
        seen = self._columns.pop("seen") * np.concatenate([_weights(e, usual) for e in episodes])
        seen = seen * np.where(self._columns.pop("stalled"), _STALL_WEIGHT, 1)
        for name, share in _SHARES.items():
            weights = seen * self._columns[name]
            self._chance += share * weights / (weights.sum() or 1)

    def draw(self, steps: int, size: int, rng: np.random.Generator) -> Array:
        """The ticks of so many batches."""
        return rng.choice(len(self._chance), (steps, size), p=self._chance / self._chance.sum())

    def batch(self, ticks: Array) -> dict[str, Array]:
        places = [(self._episodes[i], t) for i, t in self._where[ticks]]
        return {name: column[ticks].astype(np.float32) for name, column in self._columns.items()} | {
            "pictures": np.stack([episode.pictures[t] for episode, t in places]),
            "layout": self._layouts[self._where[ticks, 0]],
            "bags": np.stack([hashed(episode.instruction) for episode, _ in places]),
        }


def features_of(
    encoder: FittedEncoder, pictures: Array | PictureFile, ticks: Array, instruction: str
) -> Array:
    """Only a few of the pictures are in memory at a time."""
    some = (pictures[ticks[first : first + _AT_A_TIME]] for first in range(0, len(ticks), _AT_A_TIME))
    return np.concatenate([encoder.encode_all(each, instruction) for each in some])


def _weights(episode: EncoderEpisode, usual: int) -> Array:
    """Most of a very long demonstration shows one place where nothing worked. Practice has a time limit."""
    ticks = len(episode.ticks)
    fluency = min(1, STUCK * usual / ticks) ** 2 if episode.demonstration else 1.0
    return np.where(episode.human & episode.success, _OPERATOR_WEIGHT * fluency, fluency)


def _stalled(episode: EncoderEpisode, units: Units, rate_hz: float) -> Array:
    """The ticks whose action got the robot nowhere, whoever chose it. A policy that imitates them stays put.

    They count for little and not for nothing, since a wait or a slow push may be a part of the task.
    """
    span, stalled = max(1, round(_STALL_S * rate_hz)), np.zeros(len(episode.state), bool)
    if len(stalled) > span:
        poses = episode.state[:, units.measured] / np.where(units.switch, units.step / 2, units.step)
        travel = np.ptp(sliding_window_view(poses, span + 1, axis=0), axis=2).max(axis=1)
        stalled[:-span] = travel < _STALL_SPEED * span
    return stalled


def _labels(episode: EncoderEpisode, units: Units, rate_hz: float) -> dict[str, Array]:
    done, sides = max(1, round(DONE_S * rate_hz)), units.sides(episode.state, episode.action)
    ticks, state = np.arange(len(episode.state)), units.state(episode.state)
    action, success = units.action(episode.state, episode.action), np.full(len(ticks), episode.success)
    position, finished = state[:, units.measured], success & (ticks >= len(ticks) - done)
    event = _next_event(sides, done)
    return {
        "state": state,
        "seen": np.where(episode.withheld | episode.unrealistic, False, np.ones(len(ticks), bool)),
        "action": action,
        "future": _future(action, units.switch, rate_hz),
        "sides": sides,
        "stalled": _stalled(episode, units, rate_hz),
        "imitated": episode.imitated(),
        "succeeded": success,
        "failed": ~success & ~episode.imitated(),
        "offsets": np.concatenate([position[event] - position, position[-1] - position], axis=1),
        "finished": finished,
        "progress": ticks / len(ticks),
    }


def _future(action: Array, switch: Array, rate_hz: float) -> Array:
    """The mean action between each two times of `FUTURE_S`. From its last tick on, the robot is held."""
    ticks, edges = len(action), np.rint(np.multiply(FUTURE_S, rate_hz)).astype(int)
    edges = np.maximum(edges, 1 + np.arange(len(edges)))
    held = np.tile(action[-1] * switch, (edges[-1], 1))
    totals = np.vstack([0 * action[:1], action[:-1], held]).cumsum(axis=0)
    return np.hstack([(totals[b : b + ticks] - totals[a : a + ticks]) / (b - a) for a, b in pairwise(edges)])


def _next_event(switches: Array, settle: int) -> Array:
    """For each tick, the tick just after a switch (a gripper) last changed for good, or else the last one.

    An earlier change was undone, so it says little about where the object is.
    """
    last = len(switches) - 1
    changes = np.flatnonzero((switches[1:] != switches[:-1]).any(axis=1)) + 1
    changes = changes[np.diff(changes, append=last) > settle]
    events = np.append(np.minimum(changes[-2:] + settle, last), last)
    return events[np.searchsorted(events, np.arange(last + 1))]
