"""What an episode and its verdict say about each of its frames."""

from dataclasses import dataclass

import numpy as np

from robot_rl.core.types import Array, LabelledEpisode

DONE_S, _UNSURE_S = 0.3, 0.4
"""An operator takes at least the first to end an episode, and the task is rarely done before the second."""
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


def _arrival(embeddings: Array) -> int:
    """The frame from which the picture stands still to the end."""
    steps = np.linalg.norm(np.diff(embeddings, axis=0), axis=1)
    moving = np.flatnonzero(steps > _STALLED * np.quantile(np.append(steps, 0), 0.75))
    return int(moving[-1]) + 1 if len(moving) else len(steps)


def _done_in_success(episode: LabelledEpisode) -> Array:
    """Nobody has labelled it frame by frame, so the frames around the moment of success are left open."""
    frames, fired = len(episode.embeddings), episode.done_at
    labels = np.full(frames, np.nan, np.float32)
    if not episode.timed_out:
        unsure = max(2, round(_UNSURE_S * episode.rate_hz))
        end = fired + 1 if fired is not None and episode.terminated else frames
        labels[: max(0, min(end - unsure, _arrival(episode.embeddings)))] = 0
    if not (episode.timed_out or episode.terminated):
        labels[-max(1, round(DONE_S * episode.rate_hz)) :] = 1
    return labels


def steady_progress(embeddings: Array) -> Array:
    """From 0 to 1 with time, but not while the picture stands still."""
    steps = np.linalg.norm(np.diff(embeddings, axis=0), axis=1)
    moved = np.minimum(1, steps / (_STALLED * np.median(steps) + 1e-6)).cumsum()
    return np.concatenate([[0], moved / max(moved[-1], 1e-6)], dtype=np.float32)


def targets(episode: LabelledEpisode, usual_length: float) -> Targets:
    """Only a demonstration makes steady progress; `usual_length` is a demonstration's, in frames.

    A verdict of failure says that no frame was done. A verdict of success vouches for the last frame
    and, unless time ran out, for the home stretch and that the frames well before the end were not done.
    """
    frames = len(episode.embeddings)
    progress, done, ceiling = np.full((3, frames), np.nan, np.float32)
    if episode.taught is not None:
        return Targets(episode.taught[:, 0], episode.taught[:, 1], ceiling)
    if episode.mismatched:
        progress[frames // 2 :], done[:] = 0, 0  # At first, doing one thing looks like doing another.
    elif not episode.success:
        done[:], ceiling[:] = 0, _FAILED
    else:
        done = _done_in_success(episode)
        if episode.demonstration and frames > 1:
            progress = steady_progress(episode.embeddings)
        elif not episode.timed_out:
            left = np.arange(frames)[::-1] / usual_length
            progress[left < 0.5] = 1 - left[left < 0.5]
    progress[0] = done[0] = 0
    if episode.success and not episode.mismatched:
        progress[-1] = done[-1] = 1
    return Targets(progress, done, ceiling)
