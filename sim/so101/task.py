"""The twin's task: put a cube in a bowl. Everything here is the simulator's truth."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robot_rl.core.types import Array
from robot_rl.sim.so101.model import FIXED_JAW, MOVING_JAW, TOOL, from_radians

CUBE_SIDE, BOWL_RADIUS, BOWL_HEIGHT = 0.028, 0.055, 0.035
CUBE_AREA = (0.14, -0.14), (0.26, 0.02)
BOWL_AREA = (0.17, 0.11), (0.25, 0.16)
"""Opposite corners, in metres from the arm's base."""
_CUBE_TURN = np.radians(30)
"""To either side of facing the arm."""
_FLOOR_RADIUS, _WALL, _STAVES = 0.04, 0.002, 12
_AT_REST = 0.05
"""Metres a second."""


@dataclass(frozen=True)
class Truth:
    """One moment of the scene, in metres and in the base frame unless it says otherwise."""

    tool: Array
    tool_yaw: float
    """Of the line through the jaws, in radians from the base's y axis."""
    opening: float
    """The gripper's, from 0 to 100."""
    cube: Array
    cube_from_tool: Array
    """In the tool's frame."""
    cube_yaw: float
    """The direction of one of its upright faces, in radians."""
    cube_speed: float
    bowl: Array
    jaws_touching: int

    @property
    def held(self) -> bool:
        return self.jaws_touching == 2

    @property
    def from_bowl(self) -> float:
        """How far the cube is from the bowl's axis."""
        return float(np.linalg.norm((self.cube - self.bowl)[:2]))

    @property
    def succeeded(self) -> bool:
        """The cube lies in the bowl, and the gripper has let go of it."""
        inside = self.from_bowl < _FLOOR_RADIUS and self.cube[2] < BOWL_HEIGHT
        return bool(inside and self.cube_speed < _AT_REST and not self.jaws_touching)


def add_task(spec: mujoco.MjSpec) -> None:
    """A wooden cube, and a bowl that stays where it is put."""
    box, blue = mujoco.mjtGeom.mjGEOM_BOX, [0.15, 0.35, 0.8, 1]
    cube = spec.worldbody.add_body(name="cube")
    cube.add_freejoint(name="cube")
    contact = {"priority": 1, "condim": 4, "friction": [0.8, 0.005, 0], "solref": [0.01, 1]}
    cube.add_geom(type=box, size=[CUBE_SIDE / 2] * 3, mass=0.015, rgba=[0.85, 0.1, 0.1, 1], **contact)

    bowl = spec.worldbody.add_body(name="bowl", mocap=True)
    bowl.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=[_FLOOR_RADIUS, 2 * _WALL, 0], rgba=blue)
    flare = BOWL_RADIUS - _FLOOR_RADIUS
    size = [_WALL, BOWL_RADIUS * np.tan(np.pi / _STAVES), np.hypot(flare, BOWL_HEIGHT) / 2]
    for angle in np.arange(_STAVES) * 2 * np.pi / _STAVES:
        place = Rotation.from_euler("z", angle).apply([_FLOOR_RADIUS + flare / 2, 0, BOWL_HEIGHT / 2])
        turn = Rotation.from_euler("yz", [np.arctan2(flare, BOWL_HEIGHT), angle])
        bowl.add_geom(type=box, size=size, pos=place, quat=turn.as_quat(scalar_first=True), rgba=blue)


def lay_out(data: mujoco.MjData, rng: np.random.Generator) -> None:
    x, y = rng.uniform(*CUBE_AREA)
    yaw = np.arctan2(y, x) + rng.uniform(-_CUBE_TURN, _CUBE_TURN)
    data.joint("cube").qpos = [x, y, CUBE_SIDE / 2, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
    data.mocap_pos[0, :2] = rng.uniform(*BOWL_AREA)


def read_truth(model: mujoco.MjModel, data: mujoco.MjData) -> Truth:
    cube, tool = data.body("cube"), data.site(TOOL)
    pairs = model.geom_bodyid[data.contact.geom]
    touching = pairs[(pairs == cube.id).any(1)]
    axes = cube.xmat.reshape(3, 3)
    level = axes[:, np.abs(axes[2]).argmin()]
    return Truth(
        tool=tool.xpos.copy(),
        tool_yaw=float(np.arctan2(tool.xmat[0], -tool.xmat[3])),
        opening=float(from_radians(data.qpos[:6])[5]),
        cube=cube.xpos.copy(),
        cube_from_tool=(cube.xpos - tool.xpos) @ tool.xmat.reshape(3, 3),
        cube_yaw=float(np.arctan2(level[1], level[0])),
        cube_speed=float(np.linalg.norm(data.joint("cube").qvel[:3])),
        bowl=data.mocap_pos[0].copy(),
        jaws_touching=sum(model.body(jaw).id in touching for jaw in (FIXED_JAW, MOVING_JAW)),
    )
