"""The default reward model's success classifier in NumPy, for a robot's computer that has no PyTorch."""

from collections.abc import Mapping

import numpy as np

from robot_rl.core.types import Array
from robot_rl.policies.fast_path.layers import LayerBuilder

HEAD_WIDTH = 64


class NumpyDone:
    """Runs the done half of a `Head` that reads one of the bundle's own encoders."""

    def __init__(self, weights: Mapping[str, Array], features: int) -> None:
        build = LayerBuilder(weights, cameras=0)
        # The other half of each is for the episode's first frame, which only progress reads.
        self._centre, self._scale = (
            build.take(name, 2 * features)[:features] for name in ("centre", "scale")
        )
        self._net = build.mlp("done", features, HEAD_WIDTH, HEAD_WIDTH, 1)

    def __call__(self, features: Array) -> float:
        """The probability that the task is done, from the encoder's features of one frame."""
        logit = self._net((features - self._centre) * self._scale)[0]
        return float(1 + np.tanh(logit / 2)) / 2
