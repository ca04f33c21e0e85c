"""Drawing pairs of frames to learn a signed change of progress from."""

import torch

_STATIC, _NEAR = 0.1, 0.45
"""Shares of the pairs. The rest are far."""
_NEAR_SPAN = 0.1
"""Of the episode."""


class Pairs:
    """Near, far and static pairs within an episode, each as likely reversed as forward."""

    def __init__(self, rows: torch.Tensor, episodes: torch.Tensor) -> None:
        """`rows` are the frames whose progress is known, in order, and `episodes` says whose they are."""
        counts = episodes.unique_consecutive(return_counts=True)[1]
        self._rows = rows
        self._lengths = counts.repeat_interleave(counts)
        self._starts = (counts.cumsum(0) - counts).repeat_interleave(counts)

    def __len__(self) -> int:
        return len(self._rows)

    def draw(self, size: int) -> torch.Tensor:
        """Rows of shape (2, size)."""
        here = torch.randint(len(self._rows), (size,))
        start, length, kind = self._starts[here], self._lengths[here], torch.rand(size)
        step = (torch.rand(size) * _NEAR_SPAN * length).long() + 1
        near = (here + step * (2 * torch.randint(2, (size,)) - 1)).clamp(start, start + length - 1)
        far = start + (torch.rand(size) * length).long()
        there = torch.where(kind < _STATIC, here, torch.where(kind < _STATIC + _NEAR, near, far))
        return self._rows[torch.stack([here, there])]
