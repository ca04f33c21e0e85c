"""A policy's network, with every weight from the checkpoint. LeRobot's loaders only warn of a missing one."""

from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from robot_rl.core.errors import InputError
from robot_rl.policies.devices import Device
from robot_rl.policies.lerobot.checkpoint import locate_checkpoint
from robot_rl.policies.lerobot.layout import PADDED
from robot_rl.policies.lerobot.opening import read_json

_ADAPTER = "adapter_config.json"


def load_network(folder: Path, config: Any, device: Device) -> Any:
    """A PEFT adapter is merged into its base model."""
    if not (folder / _ADAPTER).is_file():
        return _load_whole(folder, config, device).to(device.where).eval()
    adapter = read_json(folder / _ADAPTER)
    if (kind := adapter.get("peft_type")) not in ("LORA", "MISS"):
        raise InputError(f"its adapter is of the type {kind}; LORA and MISS can be merged")
    if not (name := adapter.get("base_model_name_or_path")):
        raise InputError(f"{_ADAPTER} names no base model")
    base = locate_checkpoint(name, hub=True, revision=adapter.get("revision"))
    return _with_adapter(_load_whole(base, config, device), folder).to(device.where).eval()


def merged(adapted: Any) -> Any:
    """The policy inside a PEFT model. Its adapted layers become float32: bf16 would round the change away."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    for module in adapted.modules():
        if isinstance(module, BaseTunerLayer):
            module.float()
    return adapted.merge_and_unload()


def _load_whole(folder: Path, config: Any, device: Device) -> Any:
    from lerobot.policies import PreTrainedPolicy, get_policy_class
    from transformers.initialization import no_init_weights

    build, path = get_policy_class(config.type), _safetensors(folder, "model")
    loaders = ("from_pretrained", "_load_as_safetensor")
    has_own = any(getattr(build, n).__func__ is not getattr(PreTrainedPolicy, n).__func__ for n in loaders)
    if has_own and config.type not in PADDED:
        policy = build.from_pretrained(folder, config=config, strict=True)
        return policy if device.bf16 else policy.float()
    # Drawing billions of random weights takes minutes. Skipping it also skips tying, which these do not use.
    with no_init_weights() if config.type in PADDED else nullcontext():
        policy = build(config)
    weights = load_file(path)
    if hasattr(policy, "_fix_pytorch_state_dict_keys"):
        fixed = policy._fix_pytorch_state_dict_keys(weights, config)
        weights = {"model." + name.removeprefix("model."): tensor for name, tensor in fixed.items()}
    _fill(policy if device.bf16 else policy.float(), weights)
    return policy


def _fill(policy: Any, stored: dict[str, torch.Tensor]) -> None:
    def plain(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Compiling a module changes its weights' names."""
        return {name.replace("_orig_mod.", ""): tensor for name, tensor in tensors.items()}

    own, stored = plain(policy.state_dict(keep_vars=True)), plain(stored)
    filled = {id(own[name]) for name in stored if name in own}  # Tied weights are stored once.
    _require_same([name for name in own if name in stored or id(own[name]) not in filled], stored)
    for name, tensor in stored.items():
        if tensor.shape != own[name].shape:
            raise InputError(
                f"its weight {name!r} has the shape {tuple(tensor.shape)}, "
                f"where its config needs {tuple(own[name].shape)}"
            )
        if tensor.dtype == torch.float32:
            own[name].data = own[name].data.float()
        own[name].data.copy_(tensor)


def _with_adapter(policy: Any, folder: Path) -> Any:
    import peft

    stored = load_file(_safetensors(folder, "adapter_model"))
    trainable = {name for name, parameter in policy.named_parameters() if parameter.requires_grad}
    config = peft.PeftConfig.from_pretrained(str(folder))
    config.base_model_name_or_path = None
    adapted = peft.get_peft_model(policy, config)
    _require_same(peft.get_peft_model_state_dict(adapted, save_embedding_layers=False), stored)
    peft.set_peft_model_state_dict(adapted, stored)
    policy = merged(adapted)
    for name, parameter in policy.named_parameters():
        parameter.requires_grad_(name in trainable)
    return policy


def _safetensors(folder: Path, name: str) -> Path:
    if not (path := folder / f"{name}.safetensors").is_file():
        raise InputError(f"there is no {path}, and weights in other formats are not read")
    return path


def _require_same(needed: Collection[str], stored: Collection[str]) -> None:
    if missing := set(needed) - set(stored):
        raise InputError(f"its weights lack {min(missing)!r} ({len(missing)} missing in all)")
    if extra := set(stored) - set(needed):
        raise InputError(f"its config has no place for the weight {min(extra)!r} ({len(extra)} such in all)")
