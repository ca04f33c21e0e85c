"""The first steps of loading a checkpoint: LeRobot and the policy's config."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from robot_rl.core.errors import InputError, needs_lerobot
from robot_rl.policies.devices import Device

_NO_CHUNKS = "does not predict a chunk of actions from one query"
_REFUSED = {
    **dict.fromkeys(("gaussian_actor", "tdmpc", "lingbot_va"), _NO_CHUNKS),
    "pi0_fast": "has LeRobot run code from a repository that the checkpoint names, which is never done",
    **dict.fromkeys(
        ("groot", "wall_x", "praxis", "lingbot_vla_v2"),
        "has LeRobot load further models that the checkpoint names, and those may be pickles",
    ),
}
_OVERRIDES = {
    # The checkpoint overwrites both backbones, so neither is downloaded.
    "pretrained_backbone_weights": None,
    "load_vlm_weights": False,
    "compile_model": False,
    "use_peft": False,
    "pretrained_path": None,
    "pretrained_revision": None,
}


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """A damaged checkpoint raises errors of a dozen libraries, which have no base class in common."""
    with needs_lerobot(f"the policy in {folder}"):
        import lerobot.policies  # noqa: F401  This registers the policy types.
    try:
        with redirect_stdout(sys.stderr):  # LeRobot prints, and stdout is for a command's JSON.
            yield
    except Exception as error:
        raise InputError(f"cannot load the LeRobot policy in {folder}: {error}") from error


def read_config(folder: Path, device: Device) -> Any:
    from lerobot.configs.policies import PreTrainedConfig

    kind = read_json(folder / "config.json").get("type")
    if kind in _REFUSED:
        raise InputError(f"a {kind} policy {_REFUSED[kind]}")
    # LeRobot's check of `use_amp` refuses a device with an index.
    config = PreTrainedConfig.from_pretrained(folder, cli_overrides=[f"--device={device.where.type}"])
    config.device = str(device.where)
    for name, value in _OVERRIDES.items():
        if hasattr(config, name):
            setattr(config, name, value)
    _require_plain_history(config)
    return config


def _require_plain_history(config: Any) -> None:
    """A policy with a memory keeps it between queries, and would here start every query without one."""
    for field in "observation", "image_observation", "state_observation":
        if (back := -min(getattr(config, f"{field}_delta_indices", None) or [0])) >= config.n_obs_steps:
            raise InputError(
                f"it remembers observations of {back} ticks ago, and a query gives a policy only its "
                f"n_obs_steps, {config.n_obs_steps}"
            )


def read_json(path: Path) -> dict[str, Any]:
    """Refuses the keys by which transformers and peft import what a file names."""

    def check(table: dict[str, Any]) -> dict[str, Any]:
        for key in ("auto_map", "trust_remote_code", "megatron_config"):
            if table.get(key):
                raise InputError(f"{path.name} sets {key}, and a checkpoint's own code is never run")
        return table

    return json.loads(path.read_bytes(), object_hook=check)
