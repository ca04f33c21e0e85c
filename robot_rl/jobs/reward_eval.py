"""Scoring recordings with a reward model, and judging the model by them. See docs/rewards.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import RewardModel
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle
from robot_rl.data.recordings import Recording
from robot_rl.reporting.progress_video import Curve, write_progress_video
from robot_rl.reward_models.large import is_large, open_large
from robot_rl.reward_models.loading import reward_of, settings_of, spec_of
from robot_rl.reward_models.training import metrics
from robot_rl.reward_models.training.mismatch import spaced
from robot_rl.reward_models.training.targets import targets
from robot_rl.runtime.reward_dataset import RewardDataset, embed
from robot_rl.runtime.runs import require_absent

_LARGE_RATE_HZ = 1.0
_REVERSED_FRAMES = 30
"""Video only decodes forwards, so these are held in memory."""
_WORST = 5


@dataclass(frozen=True)
class Scores:
    """A reward model's progress and probability of done along one episode."""

    name: str
    frames: list[int]
    """Which frames of the episode the other lists are of."""
    progress: list[float]
    done: list[float]


@dataclass(frozen=True)
class EpisodeQuality:
    """How well a reward model's progress and done agree with one episode's time and outcome."""

    name: str
    success: bool
    voc: float
    reversed_voc: float
    done_precision: float | None
    done_recall: float | None
    final_progress: float
    final_done: float


@dataclass(frozen=True)
class Quality:
    """Means over episodes. Those of VOC leave out failures, whose progress need not rise."""

    voc: float | None
    reversed_voc: float | None
    voc_f1: float | None
    done_precision: float | None
    done_recall: float | None
    auroc: float | None
    worst: list[str]
    episodes: list[EpisodeQuality]


def score_recordings(
    name: str, source: str, cameras: Sequence[str] = ()
) -> tuple[list[Scores], dict[str, str]]:
    """The scores of each episode, and the broken episodes."""
    dataset = RewardDataset(source)
    model, _ = _open(name, dataset, cameras)
    results = dataset.each("Scoring", dataset.episodes, lambda episode: _scores(dataset, episode, model))
    return [scores for _, scores in results], dataset.broken


def evaluate_reward(
    name: str, source: str, cameras: Sequence[str] = (), video: Path | None = None
) -> tuple[Quality, dict[str, str]]:
    """On the episodes that the model was not trained on. The `video` shows the best and the worst."""
    if video:
        require_absent(video, flag="--video")
        video.parent.mkdir(parents=True, exist_ok=True)
    dataset = RewardDataset(source)
    model, trained_on = _open(name, dataset, cameras)
    if not trained_on and Path(name).expanduser().resolve().parent == Path(source).expanduser().resolve():
        raise InputError(f"{name} was fitted during the run {source}; evaluate it on other episodes")
    prints = dataset.each("Finding", dataset.episodes, dataset.fingerprint)
    unseen = [episode for episode, fingerprint in prints if fingerprint not in trained_on]
    if not unseen:
        raise InputError(f"{name} was trained on every episode of {source}; evaluate it on others")
    results = dataset.each("Evaluating", unseen, lambda episode: assess(dataset, episode, model))
    if video:
        ranked = [
            episode for episode, _ in sorted(results, key=lambda pair: (not pair[1].success, -pair[1].voc))
        ]
        shown = [(e, _scores(dataset, e, model)) for e in [ranked[0], *ranked[1:][-1:]]]
        write_progress_video(
            video, [Curve(s.name, dataset.frames(e, s.frames), s.progress, s.done) for e, s in shown]
        )
    return quality([result for _, result in results]), dataset.broken


def assess(dataset: RewardDataset, episode: Recording, model: RewardModel) -> EpisodeQuality:
    if episode.success is None and not episode.demonstration:
        raise InputError("nobody judged it")
    embeddings, success = (
        dataset.embed(model, episode, dataset.indices(episode)),
        episode.success is not False,
    )
    progress, done = model.score(embeddings)
    backwards = reversed(list(dataset.frames(episode, spaced(episode.length, _REVERSED_FRAMES))))
    undoing, _ = model.score(embed(model, backwards, episode.instruction))
    labels = targets(dataset.labelled(episode, embeddings), len(embeddings)).done
    return EpisodeQuality(
        episode.name,
        success,
        metrics.voc(progress),
        metrics.voc(-undoing),
        *metrics.precision_and_recall(done > 0.5, labels),
        float(progress[-1]),
        float(done[-1]),
    )


def quality(episodes: Sequence[EpisodeQuality]) -> Quality:
    successes = sorted((e for e in episodes if e.success), key=lambda e: e.voc)
    forward, backward = _mean([e.voc for e in successes]), _mean([e.reversed_voc for e in successes])
    return Quality(
        voc=forward,
        reversed_voc=backward,
        voc_f1=None if forward is None or backward is None else metrics.voc_f1(forward, backward),
        done_precision=_mean([e.done_precision for e in episodes]),
        done_recall=_mean([e.done_recall for e in episodes]),
        auroc=metrics.auroc(
            [e.final_done for e in successes], [e.final_done for e in episodes if not e.success]
        ),
        worst=[e.name for e in successes[:_WORST]],
        episodes=list(episodes),
    )


def _open(name: str, dataset: RewardDataset, cameras: Sequence[str]) -> tuple[RewardModel, Sequence[str]]:
    """The model, and the fingerprints of what it was trained on. `dataset` is made ready for it."""
    if is_large(name):
        spec = dataset.describe(cameras, _LARGE_RATE_HZ)
        dataset.present_as(spec, cameras)
        return open_large(name, spec), ()
    bundle = Bundle.load(Path(name).expanduser())
    dataset.present_as(spec_of(bundle), cameras)
    return reward_of(bundle), settings_of(bundle).trained_on


def _scores(dataset: RewardDataset, episode: Recording, model: RewardModel) -> Scores:
    indices = dataset.indices(episode)
    return Scores(episode.name, indices, *map(_rounded, model.score(dataset.embed(model, episode, indices))))


def _rounded(values: Array) -> list[float]:
    return values.astype(float).round(6).tolist()


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
