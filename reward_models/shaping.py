"""From progress and done to a reward that cannot be farmed."""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array


def shaped_return(start: Array, end: Array, done: Array, steps: Array, gamma: float, weight: float) -> Array:
    """The discounted sum of r = done + w (γ Φ′ − Φ) over n = `steps` ticks, with Φ′ = 0 once done:

        R = γ^(n−1) done + w (γ^n (1 − done) Φ_n − Φ_0)

    The sum telescopes, so it needs the progress Φ, in 0..1, only at its `start` and `end`, and no path
    between them earns more than another. The arrays and R have shape (batch,), and w is `weight`.
    This is the potential-based shaping of Ng, Harada and Russell (1999).
    """
    return done * gamma ** (steps - 1) + weight * (gamma**steps * np.where(done, 0.0, end) - start)


class DoneGuard:
    """The done signal is what a policy learns to attack, so one confident frame is not enough.

    The model must be sure for `frames` frames running, while the named state channels are in range.
    """

    def __init__(
        self, spec: RobotSpec, threshold: float, frames: int, state: Mapping[str, tuple[float, float]]
    ) -> None:
        for name, (low, high) in state.items():
            if not low <= high:
                raise InputError(f"done.state.{name} needs low <= high, not {low} and {high}")
        self._threshold, self.frames = threshold, frames
        self._channels = [spec.state_index(name) for name in state]
        self._low, self._high = np.array(list(state.values())).reshape(-1, 2).T

    def __call__(self, probabilities: Array, states: Array) -> Array:
        """Whether the task is done at each of some consecutive frames, from that frame and earlier ones.

            sure_t = p_t ≥ threshold, and low ≤ s_t ≤ high in each named channel
            done_t = sure_{t−K+1} and … and sure_t,   with K = `frames`

        So the first K − 1 are never done. The success classifier's `probabilities` p and the result have
        shape (ticks,), and `states` s is (ticks, state), in the robot's units. HIL-SERL likewise pairs
        its classifier with a proprioceptive check.
        """
        watched = states[:, self._channels]
        sure = (probabilities >= self._threshold) & ((self._low <= watched) & (watched <= self._high)).all(
            axis=1
        )
        return np.convolve(sure, np.ones(self.frames))[: len(sure)] == self.frames

    def held(self, probabilities: Array) -> float:
        """The highest probability that `frames` consecutive frames all reach, or 0 if there are fewer."""
        if len(probabilities) < self.frames:
            return 0.0
        least = sliding_window_view(np.nan_to_num(probabilities), self.frames).min(axis=1)
        return float(least.max().clip(0, 1))
