"""A LeRobot checkpoint as a `Policy`."""

import dataclasses
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array, Observation, Query, Timing
from robot_rl.data.bundle import Bundle
from robot_rl.data.lerobot.info import ACTION, STATE
from robot_rl.policies.devices import Device
from robot_rl.policies.lerobot.checkpoint import KIND, LeRobotSettings
from robot_rl.policies.lerobot.layout import FeatureMap, resolve_names
from robot_rl.policies.lerobot.opening import opening, read_config
from robot_rl.policies.lerobot.processors import Processors
from robot_rl.policies.lerobot.weights import load_network

_ALL_IMAGES = "observation.images"
_log = logging.getLogger(__name__)


class LeRobotPolicy:
    """Predicts action chunks with a frozen checkpoint, by real-time chunking if it supports that."""

    def __init__(self, bundle: Bundle, device: str = "auto", compile: bool = False) -> None:
        """`compile` takes effect on CUDA only."""
        part, settings = bundle.folder_part("vla", KIND, LeRobotSettings)
        self.spec, self.version, self._device = bundle.spec, part.version, Device.named(device)
        compile = compile and self._device.where.type == "cuda"
        with opening(part.folder):
            config = self._config = read_config(part.folder, self._device)
            processors = self._processors = Processors(part.folder, config, self._device)
            names = resolve_names(self.spec, config, processors, settings)
            self._layout = FeatureMap(self.spec, config, processors, names)
            self._layout.require_statistics(self.spec)
            if settings.dataset and not math.isclose(settings.dataset.fps, self.spec.rate_hz, rel_tol=0.02):
                raise InputError(
                    f"it was trained at {settings.dataset.fps:g} Hz, and the robot runs at "
                    f"{self.spec.rate_hz:g}; give the robot that rate, or `robot-rl finetune` it on its data"
                )
            if compiles_itself := hasattr(config, "compile_model"):
                config.compile_model = compile
            network, mixed = load_network(part.folder, config, self._device)
            self._network = network.to(self._device.where).requires_grad_(False)
            self._autocast = self._device.autocast if config.use_amp or mixed else nullcontext
            self._chunks = self._network.predict_action_chunk
            if compile and not compiles_itself:
                self._chunks = torch.compile(self._chunks)
            horizon = getattr(config, "n_action_steps", None) or config.action_chunk_size
            self.timing = Timing(horizon, settings.trained_delay, config.n_obs_steps - 1, self._enable_rtc())
            self._length = self._warm_up()
        if getattr(config, "temporal_ensemble_coeff", None) is not None:
            _log.warning("the policy's temporal ensembling is not applied: each chunk replaces the last")

    def predict(self, queries: Sequence[Query], noise: Array | torch.Tensor | None = None) -> Array:
        """`noise` starts a flow or diffusion policy's sampling. It has a row for each query."""
        groups = defaultdict(list)  # LeRobot takes one set of RTC arguments for a whole batch.
        for row, query in enumerate(queries):
            committed = query.committed if self.timing.rtc else None
            length = 0 if committed is None else min(len(committed), self._length)
            groups[length, min(query.frozen, length)].append(row)
        chunks: dict[int, Array] = {}
        for (length, frozen), rows in groups.items():
            options: dict[str, Any] = (
                {"inference_delay": frozen, "execution_horizon": length} if length else {}
            )
            if noise is not None:
                options["noise"] = torch.as_tensor(noise)[rows].to(self._device.where, torch.float32)
            # A new graph takes a minute, so what the warm-up did not compile runs uncompiled.
            with torch.compiler.set_stance("eager_on_recompile"):
                found = self._predict([queries[row] for row in rows], length, options)
            chunks.update(zip(rows, found, strict=True))
        return np.stack([chunks[row] for row in range(len(queries))])

    @torch.no_grad()  # Not inference_mode, since RTC takes a gradient.
    def _predict(self, queries: Sequence[Query], guided: int, options: dict[str, Any]) -> Array:
        seen = [self._moments(query) for query in queries]
        committed = [query.committed[:guided] for query in queries if query.committed is not None]
        batch = self._layout.batch(
            {
                c: np.array([[o.images[c] for o in row] for row in seen])
                for c in self._layout.cameras.values()
            },
            np.array([[observation.state for observation in row] for row in seen]),
            [query.observation.instruction for query in queries],
            np.arange(len(queries)),
            np.stack([query.future_state for query in queries]),
            np.stack(committed) if guided else None,
        )
        # The preprocessor has put the committed actions in the model's own space, as it does targets.
        if (previous := batch.pop(ACTION, None)) is not None:
            options = options | {"prev_chunk_left_over": previous}
        self._set_queues(batch)
        with self._autocast():
            output = self._chunks(batch, **options)
        # A policy may give predicted frames or text beside its actions.
        return self._layout.commands(output[ACTION] if isinstance(output, Mapping) else output)

    def _moments(self, query: Query) -> list[Observation]:
        count = self.timing.history + 1
        moments = [*query.earlier, query.observation][-count:]
        return moments[:1] * (count - len(moments)) + moments

    def _set_queues(self, batch: dict[str, Any]) -> None:
        """Some policies read their history from queues. These must hold this batch's and no other's."""
        self._network.reset()
        queues = getattr(self._network, "_queues", None) or {}
        if _ALL_IMAGES in queues:
            batch[_ALL_IMAGES] = torch.stack([batch[key] for key in self._config.image_features], dim=2)
        for key in queues.keys() & {STATE, _ALL_IMAGES}:
            queues[key].extend(batch[key].unbind(1))

    def _enable_rtc(self) -> bool:
        from lerobot.policies.rtc.configuration_rtc import RTCConfig

        if not self._network.supports_rtc():
            return False
        if hasattr(self._network, "init_rtc_processor"):
            saved = self._config.rtc_config or RTCConfig()
            # The mode "trained" raises in mid-episode, at the first delay beyond those it was trained for.
            self._config.rtc_config = dataclasses.replace(saved, enabled=True, mode="guided", debug=False)
            self._network.init_rtc_processor()
        return True

    def _blank_query(self) -> Query:
        images = {c.name: np.zeros((c.height, c.width, 3), np.uint8) for c in self.spec.cameras}
        state = np.array([(channel.low + channel.high) / 2 for channel in self.spec.state], np.float32)
        return Query(Observation(images, state, "warm up", 0.0), state)

    def _warm_up(self) -> int:
        """Returns the ticks in a chunk."""
        chunks = self._predict([self._blank_query()], 0, {})
        if chunks.ndim != 3 or chunks.shape[1] < self.timing.horizon:
            raise InputError(f"it gave actions of shape {chunks.shape}, not a chunk of {self.timing.horizon}")
        if not np.isfinite(chunks).all():
            raise InputError("it gave actions that are not finite")
        return chunks.shape[1]
