"""The two ways in which the compact VLA makes a chunk: regression, and flow matching."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from robot_rl.core.errors import needs_lerobot
from robot_rl.policies.devices import noise_like, to_device
from robot_rl.policies.layers import mlp

_FLOW_STEPS = 10


class RegressionHead(nn.Sequential):
    """An MLP that predicts the whole action chunk in one pass, and is trained with an L1 loss."""

    def __init__(self, inputs: int, hidden: int, chunk: int, actions: int) -> None:
        super().__init__(
            mlp(inputs, hidden, hidden, hidden, chunk * actions), nn.Unflatten(-1, (chunk, actions))
        )

    def errors(self, inputs: torch.Tensor, chunks: torch.Tensor) -> torch.Tensor:
        """The mean absolute error of each tick, as (..., ticks), for `chunks` of (..., ticks, actions)."""
        return (self(inputs) - chunks).abs().mean(dim=-1)


class FlowHead(nn.Module):
    """Time runs from 1, which is noise, to 0, as in LeRobot.

    The network gives the clean chunk, from which the velocity follows: a small one is too narrow
    to pass the noise through to its output.
    """

    def __init__(self, inputs: int, hidden: int, chunk: int, actions: int) -> None:
        super().__init__()
        self._shape = chunk, actions
        self.net = mlp(inputs + chunk * actions + 1, hidden, hidden, hidden, chunk * actions)

    def forward(self, inputs: torch.Tensor, noisy: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        seen = (1 - time) * noisy.flatten(-2)  # Pure noise says nothing.
        return self.net(torch.cat([inputs, seen, 2 * time - 1], dim=-1)).unflatten(-1, self._shape)

    def velocity(self, inputs: torch.Tensor, noisy: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        """`time` has a number for each row."""
        return (noisy - self(inputs, noisy, time[:, None])) / time[:, None, None]

    def errors(self, inputs: torch.Tensor, chunks: torch.Tensor) -> torch.Tensor:
        """The flow-matching loss of each tick, as (..., ticks), for `chunks` A of (..., ticks, actions).

            x_t = (1 − t) A + t ε,   with ε ~ N(0, I), t = u^(1/4) and u uniform in 0..1
            loss = mean (f(inputs, x_t, t) − A)², over the actions

        The network f predicts the clean chunk. Actions are scaled to about -1..1.
        """
        # Mostly noisy: there the observation has to decide the chunk.
        time = to_device(torch.rand(*chunks.shape[:-2], 1) ** 0.25, chunks.device)
        noisy = chunks.lerp(noise_like(chunks), time[..., None])
        return (self(inputs, noisy, time) - chunks).square().mean(dim=-1)

    def sample(
        self, inputs: torch.Tensor, prefixes: Sequence[torch.Tensor | None], frozen: Sequence[int]
    ) -> torch.Tensor:
        """Scaled chunks of shape (batch, ticks, actions), by N = 10 Euler steps from noise at t = 1:

            v = (x − f(inputs, x, t)) / t,   x ← x − v / N

        A row that has a prefix P, the queued actions as (queued, actions), is steered to join it by
        LeRobot's real-time chunking, with no gradient taken through the network:

            v ← v − g(t) W (P − (x − t v))

        g is LeRobot's guidance weight. W is 1 on the row's `frozen` ticks, which will have run before the
        chunk arrives, and decays to 0 by the prefix's end.
        """
        chunks = to_device(torch.randn(len(inputs), *self._shape), inputs.device)
        for time in torch.linspace(1, 1 / _FLOW_STEPS, _FLOW_STEPS).tolist():
            velocities = self.velocity(inputs, chunks, inputs.new_full([len(inputs)], time))
            for row, prefix in enumerate(prefixes):
                if prefix is not None:
                    free = velocities[row : row + 1].clone()
                    velocities[row] = _rtc().denoise_step(
                        chunks[row : row + 1], prefix, frozen[row], time, lambda _, v=free: v, len(prefix)
                    )[0]
            chunks = chunks - velocities / _FLOW_STEPS
        return chunks


def _rtc() -> Any:
    with needs_lerobot("rtc"):
        from lerobot.configs import RTCAttentionSchedule
        from lerobot.policies.rtc.configuration_rtc import RTCConfig
        from lerobot.policies.rtc.modeling_rtc import RTCProcessor
    return RTCProcessor(RTCConfig(prefix_attention_schedule=RTCAttentionSchedule.EXP))
