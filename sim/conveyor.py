"""The `conveyor` task: lift a cube off a belt whose speed keeps changing, before it passes out of reach."""

from dataclasses import dataclass

import mujoco
import numpy as np

from robot_rl.core.types import Array
from robot_rl.sim import cubes
from robot_rl.sim.cubes import COLOURS
from robot_rl.sim.franka.model import TOOL, finger_width
from robot_rl.sim.pick import Lifting, LiftTruth
from robot_rl.sim.task import Scene, either, place_of

SPEEDS = (0.03, 0.09)
"""The belt's slowest and fastest, in metres a second along y."""
_SPELL = (0.6, 1.6)
"""Seconds for which it keeps to one speed."""
_PLANNED = 400
"""The belt's speeds are drawn for so many ticks, and then repeat."""
_ACCELERATION = 0.3
_START, _END = -0.17, 0.25
_TOP = 0.001
_FORESIGHT = 0.2
"""The expert aims where the cube will be in so many seconds, as the arm follows its commands late."""


@dataclass(frozen=True)
class ConveyorTruth(LiftTruth):
    """Adds the belt's speed, in metres a second, so that the expert can aim ahead of the cube."""

    speed: Array


class Conveyor(Lifting):
    """A `Task` whose cube keeps moving, so that a policy that acts on old frames misses it."""

    objects = ("cube",)
    instructions = ("take the cube off the belt",)

    def build(self, spec: mujoco.MjSpec) -> None:
        # A slab too heavy for the arm to slow, and too long for its ends to come into view.
        belt = spec.worldbody.add_body(name="belt", pos=[0.5, 0, _TOP - 0.05])
        belt.add_joint(name="belt", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[0, 1, 0], armature=1e5)
        belt.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.11, 4, 0.05], rgba=[0.22, 0.22, 0.24, 1])
        spec.add_exclude(bodyname1="world", bodyname2="belt")
        cubes.add_cube(spec, "cube")
        spec.nuserdata = _PLANNED

    def reset(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, spread: float
    ) -> tuple[str, Array]:
        place = (0.5, _START) + spread * rng.uniform(-1, 1, 2) * (0.06, 0.02)
        cubes.lay_cube(model, data, rng, "cube", place, rng.choice(list(COLOURS)))
        data.joint("cube").qpos[2] += _TOP
        data.userdata[:] = self._plan(rng.spawn(1)[0])
        data.joint("belt").qvel = data.joint("cube").qvel[1] = data.userdata[0]
        return self.instructions[0], cubes.draw_tool(rng)

    def advance(self, model: mujoco.MjModel, scene: Scene) -> None:
        belt, rate = model.joint("belt").dofadr, self.controls.rate_hz
        tick = np.rint(scene.time * rate).astype(int) % _PLANNED
        wanted = np.take_along_axis(scene.userdata, tick[..., None], -1)
        step = _ACCELERATION / rate
        scene.qvel[..., belt] += np.clip(wanted - scene.qvel[..., belt], -step, step)

    def truth(self, model: mujoco.MjModel, scene: Scene) -> ConveyorTruth:
        return ConveyorTruth(
            tool=place_of(model, scene, TOOL),
            cube=place_of(model, scene, "cube"),
            speed=scene.qvel[..., model.joint("belt").dofadr[0]].copy(),
            width=finger_width(scene),
            held=cubes.fingers_on(model, scene, "cube") == 2,
        )

    def blundered(self, truth: ConveyorTruth) -> Array:
        return truth.cube[..., 1] > _END

    def expert(self, truth: ConveyorTruth, state: Array) -> Array:
        chase = cubes.grasp(truth.cube, state)
        chase[..., 1] += _FORESIGHT * truth.speed
        goal = either(truth.held & cubes.is_closing(state), cubes.lift(state), chase)
        return cubes.steer(goal, state, self.controls.speed)

    def _plan(self, rng: np.random.Generator) -> list[float]:
        speeds: list[float] = []
        while len(speeds) < _PLANNED:
            speeds += [rng.uniform(*SPEEDS)] * int(np.ceil(rng.uniform(*_SPELL) * self.controls.rate_hz))
        return speeds[:_PLANNED]
