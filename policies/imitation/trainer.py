"""The imitation loop that pretraining and fine-tuning share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

import torch
from torch import nn

from robot_rl.core.errors import InputError
from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Array
from robot_rl.data.bundle import FolderPart, Part
from robot_rl.policies.imitation.batches import BatchSampler, ImitationBatch
from robot_rl.policies.layers import load_moments, moments_of

type Losses = dict[str, torch.Tensor]


class TrainablePolicy(Protocol):
    """A policy in training."""

    ticks: list[int]
    """Of a chunk's targets, counted from its first action."""
    network: nn.Module
    """Its parameters that require a gradient are trained, and are float32."""
    history: int
    learning_rate: float
    """The peak that suits it."""

    def losses(self, batch: ImitationBatch) -> Losses | Iterator[Losses]:
        """Their sum is minimised.

        A batch that is too large for one pass comes in shares that add up to its losses. Each share's
        gradient is taken before the next share is asked for, so only one graph is held at a time.
        """

    def parts(self, scratch: Path) -> Mapping[str, Part | FolderPart]:
        """Once trained: the parts of the new bundle. Files may be written to the empty folder `scratch`."""


class Trainer:
    """Each step is seeded by its number, so a training that is resumed ends where an unbroken one does."""

    def __init__(
        self,
        trainable: TrainablePolicy,
        sampler: BatchSampler,
        *,
        steps: int,
        batch_size: int,
        rate: float,
        seed: int,
    ) -> None:
        self._trainable, self._sampler, self._batch_size, self._seed = trainable, sampler, batch_size, seed
        self._parameters = [p for p in trainable.network.parameters() if p.requires_grad]
        self._optimiser = torch.optim.AdamW(self._parameters, rate, weight_decay=0.02, fused=True)
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(self._optimiser, rate, steps, pct_start=0.1)
        self.steps = 0
        """How many have been made."""

    def step(self) -> dict[str, float]:
        torch.manual_seed(episode_seed("imitation", self._seed, self.steps))
        self._optimiser.zero_grad()
        try:
            return self._step(self._sampler.draw(self._batch_size))
        except torch.OutOfMemoryError as error:
            raise InputError(
                "the GPU ran out of memory; lower finetune.micro_batch, set finetune.gradient_checkpointing "
                "to true, or train fewer weights with finetune.lora"
            ) from error

    def _step(self, batch: ImitationBatch) -> dict[str, float]:
        shares, totals = self._trainable.losses(batch), defaultdict[str, float](float)
        for losses in [shares] if isinstance(shares, dict) else shares:
            torch.stack(list(losses.values())).sum().backward()
            for name, loss in losses.items():
                totals[name] += loss.item()
        if not nn.utils.clip_grad_norm_(self._parameters, 1.0).isfinite():
            raise InputError(f"training diverged at step {self.steps + 1}; lower the learning rate")
        self._optimiser.step()
        self._schedule.step()
        self.steps += 1
        return dict(totals)

    def checkpoint(self) -> dict[str, Array]:
        """What training changes. Frozen weights, which may be gigabytes, are left out."""
        arrays = {name: tensor.detach().cpu().numpy().copy() for name, tensor in self._changing().items()}
        return arrays | moments_of(self._optimiser, "adam")

    @torch.no_grad()
    def restore(self, arrays: Mapping[str, Array], steps: int) -> None:
        if missing := self._changing().keys() - arrays.keys():
            raise InputError(
                f"the unfinished training has no weight {min(missing)!r}, so another version of LeRobot "
                "began it; choose another --out"
            )
        for name, tensor in self._changing().items():
            tensor.copy_(torch.tensor(arrays[name]))
        self._optimiser.step()  # Nothing has a gradient; the schedule only wants to come second.
        for _ in range(steps):
            self._schedule.step()
        load_moments(self._optimiser, "adam", arrays)
        self.steps = steps

    def _changing(self) -> dict[str, torch.Tensor]:
        network = self._trainable.network
        tensors: dict[str, torch.Tensor] = {n: p for n, p in network.named_parameters() if p.requires_grad}
        for prefix, module in network.named_modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                tensors |= dict(module.named_buffers(prefix))
        return tensors
