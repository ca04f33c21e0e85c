"""The `stack` task: reach, grasp, carry, place and release. The instruction says which cube goes on top."""

from dataclasses import dataclass

import mujoco
import numpy as np

from robot_rl.core.types import Array
from robot_rl.robots.franka import Controls
from robot_rl.sim import cubes
from robot_rl.sim.cubes import HALF_SIDE
from robot_rl.sim.franka.model import TOOL, finger_width
from robot_rl.sim.task import Scene, appended, either, length, place_of

_PHRASE = "stack the {} cube on the {} cube"
_ORDERS = (("red", "blue"), ("blue", "red"))
_CARRY = 0.04
"""How far above its final place the expert carries the cube, in metres."""
_LET_GO = 0.065
"""The gripper's width once it has let go."""


@dataclass(frozen=True)
class StackTruth:
    """Where the tool and both cubes really are and what touches what, for the expert and for scoring."""

    tool: Array
    top: Array
    """The centre of the cube that is to go on top."""
    base: Array
    width: Array
    fingers: Array
    """How many fingers touch `top`."""
    resting: Array
    """The cubes touch, and `top` is not moving."""

    @property
    def to_place(self) -> Array:
        return self.base + np.array([0, 0, 2 * HALF_SIDE]) - self.top

    def placed(self, aside: float, above: float) -> Array:
        return (length(self.to_place[..., :2]) < aside) & (abs(self.to_place[..., 2]) < above)


class Stack:
    """A `Task` of several stages, which succeeds only once the top cube rests and has been let go."""

    controls = Controls(speed=0.0065)
    objects = ("top", "base")
    instructions = tuple(_PHRASE.format(*order) for order in _ORDERS)

    def build(self, spec: mujoco.MjSpec) -> None:
        for name in self.objects:
            cubes.add_cube(spec, name)
        cubes.sense_touch(spec, "top", "base")

    def reset(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, spread: float
    ) -> tuple[str, Array]:
        colours = _ORDERS[rng.integers(len(_ORDERS))]
        places = cubes.draw_places(rng, 2, spread, apart=0.14)
        for name, place, colour in zip(self.objects, places, colours, strict=True):
            cubes.lay_cube(model, data, rng, name, place, colour)
        return _PHRASE.format(*colours), cubes.draw_tool(rng)

    def truth(self, model: mujoco.MjModel, scene: Scene) -> StackTruth:
        speed = length(scene.qvel[..., model.joint("top").dofadr + np.arange(3)])
        return StackTruth(
            tool=place_of(model, scene, TOOL),
            top=place_of(model, scene, "top"),
            base=place_of(model, scene, "base"),
            width=finger_width(scene),
            fingers=cubes.fingers_on(model, scene, "top"),
            resting=(speed < 0.02) & cubes.touches(model, scene, "top", "base"),
        )

    def succeeded(self, truth: StackTruth) -> Array:
        released = (truth.fingers == 0) & (truth.width > _LET_GO)
        return released & truth.resting & truth.placed(HALF_SIDE, 0.003)

    def blundered(self, truth: StackTruth) -> Array:
        return truth.base[..., 2] > 3 * HALF_SIDE

    def remaining(self, truth: StackTruth) -> Array:
        aside, above = length(truth.to_place[..., :2]), -truth.to_place[..., 2]
        way = 0.03 + aside + abs(above) + 2 * np.maximum(0.0, _clearance(aside) - above)
        way += (truth.fingers < 2) * cubes.way_to_grasp(truth.top, truth.tool, truth.width)
        letting_go = np.maximum(0.0, _LET_GO - truth.width)
        return np.where(truth.placed(0.015, 0.008), letting_go, way) / self.controls.speed

    def expert(self, truth: StackTruth, state: Array) -> Array:
        closing = cubes.is_closing(state)
        there = truth.placed(0.009, 0.006) | (~closing & truth.placed(HALF_SIDE, 0.012))
        leave = appended(state[..., 4:6], np.where(state[..., 3] > 0.055, 0.14, state[..., 6]), cubes.OPEN)
        fetch = either((truth.fingers == 2) & closing, _carry(truth, state), cubes.grasp(truth.top, state))
        return cubes.steer(either(there, leave, fetch), state, self.controls.speed)

    def hints(self, truth: StackTruth) -> Array:
        offsets = cubes.offset_hints(truth.top - truth.tool), cubes.offset_hints(truth.to_place)
        return appended(np.concatenate(offsets, -1), truth.width / 0.04 - 1)


def _carry(truth: StackTruth, state: Array) -> Array:
    """Up first, then across, and down a funnel."""
    place = truth.tool + truth.to_place
    aside, above = length(place[..., :2] - state[..., :2]), state[..., 2] - place[..., 2]
    across = either(above > -0.005, place[..., :2], state[..., 4:6])
    return appended(across, place[..., 2] + _clearance(aside), cubes.CLOSED)


def _clearance(aside: Array) -> Array:
    return np.clip(2 * (aside - 0.006), 0.0, _CARRY)
