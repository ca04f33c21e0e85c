"""What the tasks with cubes share: the cubes, and how the scripted expert gets hold of one."""

import mujoco
import numpy as np
from scipy.spatial.distance import pdist

from robot_rl.core.types import Array
from robot_rl.sim.franka.model import FINGERS
from robot_rl.sim.task import Scene, appended, either, length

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
    for finger in FINGERS:
        sense_touch(spec, name, finger)


def sense_touch(spec: mujoco.MjSpec, body: str, other: str) -> None:
    kind, count_only = mujoco.mjtObj.mjOBJ_BODY, [1, 0, 1]
    between = {"objtype": kind, "objname": body, "reftype": kind, "refname": other}
    spec.add_sensor(
        name=f"{body}/{other}", type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=count_only, **between
    )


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


def touches(model: mujoco.MjModel, scene: Scene, body: str, other: str) -> Array:
    """The two must have been given to `sense_touch`."""
    return scene.sensordata[..., model.sensor(f"{body}/{other}").adr[0]] > 0


def fingers_on(model: mujoco.MjModel, scene: Scene, name: str) -> Array:
    return np.sum([touches(model, scene, name, finger) for finger in FINGERS], axis=0)


def is_closing(state: Array) -> Array:
    return state[..., 7] < 2 * HALF_SIDE


def grasp(cube: Array, state: Array) -> Array:
    """The tool's position and the gripper's width that the expert wants, on its way to holding `cube`."""
    offset, width, closing = cube - state[..., :3], state[..., 3], is_closing(state)
    aside, above = length(offset[..., :2]), abs(offset[..., 2])
    # Once the fingers are closing the expert is less particular, or noise would make it dither.
    around = (aside < np.where(closing, 0.016, 0.009)) & (above < np.where(closing, 0.02, 0.014))
    over = appended(cube[..., :2], HALF_SIDE + np.where(width > 0.06, _clearance(aside), 0.05), OPEN)
    return either(around & (width > 1.5 * HALF_SIDE), appended(cube, CLOSED), over)


def lift(state: Array) -> Array:
    return appended(state[..., 4:6], 0.22, CLOSED)


def way_to_grasp(cube: Array, tool: Array, width: Array) -> Array:
    """Roughly how far, in metres, the tool and fingers must still go to hold `cube`."""
    offset = cube - tool
    aside, above = length(offset[..., :2]), -offset[..., 2]
    too_low = np.maximum(0.0, _clearance(aside) - above)
    fingers = np.where((aside < 0.016) & (above < 0.02), abs(width - 2 * HALF_SIDE), 0.12 - width)
    return aside + abs(above) + 2 * too_low + 2 * fingers


def steer(goal: Array, state: Array, speed: float) -> Array:
    """The command towards a position and a gripper width."""
    move = np.clip(0.7 * (goal[..., :3] - state[..., 4:7]), -speed, speed)
    return appended(move, goal[..., 3]).astype(np.float32)


def offset_hints(offset: Array) -> Array:
    """Far and near scales: a grasp turns on millimetres, a reach on centimetres."""
    return np.concatenate([offset / 0.1, np.tanh(offset / 0.03)], -1)


def _clearance(aside: Array) -> Array:
    """A funnel: the further aside of the cube the tool is, the higher above it it should be."""
    return np.clip(2.5 * (aside - 0.01), 0.0, 0.07)
