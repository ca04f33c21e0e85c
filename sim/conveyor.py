"""The `conveyor` task: lift a cube off a belt whose speed keeps changing, before it passes out of reach."""

from dataclasses import dataclass

import mujoco
import numpy as np

from robot_rl.core.types import Array
from robot_rl.sim import cubes
from robot_rl.sim.cubes import COLOURS
from robot_rl.sim.panda import TOOL
from robot_rl.sim.pick import Lifting, LiftTruth

SPEEDS = (0.03, 0.09)
"""The belt's slowest and fastest, in metres a second along y."""
_SPELL = (0.6, 1.6)
"""Seconds for which it keeps to one speed."""
_ACCELERATION = 0.3
_START, _END = -0.17, 0.25
_TOP = 0.001
_FORESIGHT = 0.2
"""The expert aims where the cube will be in so many seconds, as the arm follows its commands late."""


@dataclass(frozen=True)
class ConveyorTruth(LiftTruth):
    speed: float


class Conveyor(Lifting):
    objects = ("cube",)
    instructions = ("take the cube off the belt",)

    def build(self, spec: mujoco.MjSpec) -> None:
        # A slab too heavy for the arm to slow, and too long for its ends to come into view.
        belt = spec.worldbody.add_body(name="belt", pos=[0.5, 0, _TOP - 0.05])
        belt.add_joint(name="belt", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[0, 1, 0], armature=1e5)
        belt.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.11, 4, 0.05], rgba=[0.22, 0.22, 0.24, 1])
        spec.add_exclude(bodyname1="world", bodyname2="belt")
        cubes.add_cube(spec, "cube")

    def reset(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, spread: float
    ) -> tuple[str, Array]:
        place = (0.5, _START) + spread * rng.uniform(-1, 1, 2) * (0.06, 0.02)
        cubes.lay_cube(model, data, rng, "cube", place, rng.choice(list(COLOURS)))
        data.joint("cube").qpos[2] += _TOP
        self._rng, self._until, self._wanted = rng.spawn(1)[0], 0.0, 0.0
        data.joint("belt").qvel = data.joint("cube").qvel[1] = self._speed_wanted(0.0)
        return self.instructions[0], cubes.draw_tool(rng)

    def advance(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        speed, step = data.joint("belt").qvel, _ACCELERATION / self.controls.rate_hz
        speed += np.clip(self._speed_wanted(data.time) - speed, -step, step)

    def truth(self, model: mujoco.MjModel, data: mujoco.MjData) -> ConveyorTruth:
        return ConveyorTruth(
            tool=data.body(TOOL).xpos.copy(),
            cube=data.body("cube").xpos.copy(),
            speed=float(data.joint("belt").qvel[0]),
            width=cubes.finger_width(data),
            held=cubes.fingers_on(model, data, "cube") == 2,
        )

    def blundered(self, truth: ConveyorTruth) -> bool:
        return bool(truth.cube[1] > _END)

    def expert(self, truth: ConveyorTruth, state: Array) -> Array:
        if truth.held and cubes.is_closing(state):
            return cubes.steer(np.array([*state[4:6], 0.22]), cubes.CLOSED, state, self.controls.speed)
        goal, gripper = cubes.grasp(truth.cube, state)
        ahead = np.array([0, _FORESIGHT * truth.speed, 0])
        return cubes.steer(goal + ahead, gripper, state, self.controls.speed)

    def _speed_wanted(self, time: float) -> float:
        if time >= self._until:
            self._wanted, self._until = self._rng.uniform(*SPEEDS), time + self._rng.uniform(*_SPELL)
        return self._wanted
