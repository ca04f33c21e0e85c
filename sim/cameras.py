"""Camera frames from MuJoCo Warp's ray tracer on the CPU, which needs no display or GL library."""

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from robot_rl.core.types import Images

wp.config.log_level = wp.LOG_WARNING

_POSES = ("geom_xpos", "geom_xquat", "cam_xpos", "cam_xmat", "light_xpos", "light_xdir")
_LOOKS = ("geom_rgba", "light_diffuse")


class Cameras:
    """Renders every camera of a model at `size` × `size` pixels. Physics stays in plain MuJoCo."""

    def __init__(self, model: mujoco.MjModel, size: int) -> None:
        self._source, self._size = model, size
        with wp.ScopedDevice("cpu"):
            self._model, self._data = mjw.put_model(model), mjw.make_data(model)
            self._context = mjw.create_render_context(
                model,
                cam_res=(size, size),
                render_rgb=True,
                render_depth=False,
                use_textures=False,
                enable_specular=False,
                enable_emission=False,
                enable_vertex_normals=False,
            )
            # Replaying a graph skips the Python cost of each kernel launch.
            with wp.ScopedCapture() as capture:
                mjw.refit_bvh(self._model, self._data, self._context)
                mjw.render(self._model, self._data, self._context)
        self._graph = capture.graph
        # On the CPU these are views of Warp's own memory.
        self._poses = {name: getattr(self._data, name).numpy()[0] for name in _POSES}
        self._looks = {name: getattr(self._model, name).numpy()[0] for name in _LOOKS}
        self._pixels = self._context.rgb_data.numpy()[0]

    def render(self, data: mujoco.MjData) -> Images:
        for source, views in ((data, self._poses), (self._source, self._looks)):
            for name, view in views.items():
                view[:] = getattr(source, name).reshape(view.shape)
        wp.capture_launch(self._graph)
        bgra = self._pixels.view(np.uint8).reshape(-1, self._size, self._size, 4)
        return {self._source.camera(i).name: frame[..., 2::-1].copy() for i, frame in enumerate(bgra)}
