"""Demonstrations for pretraining: the scripted expert, knocked about so that it shows how to recover."""

from collections.abc import Callable

import numpy as np
import torch

from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.policies.imitation.batches import Demonstrations
from robot_rl.policies.normaliser import Normaliser
from robot_rl.sim.franka.vec_env import FrankaVecEnv

_SHOVES, _SHOVE_TICKS = 2.8, 3
"""How many shoves an episode of full length gets on average, and how long one may last."""


class _Knocks:
    """A tremor whose size is drawn for each episode, and shoves."""

    def __init__(self, spec: RobotSpec, count: int, max_ticks: int, seed: int) -> None:
        self._rng, self._chance = np.random.default_rng([seed, 1]), _SHOVES / max_ticks
        self._deltas = np.array([channel.mode == "delta" for channel in spec.action])
        self._tremor, self._shove = np.zeros((2, count, len(spec.action)))
        self._left = np.zeros(count, int)

    def begin(self, which: Array) -> None:
        self._tremor[which] = self._rng.uniform(0.0, 0.25, (which.sum(), 1)) * self._deltas
        self._left[which] = 0

    def __call__(self, scaled: Array) -> tuple[Array, Array]:
        """The actions as they are carried out, and which of them are shoves."""
        rng = self._rng
        starts = (self._left <= 0) & (rng.random(len(scaled)) < self._chance)
        drawn = rng.uniform(-1, 1, scaled[starts].shape)
        self._shove[starts] = np.where(self._deltas, drawn, np.sign(drawn))
        self._left[starts] = rng.integers(1, _SHOVE_TICKS + 1, starts.sum())
        shoved, self._left = self._left > 0, self._left - 1
        return np.where(shoved[:, None], self._shove, scaled + rng.normal(0.0, self._tremor)), shoved


def collect(
    envs: FrankaVecEnv, motion: MotionModel, episodes: int, seed: int, on_episode: Callable[[int], None]
) -> Demonstrations:
    """The first `episodes` to begin, in the order of their ends: the first to end would be the easy ones."""
    normaliser, knocks = Normaliser(envs.spec), _Knocks(envs.spec, envs.count, envs.ticks, seed)
    worlds, seen = np.arange(envs.count), envs.reset()
    numbers, lengths, ended = worlds.copy(), np.zeros_like(worlds), worlds >= 0
    running: dict[str, Array] = {}
    kept: dict[str, Array] = {}
    done = rows = 0
    while done < episodes:
        knocks.begin(ended)
        state = seen.state.cpu().numpy()
        label = motion.limit(state, envs.expert(state))
        scaled, shoved = knocks(normaliser.action(label))
        executed = motion.limit(state, normaliser.command(scaled).astype(np.float32))
        tick = {name: frames.cpu().numpy() for name, frames in seen.images.items()}
        tick |= {"instructions": np.array(envs.instructions, object), "episodes": numbers}
        tick |= {"states": state, "labels": label, "executed": executed, "disturbed": shoved}
        for name, values in (tick | {"aux_targets": seen.privileged.cpu().numpy()}).items():
            if name not in kept:  # Pages are only committed as they are written.
                running[name] = np.empty((envs.count, envs.ticks, *values.shape[1:]), values.dtype)
                kept[name] = np.empty((episodes * envs.ticks, *values.shape[1:]), values.dtype)
            running[name][worlds, lengths] = values
        step = envs.step(torch.from_numpy(executed))
        seen, ended, lengths = step.seen, (step.terminated | step.truncated).cpu().numpy(), lengths + 1
        for world in np.flatnonzero(ended & (numbers < episodes)):
            for name, values in running.items():
                kept[name][rows : rows + lengths[world]] = values[world, : lengths[world]]
            done, rows = done + 1, rows + lengths[world]
            on_episode(done)
        numbers[ended], lengths[ended] = numbers.max() + 1 + np.arange(ended.sum()), 0
    kept = {name: values[:rows] for name, values in kept.items()}
    views = {camera.name: kept.pop(camera.name) for camera in envs.spec.cameras}
    return Demonstrations(views, kept.pop("instructions").tolist(), taught=np.ones(rows, bool), **kept)
