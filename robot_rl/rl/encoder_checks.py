"""Whether a refitted encoder may reach the robot, and whether its head may stand in for the base policy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_rl.core.types import Array
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.layers import weights_of
from robot_rl.rl.encoder_dataset import EncoderEpisode

_STRETCH_S, _ONE_IN = 0.3, 10
"""Neighbouring frames are nearly the same, so ticks are withheld in stretches."""
_WORSE, _SLACK, _FEWEST = 1.5, 0.05, 5
"""The encoder in use chose most of the newest actions itself, which flatters it. So a refit may err this
many times more, and this much further. Fewer ticks than the last say nothing."""
_GOOD_BASE = 0.7
"""A base policy that succeeds alone this often keeps driving."""


def withhold(episode: EncoderEpisode, rate_hz: float, rng: np.random.Generator) -> EncoderEpisode:
    stretches = np.arange(len(episode.state)) // max(1, round(_STRETCH_S * rate_hz))
    return replace(episode, withheld=(stretches + rng.integers(_ONE_IN)) % _ONE_IN == 0)


def objection(refit: FittedEncoder, current: FittedEncoder, newest: Sequence[EncoderEpisode]) -> str:
    """Why the `refit` must not be used, going by the withheld ticks, which neither has been fitted to."""
    if not all(np.isfinite(array).all() for array in weights_of(refit).values()):
        return "its weights are not finite"
    masks = [episode.imitated() & episode.withheld for episode in newest]
    if sum(mask.sum() for mask in masks) < _FEWEST:
        return ""
    new, old = (_errors(encoder, newest, masks)[0] for encoder in (refit, current))
    return "" if new <= _WORSE * old + _SLACK else f"it errs by {new:.2f} on unseen ticks, against {old:.2f}"


def head_is_better(
    current: FittedEncoder, newest: Sequence[EncoderEpisode], episodes: Sequence[EncoderEpisode]
) -> bool:
    """Whether the base policy often needs help, and the head foretold the `newest` corrections better."""
    alone = [e.success and not e.human.any() for e in episodes if not e.demonstration]
    masks = [episode.human & (not episode.demonstration) for episode in newest]
    if sum(mask.sum() for mask in masks) < _FEWEST or np.mean(alone) >= _GOOD_BASE:
        return False
    head, base = _errors(current, newest, masks)
    return head < base


def imitates(encoder: FittedEncoder, episodes: Sequence[EncoderEpisode]) -> bool:
    """Whether the head is nearer to what is worth imitating than any constant action is."""
    masks = [episode.imitated() for episode in episodes]
    wanted = np.concatenate(
        [encoder.units.action(e.state, e.action)[m] for e, m in zip(episodes, masks, strict=True)]
    )
    return bool(_errors(encoder, episodes, masks)[0] < np.abs(wanted - np.median(wanted, axis=0)).mean())


def _errors(
    encoder: FittedEncoder, episodes: Sequence[EncoderEpisode], masks: Sequence[Array]
) -> tuple[float, float]:
    """The mean absolute errors of the head and of the base policy on these ticks, in `Units`."""
    errors = []
    for episode, mask in zip(episodes, masks, strict=True):
        if mask.any():
            state = episode.state[mask]
            _, own = encoder.read(episode.features(encoder, mask), state)
            base, wanted = (encoder.units.action(state, a[mask]) for a in (episode.base, episode.action))
            errors.append(np.abs([own - wanted, base - wanted]))
    head, base = np.concatenate(errors, axis=1).mean(axis=(1, 2)).tolist()
    return head, base
