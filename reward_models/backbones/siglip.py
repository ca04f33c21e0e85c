"""The backbone for real cameras: a pretrained SigLIP, frozen."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import layer_norm, normalize
from transformers import AutoConfig, AutoTokenizer, SiglipModel

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Embedder
from robot_rl.core.types import Array, Images
from robot_rl.policies.devices import to_device

_LAYERS = 4
"""Of the vision tower. Later ones tell what is there, not where: they cost more and score no better."""
_COLUMNS, _ROWS = 10, 8
"""Patches in a frame, whatever its size."""


class SiglipBackbone:
    """An embedding is how the frames look, where they differ from the first ones, and the instruction.

    The map of differences does not say which way a thing moved, so a task that is done now left to
    right and now right to left counts as progress both times.
    """

    slow, anchored = True, 0

    def __init__(self, name: str, cameras: Sequence[str], device: torch.device) -> None:
        try:
            if (kind := AutoConfig.from_pretrained(name).model_type) != "siglip":
                raise ValueError(f"it is a {kind} model, not a SigLIP")
            self._model = SiglipModel.from_pretrained(name, use_safetensors=True).eval()
            self._tokenizer = AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the backbone {name!r}: {error}") from error
        del self._model.vision_model.encoder.layers[_LAYERS:]
        self._model.to(device)
        config, self._cameras, self._device = self._model.config, cameras, device
        self._size = _COLUMNS * config.vision_config.patch_size, _ROWS * config.vision_config.patch_size
        self._goal = cache(self._read)
        looks, changes = len(cameras) * config.vision_config.hidden_size, len(cameras) * _COLUMNS * _ROWS
        self.groups = [looks, changes, config.text_config.projection_size]

    def watch(self, first: Images, instruction: str) -> Embedder:
        anchor, goal = self._patches(first), self._goal(instruction)
        centre = anchor.mean(1, keepdim=True)

        def embed(images: Images) -> Array:
            patches = self._patches(images)
            change = (normalize(patches - centre, dim=2) - normalize(anchor - centre, dim=2)).norm(dim=2)
            return torch.cat([patches.mean(1).flatten(), change.flatten(), goal]).cpu().numpy()

        return embed

    @torch.inference_mode()
    def _patches(self, images: Images) -> torch.Tensor:
        """Of shape (cameras, patches, channels)."""
        frames = [
            Image.fromarray(images[name]).resize(self._size, Image.Resampling.BILINEAR)
            for name in self._cameras
        ]
        pixels = to_device(np.array(frames), self._device).permute(0, 3, 1, 2) / 127.5 - 1
        tower = self._model.vision_model
        patches = tower.encoder(tower.embeddings(pixels, interpolate_pos_encoding=True)).last_hidden_state
        return layer_norm(patches, patches.shape[-1:])

    @torch.inference_mode()
    def _read(self, instruction: str) -> torch.Tensor:
        length = self._model.config.text_config.max_position_embeddings
        words = self._tokenizer(
            instruction, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        goal = self._model.text_model(to_device(words.input_ids, self._device)).pooler_output[0]
        return layer_norm(goal, goal.shape)  # On the patches' scale, so that another wording shows.
