"""A task from outside the package: `pick`, but the cube has to reach 15 cm."""

import numpy as np

from robot_rl.api import Pick, PickTruth


class LiftHigh(Pick):
    def succeeded(self, truth: PickTruth) -> np.ndarray:
        return truth.held & (truth.cube[..., 2] > 0.15)
