"""Pretraining's auxiliary loss, carried on during PPO: the encoder's first features estimate the hints."""

import torch

from robot_rl.policies.devices import device_of, to_device
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.stochastic import Samples
from robot_rl.rl.shared_steps import averaged, batches, step

_RATE, _BATCHES = 1e-3, 32
_ANCHOR = 0.1
"""The weight that holds the other features, which the head reads too, near those of the rollout."""
_ALIKE = 0.3
"""The mean correlation above which features are taken to be estimates of the truth."""


class HintLoss:
    """A policy gradient says little of where things are, and few demonstrations teach an encoder few scenes.

    It applies only to an encoder that `pretrain` has taught these worlds' truth. Any other means something
    else by its features, and stays as it is.
    """

    def __init__(self, encoder: KeypointEncoder, fewest_rows: int) -> None:
        self._encoder, self._batches = encoder, min(_BATCHES, fewest_rows // 2)
        self.optimiser = torch.optim.Adam(encoder.parameters(), _RATE, fused=True)

    def update(self, samples: Samples, progress: float, generator: torch.Generator) -> dict[str, float]:
        """One pass over a rollout. Steps shrink as `progress` nears 1, so that the head can settle."""
        encoder, width = self._encoder, samples["truth"].shape[1]
        frames, bags, truth, before = (
            to_device(samples[key], device_of(encoder)) for key in ("frames", "bags", "truth", "features")
        )
        if not 0 < width <= before.shape[1] or not _correlation(before[:, :width], truth) > _ALIKE:
            return {}
        self.optimiser.param_groups[0]["lr"] = _RATE * min(1.0, 0.03 + 1.5 * (1 - progress))
        for rows in batches(len(truth), self._batches, generator):
            which = to_device(rows, truth.device)
            features = encoder.fuse(encoder.keypoints(frames[which], bags[which]))
            drift = (features - before[which])[:, width:].square().sum(1) / max(1, before.shape[1] - width)
            ((features[:, :width] - truth[which]).abs().mean() + _ANCHOR * drift.mean()).backward()
            step(self.optimiser)
        return {"hint_loss": (before[:, :width] - truth).abs().mean().item()}


def _correlation(first: torch.Tensor, second: torch.Tensor) -> float:
    """Of each column with its like, on average."""
    return averaged(torch.cosine_similarity(first - first.mean(0), second - second.mean(0), 0).mean()).item()
