"""Gradient steps that all the processes of a training take together."""

import numpy as np
import torch
from torch import Tensor, nn

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array


def averaged(tensor: Tensor) -> Tensor:
    """Over the processes."""
    if not torch.distributed.is_initialized():
        return tensor
    torch.distributed.all_reduce(tensor)
    return tensor / torch.distributed.get_world_size()


def batches(rows: int, count: int, generator: torch.Generator) -> list[Array]:
    """Every process makes the same `count` of them, however many `rows` it has."""
    return np.array_split(torch.randperm(rows, generator=generator).numpy(), count)


def step(optimiser: torch.optim.Optimizer) -> None:
    """With the gradients averaged and clipped. They are cleared afterwards."""
    parameters = [each for each in optimiser.param_groups[0]["params"] if each.grad is not None]
    if torch.distributed.is_initialized():
        shared = averaged(torch.cat([each.grad.flatten() for each in parameters]))
        for each, part in zip(parameters, shared.split([each.numel() for each in parameters]), strict=True):
            each.grad.copy_(part.view_as(each))
    if not nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
        raise InputError("training diverged; check that the worlds' states and rewards are finite")
    optimiser.step()
    optimiser.zero_grad()
