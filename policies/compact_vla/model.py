"""A VLA small enough to train on a CPU: images, instruction and state to a chunk of actions."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
import torch

from robot_rl.core.bounds import Count, Width
from robot_rl.core.limits import MAX_CHUNK_TICKS
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Observation, Query, Timing
from robot_rl.policies.compact_vla.heads import FlowHead, RegressionHead
from robot_rl.policies.devices import device_of, to_device
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.normaliser import Normaliser


class VLAConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The compact VLA's chunk length and kind of head, and the delay in ticks that it is trained for."""

    chunk: Annotated[int, msgspec.Meta(ge=1, le=MAX_CHUNK_TICKS)]
    trained_delay: Count
    hidden: Width = 256
    knows_lead: bool = False
    """The head is told how old the frames will be, which it needs if the scene moves by itself."""
    flow: bool = False


class CompactVLA:
    """A `Policy`. Its head sees the scene as it was observed, and the state as it will be."""

    def __init__(self, encoder: KeypointEncoder, config: VLAConfig, version: str = "untrained") -> None:
        self.spec: RobotSpec = encoder.spec
        self.encoder, self.config, self.version = encoder, config, version
        self.timing = Timing(config.chunk, config.trained_delay, rtc=config.flow)
        self.normaliser = Normaliser(self.spec)
        actions = len(self.spec.action)
        inputs = encoder.config.features + 2 * self.normaliser.state_size + actions + config.knows_lead
        self.head = (FlowHead if config.flow else RegressionHead)(
            inputs, config.hidden, config.chunk, actions
        )

    def to(self, device: torch.device) -> "CompactVLA":
        self.encoder.to(device)
        self.head.to(device)
        return self

    def tensor(self, array: Array) -> torch.Tensor:
        """On this policy's device."""
        return to_device(array, device_of(self.head))

    def head_input(self, features: torch.Tensor, state: Array, future: Array, lead: Array) -> torch.Tensor:
        """All are broadcast to the shape of `future`, so one encoding serves many offsets."""
        normaliser, state, rows = self.normaliser, np.broadcast_to(state, future.shape), future.shape[:-1]
        parts = [normaliser.state(state), normaliser.state(future), normaliser.movement(state, future) / 2]
        if self.config.knows_lead:
            parts.append(np.broadcast_to(lead / 4 - 1, rows)[..., None])
        fused = features[..., : self.encoder.config.features].expand(*rows, -1)
        return torch.cat([fused, self.tensor(np.concatenate(parts, axis=-1, dtype=np.float32))], dim=-1)

    @torch.no_grad()
    def predict(self, queries: Sequence[Query]) -> Array:
        frames = np.stack([self.encoder.pictures(query.observation.images) for query in queries])
        bags = self.encoder.bag_of_words([query.observation.instruction for query in queries])
        inputs = self.head_input(
            self.encoder(self.tensor(frames), bags),
            np.stack([query.observation.state for query in queries]),
            np.stack([query.future_state for query in queries]),
            np.array([query.lead for query in queries]),
        )
        if isinstance(self.head, FlowHead):
            prefixes = [self._prefix(query) for query in queries]
            chunks = self.head.sample(inputs, prefixes, [query.frozen for query in queries])
        else:
            chunks = self.head(inputs)
        return self.normaliser.command(chunks.clamp(-1, 1).cpu().numpy())

    def warm_up(self) -> None:
        """A GPU loads its kernels on the first call, for which a robot should not have to wait."""
        images = {c.name: np.zeros((c.height, c.width, 3), np.uint8) for c in self.spec.cameras}
        state = np.zeros(len(self.spec.state), np.float32)
        self.predict([Query(Observation(images, state, self.encoder.config.vocabulary[0], 0.0), state)])

    def _prefix(self, query: Query) -> torch.Tensor | None:
        if query.committed is None:
            return None
        return self.tensor(self.normaliser.action(query.committed[: self.config.chunk]))
