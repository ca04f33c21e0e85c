"""What a dataset's columns of one number a frame say, under the names that recorders give them."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array
from robot_rl.data.lerobot.info import DEMONSTRATION, JUDGED

type Columns = Mapping[str, Array]

_SUCCESS = "success", "is_success", "episode_success", "task_success"
_REWARD = "reward", "rewards"
_HUMAN = "intervention", "is_intervention", "intervened", "intervene_flag", "is_human", "human_intervention"
_LATEST_START_S = 3600.0
"""An episode whose time starts later counts from an epoch, and not from the start of its video."""
_RATE_TOLERANCE, _LONGEST_GAP_S = 0.2, 0.5


def telling(names: Iterable[str]) -> list[str]:
    """Those that tell who drove, or how the episode went."""
    known = *_SUCCESS, *_REWARD, *_HUMAN
    return [name for name in names if name.rpartition(".")[2] in known or name in (JUDGED, DEMONSTRATION)]


def verdicts(episodes: list[Columns]) -> list[bool | None]:
    """Without a flag, a reward tells if it is 1 for success and near 0 otherwise, in the whole dataset."""
    rewards = [_column(episode, _REWARD) for episode in episodes]
    every = np.concatenate([[], *(reward for reward in rewards if reward is not None)])
    sparse = (every > 0.5).any() and (np.abs(every - (every > 0.5)) <= 0.1).all()
    found: list[bool | None] = []
    for episode, reward in zip(episodes, rewards, strict=True):
        if JUDGED in episode and not episode[JUDGED].any():
            found.append(None)
        elif (success := _column(episode, _SUCCESS)) is not None:
            found.append(bool((success > 0).any()))
        else:
            found.append(bool((reward > 0.5).any()) if sparse and reward is not None else None)
    return found


def driven_by_a_person(episode: Columns) -> tuple[bool, Array]:
    """Whether the episode is a demonstration, and in which frames a person chose the action."""
    flags = _column(episode, _HUMAN)
    human = np.full(len(episode["timestamp"]), True) if flags is None else flags > 0
    if DEMONSTRATION in episode:
        shown = bool(episode[DEMONSTRATION].all())
        return shown, human & (shown or flags is not None)
    return bool(human.all()), human


def seconds(stamps: Array, fps: float) -> Array:
    """Each frame's time within its episode, from stamps in seconds, ms, µs or ns."""
    if not np.isfinite(stamps).all() or (np.diff(stamps) < 0).any():
        raise InputError("its timestamps do not ascend")
    period = float(np.median(np.diff(stamps))) if len(stamps) > 1 else 0.0
    if not period:  # Placeholders, or an epoch's seconds in 32 bits.
        return np.arange(len(stamps)) / fps
    times = stamps / 1000 ** round(math.log(period * fps, 1000))
    return times - times[0] * (times[0] > _LATEST_START_S)


def video_times(times: Array, fps: float) -> Array:
    """A video has its frames at even times, whatever a wall clock said as each was taken."""
    on_the_grid = np.abs(times * fps - np.round(times * fps)).max() < 0.05
    return times if on_the_grid else np.arange(len(times)) / fps


def require_steady(times: Array, fps: float) -> None:
    rate, gap = (len(times) - 1) / (times[-1] - times[0]), np.diff(times).max()
    if gap > max(_LONGEST_GAP_S, 2 / fps):
        raise InputError(f"its timestamps have a gap of {gap:.1f} s")
    if abs(rate / fps - 1) > _RATE_TOLERANCE:
        raise InputError(f"its timestamps show {rate:.3g} frames a second, and the dataset states {fps:g}")


def _column(episode: Columns, words: tuple[str, ...]) -> Array | None:
    """The first under any prefix, such as `next.` or `complementary_info.`."""
    return next((v for word in words for k, v in episode.items() if k.rpartition(".")[2] == word), None)
