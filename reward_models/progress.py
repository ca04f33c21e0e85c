"""The progress and done model: a small head on the frozen encoder, trained on demonstrations and verdicts."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from robot_rl.core.types import Array, Images, LabelledEpisode
from robot_rl.data.bundle import Bundle
from robot_rl.policies.layers import load_weights, mlp, weights_of
from robot_rl.policies.loading import load_encoder

_DONE_FRAMES, _UNSURE_FRAMES = 3, 1
"""A demonstration ends with frames that are done; just before them it may or may not be."""
_LATE_FRAMES = 7
"""How long after the task is done the guarded signal may take to end the episode."""
_BATCH = 64


class ProgressModel:
    """A `RewardModel` that compares a frame with its episode's first, both seen through the instruction."""

    def __init__(self, bundle: Bundle, steps: int = 300, noise: float = 0.1) -> None:
        self._encoder, self._steps, self._noise = load_encoder(bundle), steps, noise
        self._head = mlp(2 * self._encoder.size, 64, 64, 2)

    def embed(self, images: Images, instruction: str) -> Array:
        return self._encoder.encode(images, instruction)

    @torch.inference_mode()
    def score(self, embeddings: Array, first: Array) -> tuple[Array, Array]:
        progress, done = self._head(torch.from_numpy(_pair(embeddings, first))).sigmoid().numpy().T
        return progress, done

    def fit(self, episodes: Sequence[LabelledEpisode]) -> None:
        """Train further. `episodes` must hold a successful demonstration."""
        pairs = torch.from_numpy(np.concatenate([_pair(e.embeddings, e.embeddings[0]) for e in episodes]))
        progress, done = torch.from_numpy(np.concatenate([targets(e) for e in episodes])).T
        ends = torch.tensor([len(e.embeddings) for e in episodes]).cumsum(0) - 1
        # The last frames of failures are few, and they are where the policy has fooled the model.
        groups = [
            (~progress.isnan()).nonzero()[:, 0],
            (done == 1).nonzero()[:, 0],
            (done == 0).nonzero()[:, 0],
        ]
        groups += [ends[done[ends] == 0]]
        optimiser = torch.optim.AdamW(self._head.parameters(), 2e-3, weight_decay=0.05, fused=True)
        size = pairs.shape[1] // 2
        for _ in range(self._steps):
            rows = torch.cat([group[torch.randint(len(group), (_BATCH,))] for group in groups if len(group)])
            inputs = pairs[rows] + self._noise * torch.randn(len(rows), 2 * size)
            # Done must not lean on the first frame, which a few demonstrations make easy to memorise.
            inputs[_BATCH:, size:] = pairs[torch.randint(len(pairs), (len(rows) - _BATCH,)), size:]
            # Nor may it fire on what it has never seen: features shuffled between frames are not done.
            strange = inputs.gather(0, torch.randint(len(inputs), (_BATCH, 2 * size)))
            logits = self._head(torch.cat([inputs, strange]))
            finished = torch.cat([done[rows[_BATCH:]], torch.zeros(_BATCH)])
            loss = binary_cross_entropy_with_logits(logits[:_BATCH, 0], progress[rows[:_BATCH]])
            loss += binary_cross_entropy_with_logits(logits[_BATCH:, 1], finished)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    def weights(self) -> dict[str, Array]:
        return weights_of(self._head)

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        load_weights(self._head, weights)


def targets(episode: LabelledEpisode) -> Array:
    """Progress and done for each frame, NaN where the episode does not tell.

    Only a demonstration makes steady progress. A verdict of failure says that no frame was done.
    A verdict of success vouches for the last frame and, if the model ended the episode, for the
    model's silence well before it.
    """
    frames = len(episode.embeddings)
    known = np.full((frames, 2), np.nan, np.float32)
    if not episode.success:
        known[:, 1] = 0
    elif episode.demonstration:
        known[:, 0] = np.linspace(0, 1, frames)
        known[: -_DONE_FRAMES - _UNSURE_FRAMES, 1] = 0
        known[-_DONE_FRAMES:, 1] = 1
    elif episode.terminated:
        known[:-_LATE_FRAMES, 1] = 0
    known[0] = 0
    if episode.success:
        known[-1] = 1
    return known


def _pair(embeddings: Array, first: Array) -> Array:
    return np.concatenate([embeddings, np.broadcast_to(first, embeddings.shape)], axis=1)
