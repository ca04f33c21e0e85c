"""Muon (Jordan, 2024), the optimiser of the fitted encoder's hidden layers."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _ITERATIONS = 0.95, 5
_QUINTIC = 3.4445, -4.7750, 2.0315
_LIKE_ADAM = 0.2
"""The root mean square of a step at a rate of 1, so that AdamW's rates suit it (Liu, 2025)."""


class Muon:
    """Steps along the Nesterov momentum with its singular values evened out, so weak directions keep up.

    `torch.optim.Muon` takes no convolutions, and computes in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, weights: Iterable[Tensor], decay: float) -> None:
        alike: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in weights:
            alike[weight.shape].append(weight)
        self._groups = [(group, torch.zeros_like(torch.stack(group).flatten(2))) for group in alike.values()]
        self._decay = decay

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Every weight must have a gradient."""
        for group, momentum in self._groups:
            gradient = torch.stack([w.grad for w in group if w.grad is not None]).flatten(2)
            direction = orthogonalise(gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM))
            size = rate * _LIKE_ADAM * max(direction.shape[1:]) ** 0.5
            for weight, own in zip(group, direction, strict=True):
                weight.mul_(1 - rate * self._decay).sub_(own.reshape(weight.shape), alpha=size)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Each U S Vᵀ of (batch, rows, columns) becomes nearly U Vᵀ, by Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x, (a, b, c) = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7), _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
