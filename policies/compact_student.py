"""The compact VLA in training."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import nn

from robot_rl.core.types import Array
from robot_rl.data.bundle import FolderPart, Part
from robot_rl.policies.compact_vla import CompactVLA
from robot_rl.policies.lessons import Lesson
from robot_rl.policies.loading import vla_bundle
from robot_rl.policies.scaling import stack_frames


class CompactStudent:
    """A `Student`. Each frame is encoded once and shared by all of its offsets."""

    history, learning_rate = 0, 3e-3

    def __init__(self, vla: CompactVLA, *, keep_keypoints: bool = False, noise: float = 0.0) -> None:
        """With `keep_keypoints` the convolutions stay as they are. `noise` is added to the keypoints."""
        self._vla, self._noise, self.ticks = vla, noise, list(range(vla.config.chunk))
        self._kept: dict[int, torch.Tensor] | None = {} if keep_keypoints else None
        self.network: nn.Module = nn.ModuleList([vla.encoder, vla.head])
        vla.encoder.train(not keep_keypoints).requires_grad_(not keep_keypoints).fuse.requires_grad_(True)

    def losses(self, lesson: Lesson) -> dict[str, torch.Tensor]:
        vla, points = self._vla, self._keypoints(lesson)
        features = vla.encoder.fuse(points + self._noise * torch.randn_like(points))
        leads = np.arange(lesson.futures.shape[1])
        inputs = vla.head_input(features[:, None], lesson.states, lesson.futures, leads)
        errors = vla.head.errors(inputs, torch.from_numpy(vla.scaling.action(lesson.actions)))
        losses = {"action_loss": errors[torch.from_numpy(lesson.valid)].mean()}
        if lesson.data.hints is not None:
            hints = torch.from_numpy(lesson.data.hints[lesson.rows])
            losses["hint_loss"] = (features[:, : hints.shape[1]] - hints).abs().mean()
        return losses

    def parts(self, scratch: Path) -> Mapping[str, Part | FolderPart]:
        self._vla.encoder.eval()
        return vla_bundle(self._vla).parts

    def _keypoints(self, lesson: Lesson) -> torch.Tensor:
        if self._kept is None:
            return self._look(lesson, lesson.rows)
        if new := sorted(set(lesson.rows.tolist()) - self._kept.keys()):
            self._kept.update(zip(new, self._look(lesson, np.array(new)), strict=True))
        return torch.stack([self._kept[row] for row in lesson.rows.tolist()])

    def _look(self, lesson: Lesson, rows: Array) -> torch.Tensor:
        encoder, data = self._vla.encoder, lesson.data
        seen = {camera.name: data.frames[camera.name][rows] for camera in encoder.spec.cameras}
        frames = np.stack(
            [stack_frames(encoder.spec, {n: f[i] for n, f in seen.items()}) for i in range(len(rows))]
        )
        bags = encoder.bag_of_words([data.instructions[row] for row in rows])
        return encoder.keypoints(torch.from_numpy(frames), bags)
