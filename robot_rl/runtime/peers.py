"""The processes that torchrun has started for one training."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

# An optimiser would import this later, when its default arguments would keep the process group alive.
# The group's threads would then outlive the training, and can abort the process as it exits.
import torch.distributed.nn


@contextmanager
def peers(on_gpu: bool) -> Iterator[tuple[int, int]]:
    """Yields this process's rank, and how many there are. Each takes a GPU of its own."""
    if not torch.distributed.is_torchelastic_launched():
        yield 0, 1
        return
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield torch.distributed.get_rank(), torch.distributed.get_world_size()
    finally:
        torch.distributed.destroy_process_group()


def summed(values: Sequence[float]) -> list[float]:
    """Over the processes, each of which must call this."""
    if not torch.distributed.is_initialized():
        return list(values)
    on_gpu = torch.distributed.get_backend() == "nccl"
    totals = torch.tensor(values, dtype=torch.float64, device="cuda" if on_gpu else "cpu")
    torch.distributed.all_reduce(totals)
    return totals.tolist()
