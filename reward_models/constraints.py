"""Constraints as Terminations: a violation is a chance that the episode, and all later reward, ends."""

import torch
from torch import Tensor


class Constraints:
    """Weighs each violation against the worst recent one, to give the chance that an episode goes on."""

    def __init__(self, chance: float, memory: float) -> None:
        """`chance` is δ at the worst violation lately. `memory` is how much of that worst a call keeps."""
        self.chance, self._memory = chance, memory
        self._worst: Tensor | None = None

    def survival(self, excess: Tensor) -> Tensor:
        """1 − δ of Constraints as Terminations (Chane-Sane, 2024), of shape (rows,).

        `excess` is (rows, constraints), each in its own unit and positive where it is violated. With c its
        positive part and p the `chance`, each call updates the running maxima m and then uses them:

            m_j ← max(the largest c_j of any row, memory · m_j)
            δ = p max_j (c_j / m_j)
        """
        excess = excess.clamp(min=0)
        worst = excess.amax(0)
        self._worst = worst if self._worst is None else torch.maximum(worst, self._memory * self._worst)
        return 1 - self.chance * (excess / self._worst.clamp(min=1e-6)).amax(1)
