"""The critics' n-step target, as pure functions. docs/algorithm.md has the equations in order."""

from dataclasses import dataclass

import numpy as np
import torch

from robot_rl.core.types import Array
from robot_rl.reward_models.shaping import shaped_return


@dataclass(frozen=True)
class ReturnConfig:
    """How the ticks after a drawn one are turned into a return."""

    steps: int
    """The n of the n-step return, in ticks."""
    gamma: float
    """The discount, per tick."""
    shaping: float = 0.0
    """The weight of the reward model's progress."""
    rescue_credit: float = 1.0
    """The share of its value that a state keeps when the operator steps in there."""


@dataclass(frozen=True)
class Segments:
    """A batch of up to n consecutive transitions each. The first three have shape (n, batch)."""

    taken: Array
    """Whether the segment has a k-th transition. The first is always there."""
    reward: Array
    """A `StateReward`'s, for coming to the k-th transition's end. It is 0 under a learned reward."""
    survival: Array
    """The chance that the episode goes on from there: 0 after a crash, and less than 1 under CaT."""
    first_progress: Array
    last_progress: Array
    """The reward model's Φ where the segment begins and ends. These and the rest have shape (batch,)."""
    done: Array
    """The task is done at its end. A time limit is not done, so its value is still bootstrapped."""
    rescued: Array
    """The policy acted, and the operator steps in at its end."""


def n_step_return(segments: Segments, config: ReturnConfig) -> tuple[Array, Array]:
    """The reward R and the discount D of each segment, both of shape (batch,), for the target R + D Q′.

    With m transitions, rewards r_k, survival a_k = s_0 ⋯ s_{k-1}, and c the rescue credit or else 1:

        D = a_m c γ^m (1 − done)
        R = Σ_{k<m} a_k γ^k r_k  +  γ^(m−1) done  +  w (D Φ_m − Φ_0)

    This is the n-step return of Sutton and Barto (2018, section 7.1), with the potential-based shaping of
    Ng, Harada and Russell (1999) and the soft endings of Constraints as Terminations (Chane-Sane, 2024).
    """
    taken, gamma = segments.taken, config.gamma
    alive = np.cumprod(np.where(taken, segments.survival, 1), axis=0)
    weights = taken * np.insert(alive[:-1], 0, 1, axis=0) * gamma ** np.arange(len(taken))[:, None]
    steps, kept = taken.sum(axis=0), alive[-1] * np.where(segments.rescued, config.rescue_credit, 1.0)
    learned = shaped_return(
        segments.first_progress, kept * segments.last_progress, segments.done, steps, gamma, config.shaping
    )
    return (weights * segments.reward).sum(axis=0) + learned, kept * gamma**steps * ~segments.done


def td_target(reward: torch.Tensor, discount: torch.Tensor, next_q: torch.Tensor) -> torch.Tensor:
    """y = R + D min_i Q′_i, of shape (batch,), where `next_q` is (members, batch).

    The minimum is over two target critics drawn at random, as in REDQ (Chen, 2021) and RLPD (Ball, 2023).
    """
    return reward + discount * next_q.amin(0)
