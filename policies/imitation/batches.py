"""Batches for imitation, with VLASH's offsets: the frames stay at t, the state and targets move to t + δ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array


class Frames(Protocol):
    """One camera's frames by row, whether an array or a file on disk holds them."""

    def __getitem__(self, rows: Array, /) -> Array:
        """uint8, of shape (*rows.shape, height, width, 3)."""


@dataclass(frozen=True)
class Demonstrations:
    """Ticks of whole episodes, end to end. Every field has one row a tick."""

    frames: Mapping[str, Frames]
    """By camera name."""
    instructions: list[str]
    states: Array
    labels: Array
    """What the expert or the operator asked for."""
    executed: Array
    """What was sent. In pretraining it is the label with noise, so that the data holds recoveries."""
    taught: Array
    """Whether the label is worth imitating."""
    disturbed: Array
    """Whether `executed` strayed so far that later labels could not have been foreseen."""
    episodes: Array
    aux_targets: Array | None = None
    """Auxiliary targets for the encoder's first features, from the simulator's true state."""


@dataclass(frozen=True)
class ImitationBatch:
    """Ticks to imitate. Offsets run from 0 to the trained delay; `moments` are the history, then the tick."""

    data: Demonstrations
    moments: Array
    """Rows of `data`, as (batch, moments). Before its start, an episode's first tick is repeated."""
    futures: Array
    """The rolled-forward state, as (batch, offsets, state)."""
    actions: Array
    """(batch, offsets, ticks, channels), in the robot's units. Past the episode's end they are holds."""
    valid: Array
    """Which of those to learn, as (batch, offsets, ticks). At offset 0 the chunk's first action always is."""

    @property
    def rows(self) -> Array:
        return self.moments[:, -1]

    @property
    def instructions(self) -> list[str]:
        return [self.data.instructions[row] for row in self.rows]

    @property
    def states(self) -> Array:
        """As measured, (batch, moments, state)."""
        return self.data.states[self.moments]

    @cached_property
    def frames(self) -> dict[str, Array]:
        """(batch, moments, height, width, 3) by camera name. Decoded only if they are asked for."""
        return {name: frames[self.moments] for name, frames in self.data.frames.items()}


class BatchSampler:
    """Draws ticks that are worth imitating, each with a state and a target chunk for every delay."""

    def __init__(
        self, data: Demonstrations, motion: MotionModel, delay: int, ticks: Sequence[int], history: int = 0
    ) -> None:
        """`ticks` are those of a chunk's targets, counted from its first action. Some may lie before it."""
        self._data, self._motion, self._delay = data, motion, delay
        self._ticks, self._back = np.array(ticks), np.arange(-history, 1)
        self._rows = np.flatnonzero(data.taught)
        if not len(self._rows):
            raise InputError("the data has no tick to imitate")
        starts = np.flatnonzero(np.diff(data.episodes, prepend=data.episodes[0] - 1))
        lengths = np.diff(starts, append=len(data.episodes))
        self._first, self._last = starts.repeat(lengths), (starts + lengths - 1).repeat(lengths)

    def draw(self, size: int) -> ImitationBatch:
        return self.at(self._rows[torch.randint(len(self._rows), (size,)).numpy()])

    def at(self, rows: Array) -> ImitationBatch:
        """The batch for these `rows` of the data, of shape (batch,), with VLASH's temporal offsets.

        For a row t and each offset δ in 0..delay, the frames and the instruction stay at t, and

            futures[δ] = ŝ_δ,   where ŝ_0 = state_t and ŝ_{δ+1} = `MotionModel.step`(ŝ_δ, executed_{t+δ})
            actions[δ, k] = label_{t+δ+k},   for each k in `ticks`

        So the states come from the rollforward that the actor uses, never from the recorded future. A
        target is not valid outside its episode, after a disturbance within its chunk, or where it is not
        worth imitating. All are in the robot's units, and `ImitationBatch` gives the shapes.
        """
        data, first, last = self._data, self._first[rows], self._last[rows]
        futures = [data.states[rows]]
        for offset in range(self._delay):
            futures.append(self._motion.step(futures[-1], data.executed[np.minimum(rows + offset, last)]))
        wanted = rows[:, None, None] + np.arange(self._delay + 1)[:, None] + self._ticks
        index = wanted.clip(first[:, None, None], last[:, None, None])
        inside = index == wanted
        disturbed = data.disturbed[index] & (self._ticks >= 0)
        foreseeable = disturbed.cumsum(axis=2) == disturbed
        labels = data.labels[index]
        return ImitationBatch(
            data,
            np.maximum(rows[:, None] + self._back, first[:, None]),
            np.stack(futures, axis=1),
            np.where(inside[..., None], labels, self._motion.hold_after(labels)),
            inside & foreseeable & data.taught[index],
        )
