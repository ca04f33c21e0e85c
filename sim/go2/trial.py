"""Whether a new policy walked better than the old one, by what the robot itself sensed. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import t

from robot_rl.core.types import Array
from robot_rl.data.adaptation import TrialResult
from robot_rl.robots.go2 import COLUMNS, MAX_COMMAND

_STRIDES = 44
"""Ticks of two strides, over which the odometry's noise and the trot's sway cancel."""
_LEVER = 0.25
"""Metres from the base's centre to a foot, by which an error in the turn counts as one in speed."""
_ALIKE = 0.7
"""The most that may lie between a new command and the nearest old one, as a share of full speed."""
_RIDGE = 1.0
"""It takes an error that the old commands say nothing about to be 0."""
_TOGETHER, _FEWEST = 5, 3
"""So many pairs in a row count as one sample, since a command lasts; and the fewest samples that tell."""


@dataclass(frozen=True)
class Walked:
    """One episode, as the robot sensed it."""

    pieces: Sequence[Array]
    """States of shape (ticks, channels), a piece for each time that the policy drove without a break."""
    crashed: bool = False
    """The robot ended it, as for a fall or its stop button."""
    rejected: bool = False
    """A person judged it a failure."""


def judge(old: Sequence[Walked], new: Sequence[Walked]) -> TrialResult:
    """The new policy is kept if it fails no more often, and tracks better with 95% confidence.

    An operator never gives the same commands twice. So the old policy's errors are regressed on its commands,
    and each two strides of the `new` episodes are paired with what that predicts for their command. The test
    is Student's, one-sided, on the differences. A prediction lacks the scatter, which favours the old policy.
    """
    if reason := objection(old, new, len(new)):
        return TrialResult(False, reason)
    pairs = _pairs(*_errors(old), *_errors(new))
    if (samples := len(pairs) // _TOGETHER) < _FEWEST:
        return TrialResult(False, "the two did not walk long enough under like commands to be compared")
    gains = np.array([part.mean() for part in np.array_split(pairs[:, 0] - pairs[:, 1], samples)])
    margin = t.ppf(0.95, samples - 1) * gains.std(ddof=1) / np.sqrt(samples)
    before, after = pairs.mean(0).round(3).tolist()
    kept = bool(gains.mean() > margin)
    verdict = "better" if kept else "worse" if gains.mean() < -margin else "not clearly better"
    reason = f"it tracked {verdict}, with a sensed error of {after:.2f} m/s against {before:.2f}"
    return TrialResult(kept, reason, before, after)


def objection(old: Sequence[Walked], new: Sequence[Walked], planned: int) -> str:
    """Why the new policy is out, however the rest of its `planned` episodes go, if it is."""
    for flag, words in ("crashed", "fell or was stopped"), ("rejected", "was judged a failure"):
        before, after = (sum(getattr(each, flag) for each in side) for side in (old, new))
        if after * len(old) > before * planned:
            return f"it {words} in {after} of {len(new)} episodes, and the old one in {before} of {len(old)}"
    return ""


def _errors(episodes: Sequence[Walked]) -> tuple[Array, Array]:
    """Of each two strides: the command as a share of full speed, and the error on its three axes."""
    pieces = (piece for episode in episodes for piece in episode.pieces)
    cut = [p[end - _STRIDES : end] for p in pieces for end in range(_STRIDES, len(p) + 1, _STRIDES)]
    means = np.array([each.mean(0) for each in cut if each[:, COLUMNS["command"]].any()])
    if not len(means):
        return np.zeros((0, 3)), np.zeros((0, 3))
    command, velocity, gyro = (means[:, COLUMNS[name]] for name in ("command", "velocity", "gyro"))
    return command / MAX_COMMAND, np.column_stack([velocity[:, :2], gyro[:, 2]]) - command


def _pairs(old_commands: Array, old_errors: Array, commands: Array, errors: Array) -> Array:
    """The sizes of the old error and the new, for each new command that has its like among the old."""
    if not len(old_errors):
        return np.zeros((0, 2))
    old, new = (np.column_stack([each, np.ones(len(each))]) for each in (old_commands, commands))
    predicted = new @ np.linalg.solve(old.T @ old + _RIDGE * np.eye(4), old.T @ old_errors)
    both = np.stack([predicted, errors], 1)
    sizes = np.linalg.norm(both[..., :2], axis=2) + _LEVER * np.abs(both[..., 2])
    return sizes[np.linalg.norm(commands[:, None] - old_commands, axis=2).min(1) < _ALIKE]
