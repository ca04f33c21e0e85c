"""A simulated Franka Panda behind the `Robot` protocol."""

from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from robot_rl.core.errors import unknown
from robot_rl.core.plugins import load_class
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel
from robot_rl.core.types import Array, Images, Observation
from robot_rl.sim.cameras import Cameras
from robot_rl.sim.panda import HOME, TOOL, ArmIK, build_panda
from robot_rl.sim.task import Task
from robot_rl.sim.worlds import TWIN, World, draw_pretraining_world

_RANGES = {"x": (0.3, 0.7), "y": (-0.2, 0.2), "z": (0.0, 0.25), "gripper": (0.0, 0.08)}
_PIXELS, _VIDEO_PIXELS = 64, 160
_LEASH = 0.04
"""The setpoint stays this many metres from the tool at most, which bounds the force of a collision."""

SPEC = RobotSpec(
    name="franka_panda",
    rate_hz=10.0,
    frame="panda_link0",
    state=tuple(
        StateChannel(name + suffix, "m", *limits)
        for suffix in ("", "_setpoint")
        for name, limits in _RANGES.items()
    ),
    action=(
        *(
            ActionChannel(f"d{axis}", "m", -0.025, 0.025, "delta", axis, f"{axis}_setpoint", 0.1)
            for axis in "xyz"
        ),
        ActionChannel("gripper", "m", 0.0, 0.08, "absolute", "gripper", "gripper_setpoint", 0.35),
    ),
    cameras=(Camera("front", _PIXELS, _PIXELS), Camera("wrist", _PIXELS, _PIXELS)),
)


class SimFranka:
    """Cartesian deltas and a gripper width in; two cameras, tool position and setpoints out.

    `world` is `twin`, or `nominal` for a fresh draw of the pretraining world each episode. Each
    command advances the physics by one tick.
    """

    spec = SPEC

    def __init__(self, clock: Clock, task: str = "robot_rl.sim.pick:Pick", world: str = "twin") -> None:
        if world not in ("twin", "nominal"):
            raise unknown("world", world, ("twin", "nominal"))
        self.task: Task = load_class(task)()
        self._clock, self._world = clock, world
        scene = build_panda()
        self.task.build(scene)
        self._model = scene.compile()
        self._data = mujoco.MjData(self._model)
        self._mounts = self._model.cam_pos.copy(), self._model.cam_quat.copy()
        self._ik = ArmIK(self._model)
        self._cameras = Cameras(self._model, _PIXELS)
        self._substeps = round(1 / (SPEC.rate_hz * self._model.opt.timestep))
        self.reset(0)

    def reset(self, seed: int) -> None:
        layout, looks = np.random.default_rng(seed).spawn(2)
        model, data = self._model, self._data
        world = TWIN if self._world == "twin" else draw_pretraining_world(looks)
        self._enter(world)
        mujoco.mj_resetData(model, data)
        self._instruction, tool = self.task.reset(model, data, layout, world.spread)
        self._setpoint = np.array([*tool, 0.08])
        data.qpos[:7] = data.act[:] = data.ctrl[:7] = self._ik.solve(tool, HOME, iterations=20)
        data.qpos[7:9] = data.ctrl[7:9] = 0.04
        mujoco.mj_forward(model, data)
        self._blundered = False

    def observe(self) -> Observation:
        captured_at = self._clock.now()
        state = [*self._data.body(TOOL).xpos, self._data.qpos[7:9].sum(), *self._setpoint]
        images = self._cameras.render(self._data)
        return Observation(images, np.array(state, np.float32), self._instruction, captured_at)

    def command(self, action: Array) -> None:
        model, data = self._model, self._data
        tool = data.body(TOOL).xpos
        reach = _LEASH + np.abs(action[:3])
        position = np.clip(self._setpoint[:3] + action[:3], tool - reach, tool + reach)
        self._setpoint = np.array([*position, action[3]])
        data.ctrl[:7] = self._ik.solve(position, data.ctrl[:7])
        data.ctrl[7:9] = action[3] / 2
        mujoco.mj_step(model, data, nstep=self._substeps)
        mujoco.mj_forward(model, data)
        self._blundered |= self.task.blundered(self.truth())

    def close(self) -> None:
        pass

    def truth(self) -> Any:
        """For scoring, pretraining and the scripted operator only."""
        return self.task.truth(self._model, self._data)

    def succeeded(self) -> bool:
        return not self._blundered and self.task.succeeded(self.truth())

    def blundered(self) -> bool:
        return self._blundered

    def snapshot(self) -> Images:
        return self._video_cameras.render(self._data)

    @cached_property
    def _video_cameras(self) -> Cameras:
        return Cameras(self._model, _VIDEO_PIXELS)

    def _enter(self, world: World) -> None:
        model = self._model
        model.cam_pos[:], model.cam_quat[:] = self._mounts
        for camera, shift, turn in (
            (model.camera("wrist"), world.wrist_shift, world.wrist_turn),
            (model.camera("front"), world.front_shift, world.front_turn),
        ):
            camera.pos += shift
            mujoco.mju_quatIntegrate(camera.quat, np.radians(turn), 1.0)
        model.actuator_dynprm[:7, 0] = world.lag
        model.actuator_biasprm[7:, 2] = -world.gripper_lag * model.actuator_gainprm[7:, 0]
        for name in self.task.objects:
            body = model.body(name)
            body.inertia *= world.mass / body.mass[0]
            body.mass = world.mass
            model.geom(name).friction[0] = world.friction
        model.light_diffuse[0] = world.light
        slant = np.array([*world.light_slant, -1.0])
        model.light_dir[0] = slant / np.linalg.norm(slant)
        model.geom("table").rgba[:3] = world.table
        mujoco.mj_setConst(model, self._data)
