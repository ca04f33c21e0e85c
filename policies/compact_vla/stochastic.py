"""The compact VLA in PPO."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from robot_rl.core.types import Array, Query
from robot_rl.data.bundle import FolderPart, Part
from robot_rl.policies.compact_vla.heads import FlowHead
from robot_rl.policies.compact_vla.model import CompactVLA
from robot_rl.policies.devices import to_device
from robot_rl.policies.loading import vla_bundle
from robot_rl.policies.stochastic import FlowSde, GaussianNoise, Samples, deviations

_FLOW_STEPS = 4
"""Fewer than on the robot. The head predicts the clean chunk, and so undoes the noise of early steps."""


class StochasticCompactVLA:
    """A `StochasticPolicy`. PPO trains the head, on the features that each chunk was drawn from."""

    learning_rate, micro_batch = 5e-5, 4096

    def __init__(self, vla: CompactVLA, ticks: int, noise: float) -> None:
        self.vla, self.timing, actions = vla, vla.timing, len(vla.spec.action)
        self.network: nn.Module = nn.ModuleList([vla.encoder.eval(), vla.head])
        self.features = vla.encoder.config.features
        radii = vla.normaliser.change(np.ones(actions, np.float32))
        self._gaussian = GaussianNoise(ticks, deviations(vla.spec, noise) / radii)
        self._flow = FlowSde(_FLOW_STEPS, ticks, actions)

    @torch.no_grad()
    def sample(self, queries: Sequence[Query], generator: torch.Generator) -> tuple[Array, Samples]:
        vla, seen = self.vla, [query.observation for query in queries]
        frames = np.stack([vla.encoder.pictures(each.images) for each in seen])
        bags = vla.encoder.bag_of_words([each.instruction for each in seen])
        samples = {
            "frames": frames,
            "bags": bags.cpu().numpy(),
            "features": vla.encoder(vla.tensor(frames), bags)[:, : self.features].cpu().numpy(),
            "state": np.stack([each.state for each in seen]),
            "future": np.stack([query.future_state for query in queries]),
            "lead": np.array([query.lead for query in queries]),
        }
        inputs = self._inputs(samples)
        if isinstance(vla.head, FlowHead):
            shape = len(queries), vla.config.chunk, len(vla.spec.action)
            chunks = to_device(torch.randn(shape, generator=generator), inputs.device)
            sample = self._flow.begin(len(queries), generator)
            for step in range(self._flow.steps):
                time = inputs.new_full([len(queries)], 1 - step / self._flow.steps)
                velocity = sample.steer(chunks, vla.head.velocity(inputs, chunks, time), time)
                chunks = chunks - velocity / self._flow.steps
            drawn = sample.samples
        else:
            chunks, drawn = self._gaussian.sample(vla.head(inputs), generator)
        return vla.normaliser.command(chunks.clamp(-1, 1).cpu().numpy()), samples | drawn

    def log_likelihoods(self, samples: Samples) -> Tensor:
        vla, inputs = self.vla, self._inputs(samples)
        if not isinstance(vla.head, FlowHead):
            return self._gaussian.log_likelihoods(vla.head(inputs), samples)
        velocity = vla.head.velocity(inputs, vla.tensor(samples["noisy"]), vla.tensor(samples["time"]))
        return self._flow.log_likelihoods(velocity, samples)

    def parts(self, scratch: Path) -> Mapping[str, Part | FolderPart]:
        return vla_bundle(self.vla).parts

    def _inputs(self, samples: Samples) -> Tensor:
        features = self.vla.tensor(samples["features"])
        return self.vla.head_input(features, samples["state"], samples["future"], samples["lead"])
