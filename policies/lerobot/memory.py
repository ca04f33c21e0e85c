"""Fitting a policy's training into a GPU: frozen weights in bf16, and gradient checkpointing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from robot_rl.policies.lerobot.sharing import vision_towers


def set_precision(policy: nn.Module, bf16: bool) -> None:
    """Weights that are trained become float32, because bf16 would round most updates away.

    With `bf16`, those of frozen linear layers become bf16, as autocast would make them for each use.
    """
    for module in policy.modules():
        for parameter in module.parameters(recurse=False):
            if parameter.requires_grad:
                parameter.data = parameter.data.float()
            elif bf16 and isinstance(module, nn.Linear):
                parameter.data = parameter.data.bfloat16()


def recompute_activations(policy: Any, wanted: bool) -> bool:
    """Switch gradient checkpointing on or off. Returns whether that can be done for this type of policy."""
    blocks = vision_towers(policy)
    match policy.config.type:
        case "pi0" | "pi05":
            model = policy.model
            (model.gradient_checkpointing_enable if wanted else model.gradient_checkpointing_disable)()
            return True
        case "diffusion":
            policy.config.gradient_checkpointing = wanted
        case "act":
            layers = (*policy.model.encoder.layers, *policy.model.decoder.layers)
            blocks += [(layer, "forward") for layer in layers]
        case "smolvla":
            # It interleaves two transformers itself, and never calls their layers.
            both = policy.model.vlm_with_expert
            layers = (*both.get_vlm_model().text_model.layers, *both.lm_expert.layers)
            blocks += [(both, "forward_attn_layer"), (both, "forward_cross_attn_layer")]
            blocks += [(layer.mlp, "forward") for layer in layers]
        case _:
            return False
    for holder, method in blocks if wanted else ():
        # A second forward pass would count twice in BatchNorm's running statistics.
        if not any(isinstance(module, nn.BatchNorm2d) for module in holder.modules()):
            setattr(holder, method, _checkpointed(getattr(holder, method)))
    return True


def _checkpointed(block: Callable[..., Any]) -> Callable[..., Any]:
    def run(*inputs: Any, **options: Any) -> Any:
        if not torch.is_grad_enabled():
            return block(*inputs, **options)
        return checkpoint(block, *inputs, use_reentrant=False, **options)

    return run
