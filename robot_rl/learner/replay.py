"""Replay: cached features and labels in memory. Rewards are computed when a batch is drawn."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch

from robot_rl.core.types import Array
from robot_rl.reward_models.shaping import shaped_return

_NONE = -1


@dataclass(frozen=True)
class Batch:
    observed: torch.Tensor
    action: torch.Tensor
    reward: torch.Tensor
    discount: torch.Tensor
    """What the value of `next_observed` is worth: γ to the number of steps, or 0 after done."""
    next_observed: torch.Tensor
    human: torch.Tensor
    winning: torch.Tensor
    """The policy acted, and went on to succeed without further help."""


class Replay:
    """A row is one observation and the action taken there. Each links to the next of its episode."""

    def __init__(self, inputs: int, actions: int, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        row = [
            ("observed", np.float32, inputs),
            ("action", np.float32, actions),
            ("successor", np.int64),
            ("human", bool),
            ("demonstration", bool),
            ("labelled", bool),
            ("progress", np.float32),
            ("done", bool),
            ("winning", bool),
            ("excluded", bool),
        ]
        self._rows = np.zeros(1024, row)
        self._size = 0
        self._newest: dict[Hashable, int] = {}
        self._pools: tuple[Array, Array] | None = None

    def add(self, episode: Hashable, observed: Array, action: Array, human: bool, demonstration: bool) -> int:
        """Returns the new row, which is not drawn until it and its successor are labelled."""
        if self._size == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros_like(self._rows)])
        row, self._size = self._size, self._size + 1
        self._rows[row] = (observed, action, _NONE, human, demonstration, False, 0.0, False, False, False)
        if episode in self._newest:
            self._rows["successor"][self._newest[episode]] = row
        self._newest[episode] = row
        return row

    def label(self, rows: Array, progress: Array, done: Array) -> None:
        self._rows["progress"][rows], self._rows["done"][rows], self._rows["labelled"][rows] = (
            progress,
            done,
            True,
        )
        self._pools = None

    def credit(self, rows: Array) -> None:
        """These rows of one episode led to success. Those after the last takeover are worth imitating."""
        helped_later = self._rows["human"][rows][::-1].cumsum()[::-1] > 0
        self._rows["winning"][rows] = ~helped_later

    def reconsider(self, rows: Array, excluded: bool) -> None:
        """Take back any credit from these rows, and say whether they may be drawn."""
        self._rows["winning"][rows], self._rows["excluded"][rows] = False, excluded
        self._pools = None

    def peek(self, row: int) -> tuple[Array, Array, float]:
        """Its observation, action and progress."""
        return self._rows["observed"][row], self._rows["action"][row], float(self._rows["progress"][row])

    def ready(self) -> bool:
        return any(len(pool) for pool in self._drawable())

    def sample(self, size: int, steps: int, gamma: float, shaping: float, rescue: float) -> Batch:
        """Half from what a person did, half from practice; a takeover is in both.

        A return runs `steps` ticks, but stops where control changes hands: otherwise a rescue
        would be credited to the mistake that called for it. For the same reason the state in which
        the operator steps in keeps only the share `rescue` of its value, as if the episode might end there.
        """
        pools = [pool for pool in self._drawable() if len(pool)]
        start = np.concatenate(
            [pool[self._rng.integers(len(pool), size=size // len(pools))] for pool in pools]
        )
        rows = self._rows
        end, taken = rows["successor"][start], np.ones(len(start))
        for _ in range(steps - 1):
            onward = self._leads_on(end) & (rows["human"][end] == rows["human"][start])
            end, taken = np.where(onward, rows["successor"][end], end), taken + onward
        done = rows["done"][end]
        kept = np.where(rows["human"][end] & ~rows["human"][start], rescue, 1.0)
        progress = rows["progress"]
        reward = shaped_return(progress[start], kept * progress[end], done, taken, gamma, shaping)
        observed = rows["observed"]
        columns = observed[start], rows["action"][start], reward, kept * gamma**taken * ~done, observed[end]
        flags = rows["human"][start], rows["winning"][start]
        return Batch(*(torch.from_numpy(column.astype(np.float32)) for column in (*columns, *flags)))

    def _leads_on(self, index: Array) -> Array:
        rows = self._rows
        successor = rows["successor"][index]
        return (
            (successor != _NONE)
            & rows["labelled"][index]
            & rows["labelled"][successor]
            & ~rows["done"][index]
        )

    def _drawable(self) -> tuple[Array, Array]:
        if self._pools is None:
            index = np.flatnonzero(
                self._leads_on(np.arange(self._size)) & ~self._rows["excluded"][: self._size]
            )
            self._pools = index[self._rows["human"][index]], index[~self._rows["demonstration"][index]]
        return self._pools
