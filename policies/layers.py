"""Network pieces, and weights as the plain arrays that bundles and messages hold."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array


def mlp(*sizes: int) -> nn.Sequential:
    """Linear layers of these sizes, with LayerNorm and ReLU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-2])


def weights_of(module: nn.Module) -> dict[str, Array]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Mapping[str, Array]) -> None:
    """Load all of `weights` or none: a missing, extra, misshapen or non-finite one is refused by name."""
    own = module.state_dict()
    for name in sorted(own.keys() | weights.keys()):
        if name not in weights:
            raise InputError(f"the weights lack {name!r}")
        if name not in own or own[name].shape != weights[name].shape:
            raise InputError(f"the weight {name!r}, of shape {weights[name].shape}, does not fit")
        if not np.isfinite(weights[name]).all():
            raise InputError(f"the weight {name!r} is not finite")
    for name, tensor in own.items():
        tensor.copy_(torch.tensor(weights[name]))


def moments_of(optimiser: torch.optim.Optimizer, prefix: str) -> dict[str, Array]:
    return {
        f"{prefix}.{index}.{field}": value.cpu().numpy().copy()
        for index, state in optimiser.state_dict()["state"].items()
        for field, value in state.items()
    }


def load_moments(optimiser: torch.optim.Optimizer, prefix: str, arrays: Mapping[str, Array]) -> None:
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        if key.startswith(f"{prefix}."):
            index, field = key.split(".")[-2:]
            state.setdefault(int(index), {})[field] = torch.tensor(array)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
