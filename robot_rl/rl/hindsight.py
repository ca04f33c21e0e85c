"""What hindsight says about a success: when the task was done, and which ticks helped to do it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from robot_rl.core.records import usual_length
from robot_rl.core.types import Array
from robot_rl.policies.units import Units
from robot_rl.rl.encoder_dataset import EncoderEpisode

_QUICK, _REACTION_S = 1.25, 0.3
"""A success is quick within so many usual demonstrations. What led to a correction lies just before it."""
_LONG_S = 1.0
"""An episode that went on for less than this after the task was done is left whole."""
_LEAST_SPREAD, _ALIKE = 0.05, 3.0
"""The least deviation of the final poses, in `Units`, and how many deviations away a pose is still final."""


def review[Key](
    episodes: Mapping[Key, EncoderEpisode], units: Units, rate_hz: float
) -> dict[Key, EncoderEpisode]:
    """The episodes as the encoder should learn from them. They must hold a successful demonstration."""
    successes = [episode for episode in episodes.values() if episode.success]
    usual = usual_length([len(e.human) for e in successes if e.demonstration])
    ends = units.state(np.array([e.state[-1] for e in successes if not e.open_ended]))[:, units.measured]
    long, reviewed = max(1, round(_LONG_S * rate_hz)), dict(episodes)
    for key, episode in episodes.items():
        if not episode.success:
            continue
        if episode.open_ended:
            poses = units.state(episode.state)[:, units.measured]
            earliest = max([1, usual // 2, *np.flatnonzero(episode.human)])
            episode = _cut(episode, _length_until_done(poses, ends, earliest, long))
        if not episode.demonstration:
            episode = replace(episode, harmless=harmless(episode.human, usual, rate_hz))
        reviewed[key] = episode
    return reviewed


def harmless(human: Array, demonstrated_ticks: float, rate_hz: float) -> Array:
    """In an episode that lost no time, the policy's ticks apart from those that led to a correction.

    Otherwise an operator who helps in every episode would leave its first part with nothing to learn from.
    """
    reaction = max(1, round(_REACTION_S * rate_hz))
    soon = np.convolve(human, np.ones(reaction + 1))[reaction:] > 0
    return ~soon & (len(human) <= _QUICK * demonstrated_ticks)


def _length_until_done(poses: Array, ends: Array, earliest: int, long: int) -> int:
    """Up to the pose, from tick `earliest` on, that is most like the `ends` that the operator chose.

    What follows is drift that nobody chose. It would crowd the task out of the batches, and spoil the
    labels of the end. If the robot comes to such a pose several times, the last time counts.
    """
    distance = np.abs(poses - ends.mean(axis=0)) / np.maximum(ends.std(axis=0), _LEAST_SPREAD)
    final = earliest + np.flatnonzero(distance[earliest:].max(axis=1) <= _ALIKE)
    if not len(final):
        return len(poses)
    visit = np.split(final, np.flatnonzero(np.diff(final) > 1) + 1)[-1]
    length = int(visit[np.square(distance[visit]).sum(axis=1).argmin()]) + 1
    return length if len(poses) - length > long else len(poses)


def _cut(episode: EncoderEpisode, length: int) -> EncoderEpisode:
    names = "ticks", "state", "action", "base", "human"
    unrealistic = np.broadcast_to(episode.unrealistic, episode.ticks.shape)[:length]
    return replace(
        episode, unrealistic=unrealistic, **{name: getattr(episode, name)[:length] for name in names}
    )
