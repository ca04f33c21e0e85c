"""What the large reward models share: their verdict on done is calibrated on the operator's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from robot_rl.core.types import Array, LabelledEpisode
from robot_rl.policies.layers import load_weights, weights_of
from robot_rl.reward_models.training.targets import targets


class Calibrated:
    """A `RewardModel` but for `watch` and `settings`. An embedding is progress and the log-odds of done."""

    slow = True

    def __init__(self) -> None:
        self._line = torch.nn.ParameterDict({"done": torch.tensor([1.0, 0.0])}).requires_grad_(False)

    def score(self, embeddings: Array) -> tuple[Array, Array]:
        slope, offset = self._line["done"].tolist()
        return embeddings[:, 0].copy(), expit(slope * embeddings[:, 1] + offset)

    def fit(self, episodes: Sequence[LabelledEpisode]) -> None:
        """Calibrate afresh. Nothing changes unless the verdicts tell of frames both done and not done."""
        if not episodes:
            return
        odds = np.concatenate([episode.embeddings[:, 1] for episode in episodes], dtype=np.float64)
        labels = np.concatenate([targets(replace(e, taught=None), len(e.embeddings)).done for e in episodes])
        known = np.isfinite(labels) & np.isfinite(odds)
        done = labels[known] == 1
        if done.any() and not done.all():
            self._line["done"].copy_(torch.tensor(_platt(odds[known], done)))

    def weights(self) -> dict[str, Array]:
        return weights_of(self._line)

    def load_weights(self, weights: Mapping[str, Array]) -> None:
        load_weights(self._line, weights)


def _platt(odds: Array, done: Array) -> tuple[float, float]:
    """The slope and offset of a logistic fit. A model that is worse than chance gets slope 0, not less."""
    yes, no = done.sum(), (~done).sum()
    wanted = np.where(done, (yes + 1) / (yes + 2), 1 / (no + 2))  # A few verdicts never give certainty.
    centre, spread = odds.mean(), max(odds.std(), 1e-3)
    inputs = np.stack([(odds - centre) / spread, np.ones_like(odds)], axis=1)

    def loss(line: Array) -> tuple[float, Array]:
        logits = inputs @ line
        return (np.logaddexp(0, logits) - wanted * logits).sum(), (expit(logits) - wanted) @ inputs

    slope, offset = minimize(loss, np.zeros(2), jac=True, bounds=[(0, None), (None, None)]).x
    return slope / spread, offset - slope * centre / spread
