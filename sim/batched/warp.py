"""The GPU back end: MuJoCo Warp, whose worlds stay on their device. So far it has only run on Warp's CPU."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from operator import attrgetter
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from torch import Tensor

from robot_rl.core.errors import InputError, unknown
from robot_rl.sim.batched.graphs import Graph, in_turn

_ROOM = {"contacts_per_world": 48, "constraints_per_world": 192}
"""Warp allocates in advance. A model that needs more, or less, says so in custom numerics of these names."""

_Flag = mjw.OverflowType
_CURES = {
    _Flag.NEFC | _Flag.NJMAX_NNZ: "constraints_per_world",
    _Flag.BROADPHASE | _Flag.NARROWPHASE | _Flag.CCD: "contacts_per_world",
}
_DROPPED = int(sum(_CURES))
_SETTLED = (
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "dof_length", "actuator_acc0"),
    *("tendon_invweight0", "tendon_length0", "eq_data", "geom_aabb", "geom_rbound"),
    *("cam_pos0", "cam_poscom0", "cam_mat0", "light_pos0", "light_poscom0", "light_dir0"),
)
"""What `set_const` derives. Without a row for each world, all worlds would get the first one's."""


class WarpPhysics:
    """A `Physics` that replays MuJoCo Warp's kernels as graphs, and raises if contacts overflow."""

    def __init__(
        self, model: mujoco.MjModel, count: int, varied: Sequence[str] = (), device: str = "cpu"
    ) -> None:
        self.model, self.count, self.varied, self.device = model, count, tuple(varied), device
        options = [f"opt.{name}" for name in _per_world(mjw.Option, "*")]
        variable = [*_per_world(mjw.Model, "*"), *options]
        for name in varied:
            if name not in variable:
                raise unknown("field that MuJoCo Warp can vary", name, variable)
        self._room = _ROOM | {
            name: int(model.numeric(name).data[0])
            for name in _ROOM
            if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, name) >= 0
        }
        contacts, constraints = self._room.values()
        with in_turn(device):
            batched = [name for name in (*varied, *_SETTLED) if varied and name not in options]
            self._model = mjw.put_model(model, dict.fromkeys(batched, count))
            for name in (name.removeprefix("opt.") for name in varied if name in options):
                shared = getattr(self._model.opt, name)
                setattr(self._model.opt, name, wp.array(shared.numpy().repeat(count, 0), dtype=shared.dtype))
            self._data = mjw.make_data(model, count, nconmax=contacts, njmax=constraints)
            which = wp.zeros(count, dtype=bool)
        # A solver that stops at the model's iteration limit does as it was asked, and MuJoCo does not warn.
        self._model.opt.warn_overflow = int(_Flag.ALL & ~(_DROPPED | _Flag.ITERATIONS | _Flag.LS_ITERATIONS))
        self._shapes = mujoco.MjData(model)
        self._views: dict[str, Tensor] = {}
        self._parameters = {name: view(self._model, model, name) for name in varied}
        self._which, self._overflow = wp.to_torch(which), wp.to_torch(self._data.overflow)
        self._dropped = torch.zeros((), dtype=torch.int32, device=device)
        self._reported = torch.zeros((), dtype=torch.int32, pin_memory=device != "cpu")
        self._step, self._forward, self._settle = (
            Graph(device, partial(work, self._model, self._data))
            for work in (mjw.step, mjw.forward, mjw.set_const)
        )
        self._reset = Graph(device, partial(mjw.reset_data, self._model, self._data, which))

    def data(self, name: str) -> Tensor:
        if name not in self._views:
            shared = [field for field in _per_world(mjw.Data, "nworld") if hasattr(self._shapes, field)]
            if name not in shared:
                raise unknown("field of MuJoCo Warp's data", name, shared)
            self._views[name] = view(self._data, self._shapes, name)
        return self._views[name]

    def parameter(self, name: str) -> Tensor:
        return self._parameters[name]

    def settle_constants(self, which: Tensor | None = None) -> None:
        self._settle.launch()

    def reset(self, which: Tensor) -> None:
        self._which.copy_(which)
        self._reset.launch()

    def forward(self, which: Tensor | None = None) -> None:
        self._forward.launch()
        self._require_room()

    def step(self, substeps: int) -> None:
        self._step.launch(substeps)
        self._require_room()

    def _require_room(self) -> None:
        """The host does not wait for a GPU's answer, so there the error may come a few calls late."""
        torch.maximum(self._dropped, (self._overflow & _DROPPED).max(), out=self._dropped)
        self._reported.copy_(self._dropped, non_blocking=True)
        dropped = int(self._reported)
        for flags, name in _CURES.items():
            if dropped & flags:
                raise InputError(
                    f"MuJoCo Warp ran out of room, so its physics is wrong; "
                    f"give the model a custom numeric {name!r} above {self._room[name]}"
                )


def view(warps: Any, mujocos: mujoco.MjModel | mujoco.MjData, name: str) -> Tensor:
    """A field of Warp's model or data without a copy: a row a world, each in the shape that MuJoCo gives."""
    tensor, shape = wp.to_torch(attrgetter(name)(warps)), np.shape(attrgetter(name)(mujocos))
    if tensor[0].numel() != np.prod(shape):
        raise InputError(f"MuJoCo Warp does not lay out {name!r} as MuJoCo does")
    return tensor.view(len(tensor), *shape)


def _per_world(struct: type, rows: str) -> list[str]:
    return [field.name for field in fields(struct) if getattr(field.type, "shape", ())[:1] == (rows,)]
