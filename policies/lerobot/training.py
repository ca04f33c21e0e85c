"""A LeRobot checkpoint as a `TrainablePolicy`: VLASH's offsets through the policy's own loss."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle, FolderPart
from robot_rl.policies.devices import Device, device_of
from robot_rl.policies.imitation.batches import Demonstrations, ImitationBatch
from robot_rl.policies.imitation.config import FinetuneConfig
from robot_rl.policies.imitation.trainer import Losses
from robot_rl.policies.lerobot.checkpoint import KIND, LeRobotSettings, Names
from robot_rl.policies.lerobot.layout import PADDED, FeatureMap, resolve_names
from robot_rl.policies.lerobot.memory import recompute_activations, set_precision
from robot_rl.policies.lerobot.opening import opening, read_config
from robot_rl.policies.lerobot.processors import Processors
from robot_rl.policies.lerobot.refitting import measure, take_features
from robot_rl.policies.lerobot.sharing import SharedVision
from robot_rl.policies.lerobot.weights import load_network, merged

LARGE = 10**9
"""Above so many parameters, LoRA is the default."""
VLA = 3 * 10**8
"""Above so many, gradient checkpointing is the default, and a pass holds `PASS` rows, not observations."""
PASS = 8
"""LeRobot's default batch, for which its guide states the memory that each policy needs."""
_RANK = 32
LORA_SPEEDUP = 10
"""A policy's own learning rate is meant for its full weights."""
_log = logging.getLogger(__name__)


