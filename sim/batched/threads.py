"""The CPU back end: `mujoco.batch`, on as many threads as torch has."""

import warnings
from collections.abc import Sequence

import mujoco
import mujoco.batch
import torch
from torch import Tensor

from robot_rl.core.types import Array


class ThreadedPhysics:
    """A `Physics` that steps plain MuJoCo's worlds in parallel, and shares their memory with torch."""

    device = "cpu"

    def __init__(self, model: mujoco.MjModel, count: int, varied: Sequence[str] = ()) -> None:
        self.model, self.count, self.varied = model, count, tuple(varied)
        self._batch = mujoco.batch.Batch(model, count, min(count, torch.get_num_threads()))
        self._parameters = {name: torch.from_numpy(self._batch.expand(name)) for name in varied}
        self._data: dict[str, Tensor] = {}

    def data(self, name: str) -> Tensor:
        """A derived field is zero until the first `forward` or `step` after it was first asked for."""
        if name not in self._data:
            with warnings.catch_warnings(action="ignore"):  # Torch has no read-only tensors, and says so.
                self._data[name] = torch.from_numpy(self._batch.bind(name))
        return self._data[name]

    def parameter(self, name: str) -> Tensor:
        return self._parameters[name]

    def settle_constants(self, which: Tensor | None = None) -> None:
        self._batch.set_const(_ids(which))

    def reset(self, which: Tensor) -> None:
        self._batch.reset(_ids(which), stage=mujoco.mjtStage.mjSTAGE_NONE.value)

    def forward(self, which: Tensor | None = None) -> None:
        self._batch.forward(_ids(which))

    def step(self, substeps: int) -> None:
        self._batch.step(nstep=substeps)


def _ids(which: Tensor | None) -> Array | None:
    return None if which is None else which.numpy()
