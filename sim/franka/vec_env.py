"""Many simulated Frankas behind the `Worlds` protocol, on either MuJoCo back end."""

from itertools import count as numbers
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robot_rl.core.seeds import episode_seed
from robot_rl.core.types import Array
from robot_rl.policies.parts import Wiring
from robot_rl.robots.franka import PIXELS
from robot_rl.sim.batched.cameras import BatchedCameras
from robot_rl.sim.batched.physics import open_physics
from robot_rl.sim.batched.worlds import Seen, Step
from robot_rl.sim.franka.cell import PICK, VARIED, Cell
from robot_rl.sim.task import Moving, Scene

_LAID_OUT = ("qpos", "qvel", "act", "ctrl", "userdata", "mocap_pos", "mocap_quat")
_AFTER_SUCCESS = 6
"""Ticks that an episode runs past success, so that the last chunks of a task have labels."""


class FrankaVecEnv:
    """Physics and frames stay on the back end's device. The task and the controller run in NumPy.

    An episode is laid out by itself, from its seed, so that it is the scene that `SimFranka` would have.
    `privileged` is the task's hints, and the reward is 1 on a tick of success.
    """

    _purpose = "pretraining"

    def __init__(
        self, count: int, backend: str, seed: int, task: str = PICK, world: str = "nominal", ticks: int = 50
    ) -> None:
        self._cell = cell = Cell(task, world)
        self.task, self.spec, self.count, self.ticks = cell.task, cell.spec, count, ticks
        low, high = np.array([(channel.low, channel.high) for channel in self.spec.action]).T
        names = tuple(channel.name for channel in self.spec.state)
        self.wiring = Wiring(names, tuple(((high + low) / 2).tolist()), tuple(((high - low) / 2).tolist()))
        self._physics = physics = open_physics(cell.model, count, backend, VARIED)
        self.device, self._cameras = physics.device, BatchedCameras(physics, PIXELS)
        self._fields = {name: physics.data(name) for name in Scene.__annotations__}
        self._seeds = (episode_seed(self._purpose, seed, number) for number in numbers())
        self.instructions = [""] * count
        self._setpoint: Array = np.zeros((count, len(self.spec.action)))
        self._ticks, self._successes, self._blunders = np.zeros((3, count), int)

    def reset(self) -> Seen:
        self._begin(np.ones(self.count, bool))
        return self._see(self._frames())

    def step(self, actions: Tensor) -> Step:
        self._setpoint = self._cell.control(self._scene, self._setpoint, actions.cpu().numpy())
        for name in ("qpos", "qvel", "ctrl"):
            self._fields[name].copy_(torch.from_numpy(getattr(self._scene, name)))
        self._physics.step(self._cell.substeps)
        self._read()
        self._ticks += 1
        self._blunders += self.task.blundered(self._truth)
        success = self.task.succeeded(self._truth) & (self._blunders == 0)
        self._successes += success
        terminated = (self._successes > _AFTER_SUCCESS) | (self._blunders > 0) & self._ends_at_blunder()
        truncated = (self._ticks >= self.ticks) & ~terminated
        final = seen = self._see(self._frames())
        if (ended := terminated | truncated).any():
            self._begin(ended)
            which = self._tensor(ended)
            fresh = self._frames(which)
            seen = self._see({name: final.images[name].index_put((which,), fresh[name]) for name in fresh})
        reward = self._tensor(success).float()
        ends = self._tensor(terminated), self._tensor(truncated)
        return Step(seen, final, reward, *ends, torch.ones_like(reward), {"success": reward})

    def close(self) -> None:
        pass

    def expert(self, state: Array) -> Array:
        return self.task.expert(self._truth, state)

    def _ends_at_blunder(self) -> bool:
        """A scene that stands still can be put right, and showing how is worth the ticks."""
        return isinstance(self.task, Moving)

    def _frames(self, which: Tensor | None = None) -> dict[str, Tensor]:
        return self._cameras.render(which)

    def _begin(self, ended: Array) -> None:
        physics, cell = self._physics, self._cell
        physics.reset(self._tensor(ended))
        for row in np.flatnonzero(ended):
            self.instructions[row], self._setpoint[row] = cell.lay_out(next(self._seeds))
            for name in VARIED:
                physics.parameter(name)[row] = torch.from_numpy(getattr(cell.model, name))
            for name in _LAID_OUT:
                physics.data(name)[row] = torch.from_numpy(getattr(cell.data, name))
        physics.settle_constants(self._tensor(ended))
        self._ticks[ended] = self._successes[ended] = self._blunders[ended] = 0
        self._read(self._tensor(ended))

    def _read(self, which: Tensor | None = None) -> None:
        self._physics.forward(which)
        copies = {name: field.cpu().numpy().astype(float) for name, field in self._fields.items()}
        self._scene: Any = SimpleNamespace(**copies)
        self._truth = self.task.truth(self._cell.model, self._scene)

    def _see(self, images: dict[str, Tensor]) -> Seen:
        state, hints = self._cell.state(self._scene, self._setpoint), self.task.hints(self._truth)
        return Seen(self._tensor(state), self._tensor(hints).float(), images)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.device)


class PosttrainingEnv(FrankaVecEnv):
    """The same worlds for RL. They render on demand, and a blunder ends an episode, as it does in `eval`."""

    _purpose = "posttraining"

    def render(self, which: Tensor) -> dict[str, Tensor]:
        return self._cameras.render(which)

    def _ends_at_blunder(self) -> bool:
        return True

    def _frames(self, which: Tensor | None = None) -> dict[str, Tensor]:
        return {}
