"""Exploration with a known likelihood, which a policy gradient needs: Gaussian noise, and Flow-SDE."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from robot_rl.core.channels import step_limits
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Query, Timing
from robot_rl.data.bundle import FolderPart, Part
from robot_rl.policies.devices import noise_like, to_device

type Samples = dict[str, Array]
"""What is kept of sampled chunks, with a row for each. It has at least `log_likelihood` and `features`."""


class StochasticPolicy(Protocol):
    """A policy in PPO. Its likelihood covers the first ticks of a chunk, which are those that will run."""

    network: nn.Module
    """Its parameters that require a gradient are trained, and are float32."""
    timing: Timing
    features: int
    """The width of a sample's `features`."""
    learning_rate: float
    """One that is safe to begin with."""
    micro_batch: int
    """The rows of one backward pass."""

    def sample(self, queries: Sequence[Query], generator: torch.Generator) -> tuple[Array, Samples]:
        """Chunks as `Policy.predict` gives them. `features` is what the policy made of the frames."""

    def log_likelihoods(self, samples: Samples) -> Tensor:
        """Under the present weights, with a gradient."""

    def parts(self, scratch: Path) -> Mapping[str, Part | FolderPart]:
        """Once trained: the parts of the new bundle. Files may be written to the empty folder `scratch`."""


def deviations(spec: RobotSpec, noise: float) -> Array:
    """In the robot's units: a share of half an action's range, or of one tick's step if that is less."""
    radii = np.array([(channel.high - channel.low) / 2 for channel in spec.action], np.float32)
    return noise * np.minimum(radii, step_limits(spec))


def gaussian_log_likelihood(drawn: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Of each row of (rows, ticks, actions), less a constant that no weight changes."""
    return -((drawn - mean) / deviation).square().sum((1, 2)) / 2


class GaussianNoise:
    """Around the first `ticks` of a regression head's chunks, with a `deviation` for each action."""

    def __init__(self, ticks: int, deviation: Array) -> None:
        self._ticks, self._deviation = ticks, torch.tensor(deviation, dtype=torch.float32)

    def sample(self, chunks: Tensor, generator: torch.Generator) -> tuple[Tensor, Samples]:
        mean, deviation = chunks[:, : self._ticks], to_device(self._deviation, chunks.device)
        drawn = mean + deviation * noise_like(mean, generator)
        kept = {"drawn": drawn, "log_likelihood": gaussian_log_likelihood(drawn, mean, deviation)}
        return torch.cat([drawn, chunks[:, self._ticks :]], 1), {k: v.cpu().numpy() for k, v in kept.items()}

    def log_likelihoods(self, chunks: Tensor, samples: Samples) -> Tensor:
        drawn, deviation = (to_device(each, chunks.device) for each in (samples["drawn"], self._deviation))
        return gaussian_log_likelihood(drawn, chunks[:, : self._ticks], deviation)


class FlowSde:
    """RLinf's Flow-SDE: one random Euler step of each chunk is stochastic, and only its likelihood counts.

    Time t runs from 1, which is noise, to 0 in `steps` of d. From x with the velocity v, and with
    s = noise √(t / (1 − t)), that step draws from a Gaussian with

        mean = x − d (v + s² / 2t (x + (1 − t) v)),   deviation = s √d

    which keeps the distribution that the flow has. At t = 1 the denominator of s takes the next time.
    Only the first `ticks` and `actions` of a chunk are drawn, since a model may pad both.
    """

    def __init__(self, steps: int, ticks: int, actions: int, noise: float = 0.5) -> None:
        self.steps, self._noise, self._drawn = steps, noise, np.s_[:, :ticks, :actions]

    def begin(self, rows: int, generator: torch.Generator) -> "FlowSample":
        return FlowSample(self, torch.randint(self.steps, (rows,), generator=generator), generator)

    def gaussian(self, noisy: Tensor, velocity: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the deviation. `time` has a number for each row."""
        x, v, t, d = noisy[self._drawn], velocity[self._drawn].float(), time[:, None, None], 1 / self.steps
        variance = self._noise**2 * t / (1 - t).clamp(min=d)
        return x - d * (v + variance / (2 * t) * (x + (1 - t) * v)), variance.sqrt() * math.sqrt(d)

    def log_likelihoods(self, velocity: Tensor, samples: Samples) -> Tensor:
        """`velocity` is the network's at the samples' `noisy` and `time`."""
        noisy, time, drawn = (to_device(samples[key], velocity.device) for key in ("noisy", "time", "drawn"))
        return gaussian_log_likelihood(drawn, *self.gaussian(noisy, velocity, time))


class FlowSample:
    """One batch on its way from noise to chunks, in a loop of Euler steps that the policy runs itself."""

    def __init__(self, flow: FlowSde, chosen: Tensor, generator: torch.Generator) -> None:
        self._flow, self._chosen, self._generator, self._step = flow, chosen.numpy(), generator, 0
        self.samples: Samples = {}

    def steer(self, noisy: Tensor, velocity: Tensor, time: Tensor) -> Tensor:
        """Call once a step. Gives the velocity with which an Euler step lands on what was drawn."""
        rows, self._step = np.flatnonzero(self._chosen == self._step), self._step + 1
        if not len(rows):
            return velocity
        which = to_device(rows, noisy.device)
        mean, deviation = self._flow.gaussian(noisy[which], velocity[which], time[which])
        drawn = mean + deviation * noise_like(mean, self._generator)
        kept = {"noisy": noisy[which], "time": time[which], "drawn": drawn}
        for key, value in (
            kept | {"log_likelihood": gaussian_log_likelihood(drawn, mean, deviation)}
        ).items():
            empty = np.zeros((len(noisy), *value.shape[1:]), np.float32)
            self.samples.setdefault(key, empty)[rows] = value.cpu().numpy()
        steered, (_, ticks, actions) = velocity.float().clone(), drawn.shape
        steered[which, :ticks, :actions] = (noisy[which, :ticks, :actions] - drawn) * self._flow.steps
        return steered
