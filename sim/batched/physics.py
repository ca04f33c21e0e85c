"""One MuJoCo model in many worlds. A task that is written against this runs on both MuJoCo back ends."""

from collections.abc import Sequence
from typing import Protocol

import mujoco
import torch
from torch import Tensor

from robot_rl.core.errors import InputError, unknown
from robot_rl.policies.devices import has_gpu, unusable_gpu

BACKENDS = ("auto", "mujoco", "warp", "warp-cpu")


class Physics(Protocol):
    """Tensors are live views with a row a world, in the back end's own precision. `which` is a mask."""

    model: mujoco.MjModel
    count: int
    varied: tuple[str, ...]
    device: str

    def data(self, name: str) -> Tensor:
        """A field of MjData. Only those of the state, such as qpos and ctrl, may be written."""

    def parameter(self, name: str) -> Tensor:
        """A field of MjModel that was named in `varied`. After a mass changes, call `settle_constants`."""

    def settle_constants(self, which: Tensor | None = None) -> None:
        """Derive what follows from the parameters, in these worlds at least."""

    def reset(self, which: Tensor) -> None:
        """To the model's default state. Derived fields are stale until `forward` or `step`."""

    def forward(self, which: Tensor | None = None) -> None:
        """Bring derived fields up to date, in these worlds at least."""

    def step(self, substeps: int) -> None:
        """As with mj_step, derived fields are then one substep behind the state."""


def on_gpu(backend: str) -> bool:
    return backend == "warp" or (backend == "auto" and has_gpu())


def open_physics(model: mujoco.MjModel, count: int, backend: str, varied: Sequence[str] = ()) -> Physics:
    """`varied` names the fields of the model that differ between worlds. `auto` is the fastest here."""
    if backend not in BACKENDS:
        raise unknown("back end", backend, BACKENDS)
    if backend != "warp-cpu" and not on_gpu(backend):
        from robot_rl.sim.batched.threads import ThreadedPhysics

        return ThreadedPhysics(model, count, varied)
    if backend == "warp" and not torch.cuda.is_available():
        cause = unusable_gpu() or "use mujoco, or warp-cpu to try it slowly"
        raise InputError(f"the warp back end needs a CUDA GPU; {cause}")
    from robot_rl.sim.batched.warp import WarpPhysics

    device = "cpu" if backend == "warp-cpu" else f"cuda:{torch.cuda.current_device()}"
    return WarpPhysics(model, count, varied, device)
