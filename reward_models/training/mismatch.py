"""Episodes seen under another task's instruction, from which a model learns to heed its own."""

from collections.abc import Iterable, Sequence

import numpy as np

from robot_rl.core.protocols import RewardModel
from robot_rl.core.types import Array, Images, LabelledEpisode

FRAMES = 8
"""Of an episode, evenly spaced, are enough."""
_MOST_INSTRUCTIONS = 4
_PARAPHRASE = 0.2
"""An instruction that moves the embeddings less than this share of what the episode does means the same."""


def spaced(length: int, count: int = FRAMES) -> list[int]:
    """The first and last of `length` frames, and others evenly between."""
    return np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()


def mismatches(
    model: RewardModel, frames: Sequence[Images], own: Array, others: Iterable[str], rng: np.random.Generator
) -> list[LabelledEpisode]:
    """`frames` under a few of the `others` instructions. `own` is their embeddings under the right one."""
    found = []
    for instruction in rng.permutation(sorted(others))[:_MOST_INSTRUCTIONS].tolist():
        embeddings = np.array(list(map(model.watch(frames[0], instruction), frames)))
        if np.linalg.norm(embeddings[-1] - own[-1]) > _PARAPHRASE * np.linalg.norm(own[-1] - own[0]):
            found.append(LabelledEpisode(embeddings, success=False, demonstration=False, mismatched=True))
    return found