class TrainableLeRobot:
    """Fine-tunes a checkpoint for a delay, in full or with LoRA, and saves it in LeRobot's format."""

    def __init__(self, bundle: Bundle, data: Demonstrations, options: FinetuneConfig) -> None:
        part, settings = bundle.folder_part("vla", KIND, LeRobotSettings)
        self._delay, self._offsets, device = options.max_delay, options.offsets, Device.named(options.device)
        self._device = dataclasses.replace(device, bf16=device.bf16 and options.bf16)
        with opening(part.folder):
            config = read_config(part.folder, self._device)
            if max(config.observation_delta_indices or [0]) > 0:
                raise InputError(
                    f"a {config.type} policy trains on future frames, which finetune does not give"
                )
            self._processors = Processors(part.folder, config, self._device)
            self.ticks, self.history = list(config.action_delta_indices), config.n_obs_steps - 1
            self._layout = self._fit(bundle.spec, config, settings, data)
            if self._delay and not self._layout.names.state:
                raise InputError("it takes no state, so it cannot be trained for a delay")
            self.network, _ = load_network(part.folder, config, self._device)
        is_vla = sum(parameter.numel() for parameter in self.network.parameters()) > VLA
        self._adapted = with_lora(self.network, None if options.lora == "auto" else options.lora)
        self.learning_rate = config.get_optimizer_preset().lr * (LORA_SPEEDUP if self._adapted else 1)
        set_precision(self.network, self._device.bf16)
        try:
            self.network.to(self._device.where)
        except torch.OutOfMemoryError as error:
            raise InputError(f"the policy's weights alone do not fit in {self._device.where}") from error
        usual = max(1, PASS // min(self._offsets, self._delay + 1)) if is_vla else PASS
        self._micro_batch = usual if options.micro_batch == "auto" else options.micro_batch
        recompute = options.gradient_checkpointing
        if recompute == "auto":
            recompute = is_vla or getattr(config, "gradient_checkpointing", False)
        if not recompute_activations(self.network, bool(recompute)) and recompute:
            _log.warning("gradient checkpointing is left to the config of a %s policy", config.type)
        self._vision = SharedVision(self.network)
        # A target that is not valid may be a mistake of the policy's, so none may be learned.
        if hasattr(config, "do_mask_loss_for_padding"):
            config.do_mask_loss_for_padding = True

    def losses(self, batch: ImitationBatch) -> Iterator[Losses]:
        """One share for each micro-batch of observations.

        A policy's loss is a mean over the valid targets, so a share is weighted by its part of those.
        """
        owners, offsets = self._draw(batch)
        valid = batch.valid[owners, offsets]
        self.network.train()
        for start in range(0, len(batch.rows), self._micro_batch):
            seen = slice(start, start + self._micro_batch)
            rows = (seen.start <= owners) & (owners < seen.stop)
            inputs = self._layout.batch(
                {camera: batch.frames[camera][seen] for camera in self._layout.cameras.values()},
                batch.states[seen],
                batch.instructions[seen],
                owners[rows] - start,
                batch.futures[owners[rows], offsets[rows]],
                batch.actions[owners[rows], offsets[rows]],
            )
            inputs["action_is_pad"] = torch.tensor(~valid[rows], device=self._device.where)
            self._vision.expect(owners[rows])
            share = float(valid[rows].sum() / valid.sum())
            yield {"action": share * self._loss(inputs, float(rows.mean()) / share)}

    def _loss(self, inputs: dict[str, Any], kl_scale: float) -> torch.Tensor:
        """ACT's KL term is a mean over rows and not targets. `kl_scale` makes its share that of the rows."""
        config = self.network.config
        scaled = config.type == "act"
        if scaled:
            weight, config.kl_weight = config.kl_weight, config.kl_weight * kl_scale
        with self._device.autocast():
            loss, _ = self.network.forward(inputs)
        if scaled:
            config.kl_weight = weight
        return loss.float()

    def parts(self, scratch: Path) -> Mapping[str, FolderPart]:
        adapted, self._adapted, names = self._adapted, None, self._layout.names
        return {"vla": saved_part(self.network, adapted, self._processors, names, self._delay, scratch)}

    def _draw(self, batch: ImitationBatch) -> tuple[Array, Array]:
        """The observation and the offset of each row."""
        usable = batch.valid[:, :, self.ticks.index(0)]
        ranks = np.where(usable, torch.rand(usable.shape).numpy(), 2).argsort(axis=1).argsort(axis=1)
        owners, offsets = np.nonzero(usable & (ranks < self._offsets))
        return owners, offsets

    def _fit(
        self, spec: RobotSpec, config: Any, settings: LeRobotSettings, data: Demonstrations
    ) -> FeatureMap:
        """The checkpoint's own features and statistics if they serve, else the robot's and the data's."""
        processors, layout = self._processors, None
        try:
            layout = FeatureMap(spec, config, processors, resolve_names(spec, config, processors, settings))
            layout.require_statistics(spec)
            return layout
        except InputError as misfit:
            if layout is None and config.type not in PADDED:
                raise
            _log.warning(
                "treating the checkpoint as a base model, with statistics from the data, because %s",
                str(misfit).partition(";")[0],
            )
        if layout is None or config.type in PADDED:
            names = take_features(spec, config, processors, layout.names if layout else settings)
            layout = FeatureMap(spec, config, processors, names)
        processors.refit(measure(spec, data, layout, processors.relative, len(self.ticks)))
        processors.require_statistics(layout.inputs)
        return layout


def saved_part(
    policy: Any, adapted: Any, processors: Processors, names: Names, delay: int, scratch: Path
) -> FolderPart:
    """Writes a checkpoint that LeRobot loads. The adapters of `with_lora` are merged into `policy` first."""
    if adapted:
        merged(adapted)
    policy.config.device = device_of(policy).type  # With an index, `use_amp` would not load.
    policy.save_pretrained(scratch)
    processors.save(scratch)
    return FolderPart(KIND, msgspec.to_builtins(names) | {"trained_delay": delay}, scratch)


def with_lora(policy: Any, rank: int | None) -> Any:
    """Puts adapters into `policy` and freezes the rest. Returns the PEFT model around it, or None."""
    targets = policy._get_default_peft_targets()
    if rank is None:
        rank = _RANK if targets and sum(p.numel() for p in policy.parameters()) > LARGE else 0
    if not rank:
        return None
    if not targets:
        raise InputError(f"LeRobot names no layers of {policy.name} for LoRA; set finetune.lora to 0")
    from peft import LoraConfig, get_peft_model

    _log.info("training LoRA adapters of rank %d", rank)
    return get_peft_model(policy, LoraConfig(**targets | {"r": rank, "lora_alpha": rank}))
