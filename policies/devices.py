"""Where networks are trained: the device that a recipe names, and a CPU's memory."""

import ctypes
import platform
from dataclasses import dataclass

import torch

from robot_rl.core.errors import InputError


@dataclass(frozen=True)
class Device:
    """The CPU or GPU on which a network runs, and whether it computes in bfloat16 there."""

    where: torch.device
    bf16: bool
    """Never on a CPU, most of which only emulate it."""

    @staticmethod
    def named(name: str) -> "Device":
        if name == "auto":
            name = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            where = torch.empty(0, device=name).device
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"cannot use the device {name!r}; try auto, cpu or cuda: {cause}") from error
        return Device(where, where.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.where.type, torch.bfloat16, enabled=self.bf16)


def keep_freed_memory() -> None:
    """glibc hands each batch's activations back to the system, and fetching them again doubles a step."""
    if platform.libc_ver()[0] == "glibc":
        for m_trim_or_mmap_threshold, size in ((-1, 2**28), (-3, 2**25)):
            ctypes.CDLL(None).mallopt(m_trim_or_mmap_threshold, size)
