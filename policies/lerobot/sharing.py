"""Encoding each observation's frames once, for all the offsets that a batch has of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from robot_rl.core.types import Array


class SharedVision:
    """Wraps a policy's vision towers, so that its own `forward` still computes the loss.

    The wrappers stay in place, because gradient checkpointing calls a tower again in the backward pass.
    """

    def __init__(self, policy: Any) -> None:
        self._owners = self._firsts = torch.empty(0, dtype=torch.long)
        for holder, method in vision_towers(policy):
            setattr(holder, method, self._shared(getattr(holder, method)))

    def expect(self, owners: Array) -> None:
        """The observation that each row of the next batch shows."""
        _, firsts, inverse = np.unique(owners, return_index=True, return_inverse=True)
        self._owners, self._firsts = torch.from_numpy(inverse), torch.from_numpy(firsts)

    def _shared(self, tower: Callable[[torch.Tensor], Any]) -> Callable[[torch.Tensor], Any]:
        def spread(features: torch.Tensor) -> torch.Tensor:
            return _take(features, len(self._firsts), self._owners)

        def encode(images: torch.Tensor) -> Any:
            if len(self._firsts) == len(self._owners) or not torch.is_grad_enabled():
                return tower(images)
            output = tower(_take(images, len(self._owners), self._firsts))
            return {k: spread(v) for k, v in output.items()} if isinstance(output, dict) else spread(output)

        return encode


def _take(tensor: torch.Tensor, count: int, rows: torch.Tensor) -> torch.Tensor:
    """Of `count` rows, each of which may have been flattened into several moments and cameras."""
    return tensor.unflatten(0, (count, -1)).index_select(0, rows.to(tensor.device)).flatten(0, 1)


def vision_towers(policy: Any) -> list[tuple[nn.Module, str]]:
    """Each module that encodes frames, and the name of its method that does."""
    match policy.config.type if policy.config.image_features else None:
        case "act":
            return [(policy.model.backbone, "forward")]
        case "diffusion":
            encoder = policy.diffusion.rgb_encoder
            return [
                (one, "forward") for one in (encoder if isinstance(encoder, nn.ModuleList) else [encoder])
            ]
        case "smolvla":
            return [(policy.model.vlm_with_expert, "embed_image")]
        case "pi0" | "pi05":
            return [(policy.model.paligemma_with_expert, "embed_image")]
    return []
