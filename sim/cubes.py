"""What the tasks with cubes share: the cubes, and how the scripted expert gets hold of one."""

import mujoco
import numpy as np
from scipy.spatial.distance import pdist

from robot_rl.core.types import Array
from robot_rl.sim.panda import FINGER_JOINTS

COLOURS = {
    "red": (0.85, 0.12, 0.1),
    "green": (0.12, 0.7, 0.2),
    "blue": (0.12, 0.25, 0.9),
    "yellow": (0.9, 0.8, 0.1),
}
HALF_SIDE = 0.02
OPEN, CLOSED = 0.08, 0.0


def add_cube(spec: mujoco.MjSpec, name: str) -> None:
    body = spec.worldbody.add_body(name=name)
    body.add_freejoint(name=name)
    # The higher priority makes the cube's friction, not the larger of the two, rule its contacts.
    body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_BOX, size=[HALF_SIDE] * 3, priority=1)


def draw_places(rng: np.random.Generator, count: int, spread: float, apart: float = 0.095) -> Array:
    """Where cubes lie on the table. The default leaves room between them for the open fingers."""
    places: Array = np.zeros((count, 2))
    while pdist(places).min() < apart:
        places = (0.5, 0.0) + spread * rng.uniform((-0.1, -0.14), (0.1, 0.14), size=(count, 2))
    return places


def lay_cube(
    model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, name: str, place: Array, colour: str
) -> None:
    yaw = rng.uniform(-0.3, 0.3)
    data.joint(name).qpos = [*place, HALF_SIDE, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
    model.geom(name).rgba[:3] = np.add(COLOURS[colour], rng.uniform(-0.08, 0.08, 3))


def draw_tool(rng: np.random.Generator) -> Array:
    return rng.uniform((0.45, -0.06, 0.16), (0.55, 0.06, 0.22))


def touching(model: mujoco.MjModel, data: mujoco.MjData, name: str) -> Array:
    """The ids of the bodies in contact with the body `name`."""
    pairs = model.geom_bodyid[data.contact.geom]
    return pairs[(pairs == model.body(name).id).any(axis=1)]


def fingers_on(model: mujoco.MjModel, data: mujoco.MjData, name: str) -> int:
    bodies = touching(model, data, name)
    return sum(model.joint(finger).bodyid[0] in bodies for finger in FINGER_JOINTS)


def finger_width(data: mujoco.MjData) -> float:
    return float(sum(data.joint(name).qpos[0] for name in FINGER_JOINTS))


def is_closing(state: Array) -> bool:
    return bool(state[7] < 2 * HALF_SIDE)


def grasp(cube: Array, state: Array) -> tuple[Array, float]:
    """Where the expert wants the tool, and how wide the gripper, on its way to holding `cube`."""
    tool, width, closing = state[:3], state[3], is_closing(state)
    offset = cube - tool
    aside = float(np.linalg.norm(offset[:2]))
    # Once the fingers are closing the expert is less particular, or noise would make it dither.
    around = aside < (0.016 if closing else 0.009) and abs(offset[2]) < (0.02 if closing else 0.014)
    if around and width > 1.5 * HALF_SIDE:
        return cube, CLOSED
    clearance = _clearance(aside) if width > 0.06 else 0.05
    return np.array([*cube[:2], HALF_SIDE + clearance]), OPEN


def way_to_grasp(cube: Array, tool: Array, width: float) -> float:
    """Roughly how far, in metres, the tool and fingers must still go to hold `cube`."""
    offset = cube - tool
    aside, above = float(np.linalg.norm(offset[:2])), -offset[2]
    too_low = max(0.0, _clearance(aside) - above)
    fingers = abs(width - 2 * HALF_SIDE) if aside < 0.016 and above < 0.02 else 0.12 - width
    return float(aside + abs(above) + 2 * too_low + 2 * fingers)


def steer(goal: Array, gripper: float, state: Array, speed: float) -> Array:
    return np.array([*np.clip(0.7 * (goal - state[4:7]), -speed, speed), gripper], np.float32)


def offset_hints(offset: Array) -> list[float]:
    """Far and near scales: a grasp turns on millimetres, a reach on centimetres."""
    return [*(offset / 0.1), *np.tanh(offset / 0.03)]


def _clearance(aside: float) -> float:
    """A funnel: the further aside of the cube the tool is, the higher above it it should be."""
    return float(np.clip(2.5 * (aside - 0.01), 0.0, 0.07))
