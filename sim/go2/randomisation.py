"""What differs between one Go2 and another, and the range of it that pretraining draws from."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True)
class DomainRandomisation:
    """Each has a row a world."""

    payload: Tensor
    """Kilograms on the base."""
    balance: Tensor
    """How far the base's centre of mass is moved, in metres."""
    friction: Tensor
    strength: Tensor
    """What each motor gives of the torque that its position loop asks for."""
    damping: Tensor
    """A factor on each motor's."""
    delay: Tensor
    """Of a command, as a share of a tick."""


_LOW = {"payload": -1, "balance": [-0.02] * 3, "friction": 0.5, "strength": [0.9] * 12, "damping": [0.8] * 12}
_HIGH = {"payload": 2, "balance": [0.02] * 3, "friction": 1.25, "strength": [1.1] * 12, "damping": [1.2] * 12}
PRETRAINING = _LOW | {"delay": 0.0}, _HIGH | {"delay": 0.8}

type Range = tuple[dict[str, object], dict[str, object]]


def draw(span: Range, count: int, rng: torch.Generator) -> DomainRandomisation:
    drawn = {}
    for name in (field.name for field in fields(DomainRandomisation)):
        low, high = (torch.tensor(end[name], dtype=torch.float32, device=rng.device) for end in span)
        drawn[name] = low.lerp(high, torch.rand(count, *low.shape, generator=rng, device=rng.device))
    return DomainRandomisation(**drawn)
