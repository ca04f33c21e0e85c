"""A policy's network, with every weight from the checkpoint. LeRobot's loaders only warn of a missing one."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from robot_rl.core.errors import InputError
from robot_rl.policies.devices import Device
from robot_rl.policies.lerobot.checkpoint import locate_checkpoint
from robot_rl.policies.lerobot.layout import PADDED
from robot_rl.policies.lerobot.opening import read_json

_ADAPTER, _SHARDS = "adapter_config.json", "model.safetensors.index.json"


def load_network(folder: Path, config: Any, device: Device) -> tuple[Any, bool]:
    """The policy, with a PEFT adapter merged into it, for the caller to move to the device.

    Also gives whether it needs autocast: float32 weights are never rounded, so a policy that LeRobot
    builds in bf16 may have layers of both types.
    """
    if not (folder / _ADAPTER).is_file():
        return _load_whole(folder, config, device)
    adapter = read_json(folder / _ADAPTER)
    if (kind := adapter.get("peft_type")) not in ("LORA", "MISS"):
        raise InputError(f"its adapter is of the type {kind}; LORA and MISS can be merged")
    if not (name := adapter.get("base_model_name_or_path")):
        raise InputError(f"{_ADAPTER} names no base model")
    base = locate_checkpoint(name, hub=True, revision=adapter.get("revision"))
    policy, mixed = _load_whole(base, config, device)
    narrow = _narrow(policy)
    policy = _with_adapter(policy, folder).eval()
    return policy, mixed or _narrow(policy) < narrow


def merged(adapted: Any) -> Any:
    """The policy inside a PEFT model. Its adapted layers become float32: bf16 would round the change away."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    for module in adapted.modules():
        if isinstance(module, BaseTunerLayer):
            module.float()
    return adapted.merge_and_unload()


def _load_whole(folder: Path, config: Any, device: Device) -> tuple[Any, bool]:
    from lerobot.policies import PreTrainedPolicy, get_policy_class
    from lerobot.policies.checkpoint import SafetensorsCheckpoint
    from transformers.initialization import no_init_weights

    build, files = get_policy_class(config.type), _weight_files(folder)
    loaders = ("from_pretrained", "_load_as_safetensor", "_load_checkpoint")
    has_own = any(getattr(build, n).__func__ is not getattr(PreTrainedPolicy, n).__func__ for n in loaders)
    if config.type in PADDED:
        # On the CPU, so that training can shrink it before it takes a GPU's memory.
        where, config.device = config.device, "cpu"
        # Drawing billions of random weights takes minutes. Skipping it also skips tying, which these lack.
        with no_init_weights():
            policy = build(config)
        config.device = where
    elif has_own:
        policy = build.from_pretrained(folder, config=config, strict=True)
        return policy if device.bf16 else policy.float(), False
    else:
        policy = build(config)
    weights = _renamed(SafetensorsCheckpoint(files).load_state_dict())
    if hasattr(policy, "_fix_pytorch_state_dict_keys"):
        fixed = policy._fix_pytorch_state_dict_keys(weights, config)
        weights = {"model." + name.removeprefix("model."): tensor for name, tensor in fixed.items()}
    narrow = _narrow(policy if device.bf16 else policy.float())
    _fill(policy, weights)
    return policy.eval(), 0 < _narrow(policy) < narrow


def _narrow(policy: Any) -> int:
    return sum(parameter.dtype == torch.bfloat16 for parameter in policy.parameters())


def _renamed(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Under LeRobot 0.6, transformers had another name for PaliGemma's vision tower."""
    from lerobot.policies.utils import rename_legacy_vision_model_keys

    rename_legacy_vision_model_keys(None, weights, "")
    return weights


def _weight_files(folder: Path) -> list[Path]:
    from lerobot.policies.checkpoint import safetensors_shard_names

    if (folder / _SHARDS).is_file() and not (folder / "model.safetensors").is_file():
        return [folder / name for name in safetensors_shard_names(folder / _SHARDS)]
    return [_safetensors(folder, "model")]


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

    stored = _renamed(load_file(_safetensors(folder, "adapter_model")))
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
