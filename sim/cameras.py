"""Camera frames from MuJoCo Warp's ray tracer, which needs no display or GL library."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import mujoco
import mujoco_warp as mjw
import torch
import warp as wp
from torch import Tensor

from robot_rl.core.types import Images
from robot_rl.sim.batched.graphs import Graph, in_turn
from robot_rl.sim.batched.warp import view

POSES = ("geom_xpos", "geom_xquat", "cam_xpos", "cam_xmat", "light_xpos", "light_xdir")
LOOKS = ("geom_rgba", "mat_rgba", "light_diffuse", "light_ambient")


class RayTracer:
    """Draws every camera from the rows of `poses` and `looks`. `size` is a side, or a width and a height."""

    def __init__(
        self,
        model: mujoco.MjModel,
        size: int | tuple[int, int],
        count: int,
        looks: Sequence[str],
        device: str,
    ) -> None:
        self._width, self._height = (size, size) if isinstance(size, int) else size
        self._count, self._device = count, device
        self._names = [model.camera(i).name for i in range(model.ncam)]
        with in_turn(device):
            self._model = mjw.put_model(model, dict.fromkeys(looks, count))
            self._data = mjw.make_data(model, count, nconmax=0, njmax=0)
            self._context = mjw.create_render_context(
                model,
                count,
                cam_res=(self._width, self._height),
                render_rgb=True,
                render_depth=False,
                use_textures=False,
                enable_specular=False,
                enable_emission=False,
                enable_vertex_normals=False,
            )
        shapes = mujoco.MjData(model)
        self.poses = {name: view(self._data, shapes, name) for name in POSES}
        self.looks = {name: view(self._model, model, name) for name in looks}
        self._pixels = wp.to_torch(self._context.rgb_data).view(torch.uint8)
        self._all = Graph(device, partial(self._trace, count))

    def draw(self, rows: int) -> dict[str, Tensor]:
        """The first `rows`, as uint8 of (rows, height, width, 3) by camera name. The rest cost nothing."""
        if rows == self._count:
            self._all.launch()
        elif rows:
            with in_turn(self._device):
                self._trace(rows)
        bgra = self._pixels[:rows].view(rows, len(self._names), self._height, self._width, 4)
        return {
            name: torch.stack([bgra[:, i, ..., channel] for channel in (2, 1, 0)], dim=-1)
            for i, name in enumerate(self._names)
        }

    def _trace(self, rows: int) -> None:
        data = replace(self._data, nworld=rows)
        mjw.refit_bvh(self._model, data, self._context)
        mjw.render(self._model, data, self._context)


class SimCameras:
    """For one world in plain MuJoCo, on the CPU."""

    def __init__(self, model: mujoco.MjModel, size: int | tuple[int, int]) -> None:
        self._model, self._tracer = model, RayTracer(model, size, 1, LOOKS, "cpu")

    def render(self, data: mujoco.MjData) -> Images:
        for source, views in ((data, self._tracer.poses), (self._model, self._tracer.looks)):
            for name, rows in views.items():
                rows.numpy()[0] = getattr(source, name)
        return {name: frames.numpy()[0] for name, frames in self._tracer.draw(1).items()}
