"""The `pick` task: three cubes of different colours, and the instruction names the one to lift."""

from dataclasses import dataclass

import mujoco
import numpy as np

from robot_rl.core.types import Array
from robot_rl.robots.franka import Controls
from robot_rl.sim import cubes
from robot_rl.sim.cubes import COLOURS, HALF_SIDE
from robot_rl.sim.franka.model import TOOL, finger_width
from robot_rl.sim.task import Scene, appended, either, place_of

PHRASES = ("pick up the {} cube", "lift the {} block", "grab the {} one")
LIFTED = 0.08
"""How far above the table a cube counts as lifted, in metres."""


@dataclass(frozen=True)
class LiftTruth:
    """Where the tool and the cube to lift really are, for the expert and for scoring."""

    tool: Array
    cube: Array
    """The centre of the cube that the instruction names."""
    width: Array
    held: Array
    """Both fingers touch the named cube."""


@dataclass(frozen=True)
class PickTruth(LiftTruth):
    """Adds whether a cube that the instruction did not name is lifted, which is a blunder."""

    other_lifted: Array


class Lifting:
    """What the tasks share whose goal is to lift one cube."""

    controls = Controls(speed=0.025)

    def succeeded(self, truth: LiftTruth) -> Array:
        return truth.held & (truth.cube[..., 2] - HALF_SIDE > LIFTED)

    def remaining(self, truth: LiftTruth) -> Array:
        lift = np.maximum(0.0, LIFTED + HALF_SIDE - truth.cube[..., 2])
        reach = np.where(truth.held, 0.0, cubes.way_to_grasp(truth.cube, truth.tool, truth.width))
        return (lift + reach) / self.controls.speed

    def hints(self, truth: LiftTruth) -> Array:
        offset = cubes.offset_hints(truth.cube - truth.tool)
        return appended(offset, truth.cube[..., 2] / 0.05 - 1, truth.width / 0.04 - 1)


class Pick(Lifting):
    """A `Task` that cannot be solved without the instruction, since lifting another cube fails it."""

    objects = ("cube0", "cube1", "cube2")
    instructions = tuple(phrase.format(colour) for phrase in PHRASES for colour in COLOURS)

    def build(self, spec: mujoco.MjSpec) -> None:
        for name in self.objects:
            cubes.add_cube(spec, name)

    def reset(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, spread: float
    ) -> tuple[str, Array]:
        places = cubes.draw_places(rng, 3, spread)[rng.permutation(3)]
        colours = rng.choice(list(COLOURS), size=3, replace=False)
        for name, place, colour in zip(self.objects, places, colours, strict=True):
            cubes.lay_cube(model, data, rng, name, place, colour)
        tool = cubes.draw_tool(rng)
        return str(rng.choice(PHRASES)).format(colours[0]), tool

    def truth(self, model: mujoco.MjModel, scene: Scene) -> PickTruth:
        named, *others = (place_of(model, scene, name) for name in self.objects)
        return PickTruth(
            tool=place_of(model, scene, TOOL),
            cube=named,
            width=finger_width(scene),
            held=cubes.fingers_on(model, scene, self.objects[0]) == 2,
            other_lifted=np.max(others, axis=0)[..., 2] - HALF_SIDE > LIFTED / 2,
        )

    def blundered(self, truth: PickTruth) -> Array:
        return truth.other_lifted

    def expert(self, truth: PickTruth, state: Array) -> Array:
        goal = either(truth.held & cubes.is_closing(state), cubes.lift(state), cubes.grasp(truth.cube, state))
        return cubes.steer(goal, state, self.controls.speed)
