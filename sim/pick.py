"""The `pick` task: three cubes of different colours, and the instruction names the one to lift."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.distance import pdist

from robot_rl.core.types import Array
from robot_rl.sim.panda import FINGER_JOINTS, TOOL

COLOURS = {
    "red": (0.85, 0.12, 0.1),
    "green": (0.12, 0.7, 0.2),
    "blue": (0.12, 0.25, 0.9),
    "yellow": (0.9, 0.8, 0.1),
}
PHRASES = ("pick up the {} cube", "lift the {} block", "grab the {} one")
HALF_SIDE = 0.02
LIFTED = 0.08
"""How far above the table a cube counts as lifted, in metres."""
_OPEN, _CLOSED = 0.08, 0.0
_SPEED = 0.025


@dataclass(frozen=True)
class PickTruth:
    tool: Array
    cube: Array
    """The centre of the cube that the instruction names."""
    width: float
    held: bool
    """Both fingers touch the named cube."""
    other_lifted: bool


class Pick:
    objects = ("cube0", "cube1", "cube2")
    instructions = tuple(phrase.format(colour) for phrase in PHRASES for colour in COLOURS)

    def build(self, spec: mujoco.MjSpec) -> None:
        for name in self.objects:
            body = spec.worldbody.add_body(name=name)
            body.add_freejoint(name=name)
            # The higher priority makes the cube's friction, not the larger of the two, rule its contacts.
            body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_BOX, size=[HALF_SIDE] * 3, priority=1)

    def reset(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, spread: float
    ) -> tuple[str, Array]:
        places: Array = np.zeros((3, 2))
        while pdist(places).min() < 0.095:  # Room for the open fingers.
            places = (0.5, 0.0) + spread * rng.uniform((-0.1, -0.14), (0.1, 0.14), size=(3, 2))
        order = rng.permutation(3)
        colours = rng.choice(list(COLOURS), size=3, replace=False)
        for name, place, colour in zip(self.objects, places[order], colours, strict=True):
            yaw = rng.uniform(-0.3, 0.3)
            data.joint(name).qpos = [*place, HALF_SIDE, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
            model.geom(name).rgba[:3] = np.add(COLOURS[colour], rng.uniform(-0.08, 0.08, 3))
        tool = rng.uniform((0.45, -0.06, 0.16), (0.55, 0.06, 0.22))
        return str(rng.choice(PHRASES)).format(colours[0]), tool

    def truth(self, model: mujoco.MjModel, data: mujoco.MjData) -> PickTruth:
        named, *others = (data.body(name) for name in self.objects)
        pairs = model.geom_bodyid[data.contact.geom]
        touching = pairs[(pairs == named.id).any(axis=1)]
        return PickTruth(
            tool=data.body(TOOL).xpos.copy(),
            cube=named.xpos.copy(),
            width=sum(data.joint(name).qpos[0] for name in FINGER_JOINTS),
            held=all(model.joint(name).bodyid[0] in touching for name in FINGER_JOINTS),
            other_lifted=any(other.xpos[2] - HALF_SIDE > LIFTED / 2 for other in others),
        )

    def succeeded(self, truth: PickTruth) -> bool:
        return bool(truth.held and truth.cube[2] - HALF_SIDE > LIFTED)

    def blundered(self, truth: PickTruth) -> bool:
        return truth.other_lifted

    def remaining(self, truth: PickTruth) -> float:
        lift = max(0.0, LIFTED + HALF_SIDE - truth.cube[2]) / _SPEED
        if truth.held:
            return lift
        offset = truth.cube - truth.tool
        aside, above = float(np.linalg.norm(offset[:2])), -offset[2]
        too_low = max(0.0, _clearance(aside) - above)
        fingers = abs(truth.width - 2 * HALF_SIDE) if aside < 0.016 and above < 0.02 else 0.12 - truth.width
        return float(lift + (aside + abs(above) + 2 * too_low + 2 * fingers) / _SPEED)

    def expert(self, truth: PickTruth, state: Array) -> Array:
        tool, width, setpoint, closing = state[:3], state[3], state[4:7], state[7] < 2 * HALF_SIDE
        offset = truth.cube - tool
        aside = float(np.linalg.norm(offset[:2]))
        # Once the fingers are closing the expert is less particular, or noise would make it dither.
        around = aside < (0.016 if closing else 0.009) and abs(offset[2]) < (0.02 if closing else 0.014)
        if truth.held and closing:
            goal, gripper = np.array([*setpoint[:2], 0.22]), _CLOSED
        elif around and width > 1.5 * HALF_SIDE:
            goal, gripper = truth.cube, _CLOSED
        else:
            clearance = _clearance(aside) if width > 0.06 else 0.05
            goal, gripper = np.array([*truth.cube[:2], HALF_SIDE + clearance]), _OPEN
        return np.array([*np.clip(0.7 * (goal - setpoint), -_SPEED, _SPEED), gripper], np.float32)

    def hints(self, truth: PickTruth) -> Array:
        offset = truth.cube - truth.tool
        # Far and near scales: a grasp turns on millimetres, a reach on centimetres.
        return np.array(
            [*(offset / 0.1), *np.tanh(offset / 0.03), truth.cube[2] / 0.05 - 1, truth.width / 0.04 - 1],
            np.float32,
        )


def _clearance(aside: float) -> float:
    """A funnel: the further aside of the cube the tool is, the higher above it it should be."""
    return float(np.clip(2.5 * (aside - 0.01), 0.0, 0.07))
