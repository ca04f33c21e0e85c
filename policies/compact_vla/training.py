"""The compact VLA in training."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import nn

from robot_rl.core.types import Array
from robot_rl.data.bundle import FolderPart, Part
from robot_rl.policies.compact_vla.model import CompactVLA
from robot_rl.policies.devices import noise_like
from robot_rl.policies.imitation.batches import ImitationBatch
from robot_rl.policies.loading import vla_bundle


class TrainableCompactVLA:
    """A `TrainablePolicy`. Each frame is encoded once and shared by all of its offsets."""

    history, learning_rate = 0, 3e-3

    def __init__(self, vla: CompactVLA, *, keep_keypoints: bool = False, noise: float = 0.0) -> None:
        """With `keep_keypoints` the convolutions stay as they are. `noise` is added to the keypoints."""
        self._vla, self._noise, self.ticks = vla, noise, list(range(vla.config.chunk))
        self._kept: dict[int, torch.Tensor] | None = {} if keep_keypoints else None
        self.network: nn.Module = nn.ModuleList([vla.encoder, vla.head])
        vla.encoder.train(not keep_keypoints).requires_grad_(not keep_keypoints).fuse.requires_grad_(True)

    def losses(self, batch: ImitationBatch) -> dict[str, torch.Tensor]:
        vla, points = self._vla, self._keypoints(batch)
        features = vla.encoder.fuse(points + self._noise * noise_like(points))
        leads = np.arange(batch.futures.shape[1])
        inputs = vla.head_input(features[:, None], batch.states, batch.futures, leads)
        errors = vla.head.errors(inputs, vla.tensor(vla.normaliser.action(batch.actions)))
        valid = vla.tensor(np.flatnonzero(batch.valid))  # A mask would make the host wait for its count.
        losses = {"action_loss": errors.flatten().index_select(0, valid).mean()}
        if batch.data.aux_targets is not None:
            aux_targets = vla.tensor(batch.data.aux_targets[batch.rows])
            losses["hint_loss"] = (features[:, : aux_targets.shape[1]] - aux_targets).abs().mean()
        return losses

    def parts(self, scratch: Path) -> Mapping[str, Part | FolderPart]:
        self._vla.encoder.eval()
        return vla_bundle(self._vla).parts

    def _keypoints(self, batch: ImitationBatch) -> torch.Tensor:
        if self._kept is None:
            return self._look(batch, batch.rows)
        if new := sorted(set(batch.rows.tolist()) - self._kept.keys()):
            self._kept.update(zip(new, self._look(batch, np.array(new)), strict=True))
        return torch.stack([self._kept[row] for row in batch.rows.tolist()])

    def _look(self, batch: ImitationBatch, rows: Array) -> torch.Tensor:
        encoder, data = self._vla.encoder, batch.data
        seen = {camera.name: data.frames[camera.name][rows] for camera in encoder.spec.cameras}
        side = encoder.config.shrinks_to(encoder.spec)
        if all(each.shape[1:3] == (side, side) for each in seen.values()):  # They were shrunk when cached.
            frames = np.stack(list(seen.values()), axis=1)
        else:
            frames = np.stack(
                [encoder.pictures({n: f[i] for n, f in seen.items()}) for i in range(len(rows))]
            )
        bags = encoder.bag_of_words([data.instructions[row] for row in rows])
        return encoder.keypoints(self._vla.tensor(frames), bags)
