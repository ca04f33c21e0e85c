"""The small networks that turn a backbone's embeddings into progress and done, and their training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from robot_rl.core.types import LabelledEpisode
from robot_rl.policies.devices import device_of, noise_like, to_device
from robot_rl.policies.layers import mlp
from robot_rl.reward_models.backbones.base import balance
from robot_rl.reward_models.numpy_done import HEAD_WIDTH
from robot_rl.reward_models.training.pairs import Pairs
from robot_rl.reward_models.training.targets import targets

_BATCH = 64
_LENGTH = 4.0
"""The usual length of an input vector, against which the noise on each of its numbers is set."""
_SMOOTHER = 2.5
"""Progress gets this much more noise than done: it must carry over to new episodes, not be sharp."""


class Head(nn.Module):
    """Progress is a potential: the change between two frames is the difference of their values.

    So a reversed pair gives the opposite change, a static pair none, and no loop of frames gains anything.
    """

    def __init__(self, groups: Sequence[int], anchored: int) -> None:
        super().__init__()
        self._groups, self._own = list(groups), sum(groups) - anchored
        self.centre = nn.Buffer(torch.zeros(sum(groups)))
        self.scale = nn.Buffer(torch.zeros(sum(groups)))
        self.progress = mlp(sum(groups), HEAD_WIDTH, HEAD_WIDTH, 1)
        # Done does not see the first frame, which a few demonstrations make easy to memorise.
        self.done = mlp(self._own, HEAD_WIDTH, HEAD_WIDTH, 1)

    def forward(self, embeddings: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = (embeddings - self.centre) * self.scale
        return self.progress(inputs)[:, 0].sigmoid(), self.done(inputs[:, : self._own])[:, 0].sigmoid()

    def fit(self, episodes: Sequence[LabelledEpisode], steps: int, noise: float) -> None:
        embeddings = torch.from_numpy(np.concatenate([e.embeddings for e in episodes], dtype=np.float32))
        if not self.scale.any():
            self.centre.copy_(embeddings.mean(0))
            self.scale.copy_(_LENGTH * balance(embeddings, self._groups))
        embeddings = to_device(embeddings, device_of(self))
        losses = _Losses(episodes, (embeddings - self.centre) * self.scale, self._own, noise)
        optimiser = torch.optim.AdamW(self.parameters(), 2e-3, weight_decay=0.05, fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = 2e-3 * min(1, 2 * (1 - step / steps))
            optimiser.zero_grad()
            (losses.progress_loss(self.progress) + losses.done_loss(self.done)).backward()
            optimiser.step()


class _Losses:
    """The losses of one fit, each on a fresh batch. Rows are drawn on the CPU, wherever `inputs` are."""

    def __init__(
        self, episodes: Sequence[LabelledEpisode], inputs: torch.Tensor, own: int, noise: float
    ) -> None:
        self._inputs, self._own, self._noise = inputs, own, noise
        shown = [len(e.embeddings) for e in episodes if e.demonstration and e.success and not e.mismatched]
        known = [targets(episode, float(np.median(shown or [1]))) for episode in episodes]
        self._progress, self._done, self._ceiling = (
            torch.from_numpy(np.concatenate([getattr(k, name) for k in known], dtype=np.float32))
            for name in ("progress", "done", "ceiling")
        )
        lengths = torch.tensor([len(episode.embeddings) for episode in episodes])
        whose = torch.arange(len(episodes)).repeat_interleave(lengths)
        steady = torch.tensor([e.demonstration and e.success and not e.mismatched for e in episodes])[whose]
        # Demonstrations keep half of the pairs, however much practice there is.
        sources = (_rows(~self._progress.isnan() & chosen) for chosen in (steady, ~steady))
        self._pairs = [Pairs(rows, whose[rows]) for rows in sources if len(rows)]
        self._capped = _rows(~self._ceiling.isnan())
        # The last frames of failures are few, and they are where the policy has fooled the model.
        ends = lengths.cumsum(0) - 1
        kinds = _rows(self._done > 0.5), _rows(self._done <= 0.5), ends[self._done[ends] <= 0.5]
        self._kinds = [rows for rows in kinds if len(rows)]

    def progress_loss(self, net: nn.Module) -> torch.Tensor:
        pairs = torch.cat([source.draw(_BATCH // len(self._pairs)) for source in self._pairs], dim=1)
        rows = torch.cat([pairs.flatten(), _some(self._capped, _BATCH // 2)])
        inputs = self._inputs[self._sent(rows)]
        # Now and then the episode seems to have begun at any frame, as a reversed video does.
        moved = _rows(torch.rand(len(rows)) < 0.25)
        others = self._inputs[self._sent(torch.randint(len(self._inputs), moved.shape))]
        inputs[self._sent(moved), self._own :] = others[:, : inputs.shape[1] - self._own]
        logits, capped = net(self._jitter(inputs, _SMOOTHER))[:, 0].tensor_split([pairs.numel()])
        logits, wanted = logits.view(pairs.shape), self._sent(self._progress[pairs])
        change = (logits.sigmoid().diff(dim=0) - wanted.diff(dim=0)).square().mean()
        ceiling = self._sent(self._ceiling[rows[pairs.numel() :]])
        excess = (capped.sigmoid() - ceiling).relu().square().sum() / _BATCH
        return binary_cross_entropy_with_logits(logits, wanted) + change + 4 * excess

    def done_loss(self, net: nn.Module) -> torch.Tensor:
        rows = torch.cat([_some(kind, _BATCH) for kind in self._kinds])
        inputs = self._jitter(self._inputs[self._sent(rows), : self._own])
        # It must not fire on what it has never seen: features shuffled between frames are not done.
        strange = inputs.gather(0, self._sent(torch.randint(len(inputs), (_BATCH, self._own))))
        wanted = self._sent(torch.cat([self._done[rows], torch.zeros(_BATCH)]))
        return binary_cross_entropy_with_logits(net(torch.cat([inputs, strange]))[:, 0], wanted)

    def _jitter(self, inputs: torch.Tensor, times: float = 1.0) -> torch.Tensor:
        return inputs + times * self._noise * noise_like(inputs)

    def _sent(self, drawn: torch.Tensor) -> torch.Tensor:
        return to_device(drawn, self._inputs.device)


def _rows(chosen: torch.Tensor) -> torch.Tensor:
    return chosen.nonzero()[:, 0]


def _some(rows: torch.Tensor, size: int) -> torch.Tensor:
    return rows[torch.randint(len(rows), (size,))] if len(rows) else rows
