"""The replay buffer: cached features and labels in memory. Rewards are computed when a batch is drawn."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch

from robot_rl.core.types import Array
from robot_rl.rl.targets import ReturnConfig, Segments, n_step_return

_NONE = -1


@dataclass(frozen=True)
class Batch:
    """n-step transitions, a row each. Observations and actions are scaled to about -1..1."""

    observed: torch.Tensor
    action: torch.Tensor
    reward: torch.Tensor
    discount: torch.Tensor
    """What the value of `next_observed` is worth: γ to the number of steps, or 0 after done."""
    next_observed: torch.Tensor
    human: torch.Tensor
    self_imitation_mask: torch.Tensor
    """The policy acted, and went on to succeed without further help."""


class _Pool:
    """Rows that may be drawn."""

    def __init__(self, rows: Array) -> None:
        self._room, self.rows = rows, rows

    def extend(self, rows: Array) -> None:
        size = len(self.rows)
        if size + len(rows) > len(self._room):
            self._room = np.concatenate([self.rows, np.empty(size + len(rows), np.int64)])
        self._room[size : size + len(rows)] = rows
        self.rows = self._room[: size + len(rows)]


class ReplayBuffer:
    """A row is one observation and the action taken there. Each links to the next of its episode."""

    def __init__(self, inputs: int, actions: int, seed: int, own_successes: bool = False) -> None:
        """With `own_successes`, what the policy did to succeed is drawn as often as what a person did."""
        self._rng, self._own_successes = np.random.default_rng(seed), own_successes
        row = [
            ("observed", np.float32, inputs),
            ("action", np.float32, actions),
            ("predecessor", np.int64),
            ("successor", np.int64),
            ("progress", np.float32),
            ("reward", np.float32),
            ("ending", np.float32),
            ("human", bool),
            ("demonstration", bool),
            ("labelled", bool),
            ("done", bool),
            ("self_imitation_mask", bool),
            ("excluded", bool),
        ]
        self._rows: Array = np.zeros(1024, np.dtype(row, align=True))
        self._size = 0
        self._newest: dict[Hashable, int] = {}
        self._pools: tuple[_Pool, _Pool] | None = None

    def add(self, episode: Hashable, observed: Array, action: Array, human: bool, demonstration: bool) -> int:
        """Returns the new row, which is not drawn until it and its successor are labelled."""
        [row] = self.extend(observed[None], np.array([self._newest.get(episode, _NONE)])).tolist()
        self._newest[episode], record = row, self._rows[row]
        record["action"], record["human"], record["demonstration"] = action, human, demonstration
        return row

    def extend(self, observed: Array, previous: Array) -> Array:
        """A row for each world, after the `previous` one of its episode, if that is not -1."""
        rows, self._size = self._size + np.arange(len(observed)), self._size + len(observed)
        while self._size > len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros_like(self._rows)], dtype=self._rows.dtype)
        table, linked = self._rows, previous != _NONE
        table["observed"][rows], table["predecessor"][rows], table["successor"][rows] = (
            observed,
            previous,
            _NONE,
        )
        table["successor"][previous[linked]] = rows[linked]
        return rows

    def keep(self, rows: list[int]) -> Array:
        """Drop all but these, which are episodes or their ends. Returns each row's new one, and then -1."""
        moved, table = np.full(self._size + 1, _NONE), self._rows
        moved[rows] = np.arange(len(rows))
        table[: len(rows)] = table[rows]
        table[len(rows) : self._size] = 0
        self._size, self._pools = len(rows), None
        for link in ("predecessor", "successor"):
            table[link][: self._size] = moved[table[link][: self._size]]
        self._newest = {key: int(moved[row]) for key, row in self._newest.items() if moved[row] != _NONE}
        return moved

    def __len__(self) -> int:
        return self._size

    def observed(self, rows: Array) -> Array:
        return self._rows["observed"][rows]

    def rewrite(self, rows: Array, observed: Array, actions: Array) -> None:
        """For an encoder that has been fitted again."""
        self._rows["observed"][rows], self._rows["action"][rows] = observed, actions

    def crash(self, row: int) -> None:
        """The episode could not have gone on from this row, so nothing after it counts."""
        self._rows["ending"][row] = 1

    def act(self, rows: Array, actions: Array) -> None:
        self._rows["action"][rows] = actions

    def label(self, rows: Array, progress: Array | float, done: Array | bool) -> None:
        table = self._rows
        again = table["labelled"][rows].any()
        table["progress"][rows], table["done"][rows], table["labelled"][rows] = progress, done, True
        if again:
            self._pools = None
        elif self._pools:  # Only these rows, and those just before them, can have become drawable.
            near = np.union1d(rows, table["predecessor"][rows])
            for pool, fresh in zip(self._pools, self._drawable(near[near != _NONE]), strict=True):
                pool.extend(fresh)

    def reward(self, rows: Array, reward: Array, survival: Array) -> None:
        """Label rows as a `StateReward` does."""
        self._rows["reward"][rows], self._rows["ending"][rows] = reward, 1 - survival
        self.label(rows, 0.0, False)

    def credit(self, rows: Array) -> None:
        """These rows of one episode led to success. Those after the last takeover are worth imitating."""
        helped_later = self._rows["human"][rows][::-1].cumsum()[::-1] > 0
        self._rows["self_imitation_mask"][rows] = ~helped_later
        if self._own_successes:
            self._pools = None

    def reconsider(self, rows: Array, excluded: Array | bool) -> None:
        """Take back any credit from these rows, and say whether they may be drawn."""
        credited = self._own_successes and self._rows["self_imitation_mask"][rows].any()
        if credited or (self._rows["excluded"][rows] != excluded).any():
            self._pools = None
        self._rows["self_imitation_mask"][rows], self._rows["excluded"][rows] = False, excluded

    def peek(self, row: int) -> tuple[Array, Array, float]:
        """Its observation, action and progress."""
        return self._rows["observed"][row], self._rows["action"][row], float(self._rows["progress"][row])

    def ready(self) -> bool:
        return bool(self._filled())

    def sample(self, size: int, returns: ReturnConfig, newest: int = 0) -> Batch:
        """Half from what a person did and half from practice, as in RLPD (Ball, 2023).

        An intervention is in both halves, as in HIL-SERL. `newest` keeps to so many last rows of each.
        """
        pools = [pool[-newest:] for pool in self._filled()]
        start = np.concatenate(
            [pool[self._rng.integers(len(pool), size=size // len(pools))] for pool in pools]
        )
        return self._batch(start, returns)

    def transitions(self, rows: Array, returns: ReturnConfig) -> Batch:
        """From each of these rows that leads anywhere, even if it may not be drawn."""
        return self._batch(rows[self._leads_on(rows)], returns)

    def _batch(self, start: Array, returns: ReturnConfig) -> Batch:
        rows, (segments, end) = self._rows, self._segments(start, returns.steps)
        observed = rows["observed"]
        columns = observed[start], rows["action"][start], *n_step_return(segments, returns), observed[end]
        flags = rows["human"][start], rows["self_imitation_mask"][start]
        return Batch(*(torch.from_numpy(column.astype(np.float32)) for column in (*columns, *flags)))

    def _segments(self, start: Array, steps: int) -> tuple[Segments, Array]:
        """Up to `steps` transitions from each row, and the rows where they end.

        They stop where control changes hands, or a rescue would be credited to the mistake before it.
        """
        rows, human = self._rows, self._rows["human"]
        path, taken = [rows["successor"][start]], [np.ones(len(start), bool)]
        for _ in range(1, steps):
            taken.append(self._leads_on(path[-1]) & (human[path[-1]] == human[start]))
            path.append(np.where(taken[-1], rows["successor"][path[-1]], path[-1]))
        ends, end = np.array(path), path[-1]
        segments = Segments(
            taken=np.array(taken),
            reward=rows["reward"][ends],
            survival=1 - rows["ending"][ends],
            first_progress=rows["progress"][start],
            last_progress=rows["progress"][end],
            done=rows["done"][end],
            rescued=human[end] & ~human[start],
        )
        return segments, end

    def _leads_on(self, index: Array) -> Array:
        rows = self._rows
        successor = rows["successor"][index]
        return (
            (successor != _NONE)
            & rows["labelled"][index]
            & rows["labelled"][successor]
            & ~rows["done"][index]
        )

    def _drawable(self, index: Array) -> tuple[Array, Array]:
        """Which of these rows show how the task is done, and which are practice."""
        index = index[self._leads_on(index) & ~self._rows["excluded"][index]]
        shown = self._rows["human"][index] | self._own_successes & self._rows["self_imitation_mask"][index]
        return index[shown], index[~self._rows["demonstration"][index]]

    def _filled(self) -> list[Array]:
        if self._pools is None:
            human, practice = self._drawable(np.arange(self._size))
            self._pools = _Pool(human), _Pool(practice)
        return [pool.rows for pool in self._pools if len(pool.rows)]
