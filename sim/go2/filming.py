"""Pictures of a Go2, for a person to watch. The robot itself has no use for a camera."""

from itertools import product

import mujoco

from robot_rl.core.types import Array, Images
from robot_rl.sim.go2.model import build_go2

_PIXELS, _TILE = 192, 0.5


class Film:
    """The camera follows the robot over a tiled floor."""

    def __init__(self) -> None:
        from robot_rl.sim.cameras import SimCameras  # Warp takes seconds to import.

        spec = build_go2()
        world, box, size = spec.worldbody, mujoco.mjtGeom.mjGEOM_BOX, [_TILE / 2, _TILE / 2, 0.001]
        for x, y in product(range(-5, 5), range(-2, 6)):
            if (x + y) % 2:
                world.add_geom(type=box, size=size, pos=[x * _TILE, y * _TILE, 0], rgba=[0.3, 0.35, 0.3, 1])
        world.add_camera(name="side", xyaxes=[1, 0, 0, 0, 0.3, 1], fovy=42)
        self._model = spec.compile()
        self._data, self._cameras = mujoco.MjData(self._model), SimCameras(self._model, _PIXELS)

    def shoot(self, qpos: Array) -> Images:
        model, data = self._model, self._data
        data.qpos = qpos
        data.qpos[:2] %= 2 * _TILE  # The pattern repeats, so a few tiles make an endless floor.
        model.cam_pos[0] = data.qpos[0], data.qpos[1] - 1.25, 0.6
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        return self._cameras.render(data)
