"""Training a reward model on recordings. See docs/rewards.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.protocols import RewardModel
from robot_rl.core.types import Array, LabelledEpisode
from robot_rl.data.bundle import Bundle
from robot_rl.data.recordings import Recording
from robot_rl.data.run import RunFolder
from robot_rl.jobs.reward_eval import Quality, assess, quality
from robot_rl.policies.parts import FITTED, NO_ENCODER
from robot_rl.recipes.schema import SHIPPED, find_bundle
from robot_rl.reward_models.backbones.base import ENCODER, PRETRAINED, PRETRAINED_RATE_HZ
from robot_rl.reward_models.large import open_large
from robot_rl.reward_models.loading import reward_part
from robot_rl.reward_models.one_shot import OneShot
from robot_rl.reward_models.progress import ProgressModel
from robot_rl.reward_models.training.mismatch import mismatches, spaced
from robot_rl.runtime.reward_dataset import RewardDataset
from robot_rl.runtime.runs import require_no_bundle

_STEPS = 600
"""More overfit a few dozen episodes."""
_MISMATCHED_EPISODES = 20


@dataclass(frozen=True)
class RewardTraining:
    """Where the new reward model was saved, and how well it does on the held-out episodes."""

    bundle: str
    episodes: int
    held_out: Quality | None
    broken: dict[str, str]


def train_reward(
    source: str,
    out: Path,
    *,
    backbone: str | None = None,
    cameras: Sequence[str] = (),
    hold_out: float = 0.2,
    reference: str | None = None,
    teacher: str | None = None,
    seed: int = 0,
) -> RewardTraining:
    require_no_bundle(out)
    if not 0 <= hold_out < 1:
        raise InputError(f"the share to hold out must be at least 0 and under 1, not {hold_out}")
    if seed < 0:
        raise InputError(f"the seed must be at least 0, not {seed}")
    dataset, rng = RewardDataset(source), np.random.default_rng(seed)
    training, held_out = _split(dataset.episodes, hold_out, reference, rng)
    start, backbone = _start(dataset, backbone, cameras)
    dataset.present_as(start.spec, cameras)
    large = open_large(teacher, start.spec) if teacher else None
    torch.manual_seed(seed)
    model: RewardModel = OneShot(start, backbone) if reference else ProgressModel(start, backbone, _STEPS)
    out.mkdir(parents=True, exist_ok=True)  # Fail now, not after the training.

    examples = dataset.each("Embedding", training, lambda episode: _labelled(dataset, episode, model, large))
    if not any(labelled.taught is not None or labelled.success for _, labelled in examples):
        raise InputError(f"{source} has no successful episode to learn from")
    model.fit([*(labelled for _, labelled in examples), *_mismatched(dataset, examples, model, rng)])
    part = reward_part(model, trained_on=[dataset.fingerprint(episode) for episode, _ in examples])
    Bundle(start.spec, {**start.parts, "reward": part}).save(out)

    found = dataset.each("Held out", held_out, lambda e: assess(dataset, e, model)) if held_out else []
    summary = quality([result for _, result in found]) if found else None
    return RewardTraining(str(out.resolve()), len(examples), summary, dataset.broken)


def _split(
    episodes: Sequence[Recording], hold_out: float, reference: str | None, rng: np.random.Generator
) -> tuple[list[Recording], list[Recording]]:
    names = [episode.name for episode in episodes]
    if reference and reference not in names:
        raise unknown("episode", reference, names)
    # A run has few demonstrations, and they are its only steady progress.
    practice = [episode.name for episode in episodes if not episode.demonstration]
    spare = [name for name in practice or names if name != reference]
    held = set(rng.permutation(spare)[: int(hold_out * len(spare))].tolist())
    used = {reference} if reference else set(names) - held
    return [e for e in episodes if e.name in used], [e for e in episodes if e.name in held]


def _start(dataset: RewardDataset, backbone: str | None, cameras: Sequence[str]) -> tuple[Bundle, str]:
    """What the new bundle holds beside the reward model, and the name of the model's backbone."""
    run = RunFolder(Path(dataset.source).expanduser())
    if not backbone:
        backbone = str(run.bundle) if run.store.is_file() and Bundle.load(run.bundle).parts else PRETRAINED
    if backbone.startswith(SHIPPED) or Bundle.exists(Path(backbone)):
        bundle = find_bundle(backbone)
        own = FITTED if FITTED in bundle.parts and bundle.kind(ENCODER) == NO_ENCODER.kind else ENCODER
        return Bundle(bundle.spec, {name: p for name, p in bundle.parts.items() if name == own}), own
    folder = Path(backbone).expanduser()
    name = str(folder.resolve()) if folder.is_dir() else backbone
    return Bundle(dataset.describe(cameras, PRETRAINED_RATE_HZ), {}), name


def _labelled(
    dataset: RewardDataset, episode: Recording, model: RewardModel, teacher: RewardModel | None
) -> LabelledEpisode:
    if episode.success is None and not (episode.demonstration or teacher):
        raise InputError("nobody judged it")
    indices = dataset.indices(episode)
    taught = _taught(dataset, episode, indices, teacher) if teacher else None
    return dataset.labelled(episode, dataset.embed(model, episode, indices), taught)


def _taught(
    dataset: RewardDataset, episode: Recording, indices: Sequence[int], teacher: RewardModel
) -> Array:
    """The teacher's scores of a few frames, and straight lines between them."""
    asked = [indices[row] for row in spaced(len(indices))]
    scores = teacher.score(dataset.embed(teacher, episode, asked))
    return np.stack([np.interp(indices, asked, column) for column in scores], axis=1)


def _mismatched(
    dataset: RewardDataset,
    examples: Sequence[tuple[Recording, LabelledEpisode]],
    model: RewardModel,
    rng: np.random.Generator,
) -> list[LabelledEpisode]:
    instructions = {episode.instruction for episode, _ in examples}
    successes = [(episode, labelled) for episode, labelled in examples if labelled.success]
    found = []
    for index in rng.permutation(len(successes) if len(instructions) > 1 else 0)[:_MISMATCHED_EPISODES]:
        episode, labelled = successes[index]
        rows, indices = spaced(len(labelled.embeddings)), dataset.indices(episode)
        frames = list(dataset.frames(episode, [indices[row] for row in rows]))
        found += mismatches(
            model, frames, labelled.embeddings[rows], instructions - {episode.instruction}, rng
        )
    return found
