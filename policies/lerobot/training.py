"""A LeRobot checkpoint as a `TrainablePolicy`: VLASH's offsets through the policy's own loss."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle, FolderPart
from robot_rl.policies.devices import Device
from robot_rl.policies.imitation.batches import Demonstrations, ImitationBatch
from robot_rl.policies.lerobot.checkpoint import KIND, LeRobotSettings
from robot_rl.policies.lerobot.layout import PADDED, FeatureMap, resolve_names
from robot_rl.policies.lerobot.opening import opening, read_config
from robot_rl.policies.lerobot.processors import Processors
from robot_rl.policies.lerobot.refitting import measure, take_features
from robot_rl.policies.lerobot.sharing import SharedVision
from robot_rl.policies.lerobot.weights import load_network, merged

LARGE = 10**9
"""Above so many parameters, LoRA is the default."""
_RANK = 32
_LORA_SPEEDUP = 10
"""A policy's own learning rate is meant for its full weights."""
_log = logging.getLogger(__name__)


class TrainableLeRobot:
    """Fine-tunes a checkpoint for a delay, in full or with LoRA, and saves it in LeRobot's format."""

    def __init__(
        self,
        bundle: Bundle,
        data: Demonstrations,
        delay: int,
        *,
        lora: int | None,
        offsets: int,
        device: str = "auto",
    ) -> None:
        """`lora` is a rank, 0 for none, or None to go by size. An observation gives up to `offsets` rows."""
        if offsets < 1 or (lora or 0) < 0:
            raise InputError(
                f"finetune.offsets must be 1 or more and lora 0 or more, not {offsets} and {lora}"
            )
        part, settings = bundle.folder_part("vla", KIND, LeRobotSettings)
        self._delay, self._offsets, self._device = delay, offsets, Device.named(device)
        with opening(part.folder):
            config = read_config(part.folder, self._device)
            if max(config.observation_delta_indices or [0]) > 0:
                raise InputError(
                    f"a {config.type} policy trains on future frames, which finetune does not give"
                )
            self._processors = Processors(part.folder, config, self._device)
            self.ticks, self.history = list(config.action_delta_indices), config.n_obs_steps - 1
            self._layout = self._fit(bundle.spec, config, settings, data)
            if delay and not self._layout.names.state:
                raise InputError("it takes no state, so it cannot be trained for a delay")
            self.network = load_network(part.folder, config, self._device)
        self._adapted = _with_lora(self.network, lora)
        self.learning_rate = config.get_optimizer_preset().lr * (_LORA_SPEEDUP if self._adapted else 1)
        for parameter in self.network.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()
        self._vision, self._valid = SharedVision(self.network), torch.empty(0)
        self._heed_padding(config)

    def losses(self, batch: ImitationBatch) -> dict[str, torch.Tensor]:
        owners, offsets = self._draw(batch)
        inputs = self._layout.batch(
            batch.frames,
            batch.states,
            batch.instructions,
            owners,
            batch.futures[owners, offsets],
            batch.actions[owners, offsets],
        )
        self._valid = torch.tensor(batch.valid[owners, offsets], device=self._device.where)
        self._vision.expect(owners)
        self.network.train()
        with self._device.autocast():
            loss, _ = self.network.forward(inputs | {"action_is_pad": ~self._valid})
        return {"action": loss.float()}

    def parts(self, scratch: Path) -> Mapping[str, FolderPart]:
        if self._adapted:
            self.network, self._adapted = merged(self._adapted), None
        self.network.save_pretrained(scratch)
        self._processors.save(scratch)
        config = msgspec.to_builtins(self._layout.names) | {"trained_delay": self._delay}
        return {"vla": FolderPart(KIND, config, scratch)}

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

    def _heed_padding(self, config: Any) -> None:
        """Here a target that is not valid may be a mistake of the policy's, so none may be learned."""
        if hasattr(config, "do_mask_loss_for_padding"):
            config.do_mask_loss_for_padding = True
        if config.type in ("pi0", "pi05"):  # They take the mean over every tick, whatever the batch says.
            errors = self.network.model.forward

            def masked(*inputs: Any) -> torch.Tensor:
                return errors(*inputs) * self._valid[..., None] / self._valid.float().mean()

            self.network.model.forward = masked


def _with_lora(policy: Any, rank: int | None) -> Any:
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
