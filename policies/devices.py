"""Where networks run: the device that a recipe names, tensors on their way there, and a CPU's memory."""

import ctypes
import logging
import os
import platform
import subprocess
from dataclasses import dataclass
from functools import cache

import torch
from torch import nn

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array

_log = logging.getLogger(__name__)
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Device:
    """The CPU or GPU on which a network runs, and whether it computes in bfloat16 there."""

    where: torch.device
    bf16: bool
    """Never on a CPU, most of which only emulate it."""

    @staticmethod
    def named(name: str) -> "Device":
        if name == "auto":
            name = "cuda" if has_gpu() else "cpu"
        try:  # A GPU that is too old for this PyTorch still allocates, but runs no kernel.
            where = torch.ones(1, device=name).device
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = (name.startswith("cuda") and unusable_gpu()) or str(error).partition("\n")[0]
            raise InputError(f"cannot use the device {name!r}; try auto, cpu or cuda: {cause}") from error
        return Device(where, where.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.where.type, torch.bfloat16, enabled=self.bf16)


@cache
def has_gpu() -> bool:
    """What `auto` goes by. It warns, once, if that leaves a GPU unused."""
    if cause := unusable_gpu():
        _log.warning('Running on the CPU, because %s. To do so on purpose, set device = "cpu"', cause)
    return torch.cuda.is_available()


def unusable_gpu() -> str:
    """Why PyTorch cannot use this machine's NVIDIA GPU. Empty if it can, or if there is none to be seen."""
    if torch.cuda.is_available() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        asked = subprocess.run(query, capture_output=True, text=True, timeout=10, check=False)
    except OSError:
        return ""
    except subprocess.TimeoutExpired:
        return "NVIDIA's driver does not answer nvidia-smi"
    answer = (asked.stdout + asked.stderr).strip().partition("\n")[0]
    if asked.returncode:
        return f"NVIDIA's driver does not work: nvidia-smi says {answer!r}"
    gpu, _, driver = answer.rpartition(", ")
    if not torch.version.cuda:
        return f"this PyTorch was built without CUDA, so it cannot use the {gpu}"
    return (
        f"this PyTorch is built for CUDA {torch.version.cuda}, and cannot use the {gpu} with driver {driver} "
        "(CUDA 13 needs driver 580 or newer)"
    )


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def to_device(values: Array | torch.Tensor, device: torch.device) -> torch.Tensor:
    """From the CPU to `device`, unless they are there already, with no wait for the work queued on it."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def noise_like(tensor: torch.Tensor, generator: torch.Generator | None = None) -> torch.Tensor:
    """Standard normal. The CPU draws it, so that a seed gives the same numbers on every device."""
    return to_device(torch.randn(tensor.shape, generator=generator, dtype=tensor.dtype), tensor.device)


def keep_freed_memory() -> None:
    """glibc hands each batch's activations back to the system, and fetching them again doubles a step."""
    if platform.libc_ver()[0] == "glibc":
        for m_trim_or_mmap_threshold, size in ((-1, 2**28), (-3, 2**25)):
            ctypes.CDLL(None).mallopt(m_trim_or_mmap_threshold, size)
