"""What an episode and its verdict say about each of its frames."""

from dataclasses import dataclass

import numpy as np

from robot_rl.core.types import Array, LabelledEpisode

_DONE, _UNSURE = (3, 0.05), (4, 0.2)
"""A demonstration's last frames are done, and just before them it may be: at least so many, or this share."""
_LATE_FRAMES = 7
"""How long after the task is done the guarded signal may take to end the episode."""
_STALLED = 0.25
"""A step smaller than this share of the episode's median step is that much less progress."""
_FAILED = 0.7
"""The most progress that a failure can have made."""


@dataclass(frozen=True)
class Targets:
    """One value a frame, NaN where the episode does not tell."""

    progress: Array
    done: Array
    ceiling: Array
    """What progress is at most."""


def done_by_time(frames: int) -> Array:
    """Done in a demonstration, which nobody has labelled frame by frame."""
    done, unsure = (max(least, int(share * frames)) for least, share in (_DONE, _UNSURE))
    labels = np.zeros(frames, np.float32)
    labels[-unsure:], labels[-done:] = np.nan, 1
    return labels


def steady_progress(embeddings: Array) -> Array:
    """From 0 to 1 with time, but not while the picture stands still."""
    steps = np.linalg.norm(np.diff(embeddings, axis=0), axis=1)
    moved = np.minimum(1, steps / (_STALLED * np.median(steps) + 1e-6)).cumsum()
    return np.concatenate([[0], moved / max(moved[-1], 1e-6)], dtype=np.float32)


def targets(episode: LabelledEpisode, usual_length: float) -> Targets:
    """Only a demonstration makes steady progress; `usual_length` is a demonstration's, in frames.

    A verdict of failure says that no frame was done. A verdict of success vouches for the last frame
    and, if the model ended the episode, for the home stretch and the model's silence well before the end.
    """
    frames = len(episode.embeddings)
    progress, done, ceiling = np.full((3, frames), np.nan, np.float32)
    if episode.taught is not None:
        return Targets(episode.taught[:, 0], episode.taught[:, 1], ceiling)
    if episode.mismatched:
        progress[frames // 2 :], done[:] = 0, 0  # At first, doing one thing looks like doing another.
    elif not episode.success:
        done[:], ceiling[:] = 0, _FAILED
    elif episode.demonstration and frames > 1:
        progress, done = steady_progress(episode.embeddings), done_by_time(frames)
    elif episode.terminated:
        left = np.arange(frames)[::-1] / usual_length
        progress[left < 0.5], done[:-_LATE_FRAMES] = 1 - left[left < 0.5], 0
    progress[0] = done[0] = 0
    if episode.success and not episode.mismatched:
        progress[-1] = done[-1] = 1
    return Targets(progress, done, ceiling)
