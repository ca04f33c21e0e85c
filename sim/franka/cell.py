"""A Franka's cell: its model, the layout of an episode, and its controller for one world or many."""

from copy import copy
from functools import cached_property

import mujoco
import numpy as np

from robot_rl.core.errors import unknown
from robot_rl.core.plugins import load_class
from robot_rl.core.types import Array
from robot_rl.sim.franka.kinematics import ArmIK
from robot_rl.sim.franka.model import HOME, build_panda, finger_width, tool_pose
from robot_rl.sim.franka.randomisation import TWIN, World, draw_pretraining_world
from robot_rl.sim.task import Moving, Scene, Task, appended

PICK = "robot_rl.sim.pick:Pick"
VARIED = (
    *("cam_pos", "cam_quat", "actuator_dynprm", "actuator_biasprm", "body_mass", "body_inertia"),
    *("geom_friction", "geom_rgba", "light_diffuse", "light_dir"),
)
"""The fields of the model that a layout may change."""
_LEASH = 1.6
"""The setpoint stays this many ticks at full speed from the tool, which bounds the force of a collision."""


class Cell:
    """The arm with its task's scene and Cartesian controller, which `SimFranka` and `FrankaVecEnv` share."""

    def __init__(self, task: str, world: str) -> None:
        if world not in ("twin", "nominal"):
            raise unknown("world", world, ("twin", "nominal"))
        self.task: Task = load_class(task)()
        self.spec, self._world = self.task.controls.spec(), world
        self._speeds = np.array([channel.high for channel in self.spec.action if channel.mode == "delta"])
        self.axes = len(self._speeds)
        self.start: Array | None = None
        """The tool's first pose, in place of the task's."""
        scene = build_panda()
        self.task.build(scene)
        self.model = model = scene.compile()
        self.data, self.ik = mujoco.MjData(model), ArmIK(model)
        self._mounts = model.cam_pos.copy(), model.cam_quat.copy()
        self.substeps = round(1 / (self.spec.rate_hz * model.opt.timestep))
        model.opt.timestep = 1 / (self.spec.rate_hz * self.substeps)

    def lay_out(self, seed: int) -> tuple[str, Array]:
        """Put an episode's start in `model` and `data`. Returns its instruction and the first setpoint."""
        layout, looks = np.random.default_rng(seed).spawn(2)
        model, data = self.model, self.data
        world = TWIN if self._world == "twin" else draw_pretraining_world(looks)
        self._enter(world)
        mujoco.mj_resetData(model, data)
        instruction, tool = self.task.reset(model, data, layout, world.spread)
        tool, grip = tool if self.start is None else self.start, self.task.controls.grip
        data.qpos[:7] = data.act[:] = data.ctrl[:7] = self.ik.solve(tool, HOME, iterations=20)
        data.qpos[7:9] = data.ctrl[7:9] = 0.04 if grip is None else grip / 2
        return instruction, np.array([*tool, 0.08] if grip is None else tool)

    def first_setpoint(self, seed: int) -> Array:
        """The one that `lay_out` would give. The scene stays as it is."""
        model, data = self._spare
        tool = self.task.reset(model, data, np.random.default_rng(seed).spawn(1)[0], TWIN.spread)[1]
        tool = tool if self.start is None else self.start
        return np.array([*tool, 0.08] if self.task.controls.grip is None else tool)

    def state(self, scene: Scene, setpoint: Array) -> Array:
        measured = appended(tool_pose(self.model, scene)[..., : self.axes], finger_width(scene))
        return np.concatenate([measured[..., : setpoint.shape[-1]], setpoint], -1, dtype=np.float32)

    def control(self, scene: Scene, setpoint: Array, action: Array) -> Array:
        """Make the scene ready for a tick of physics. Returns the new setpoint."""
        tool = tool_pose(self.model, scene)[..., : self.axes]
        move, gripper = action[..., : self.axes], action[..., self.axes :]
        reach = _LEASH * self._speeds + np.abs(move)
        pose = np.clip(setpoint[..., : self.axes] + move, tool - reach, tool + reach)
        scene.ctrl[..., :7] = self.ik.solve(pose, scene.ctrl[..., :7])
        if gripper.size:
            scene.ctrl[..., 7:9] = gripper / 2
        if isinstance(self.task, Moving):
            self.task.advance(self.model, scene)
        return np.concatenate([pose, gripper], -1)

    @cached_property
    def _spare(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        return copy(self.model), mujoco.MjData(self.model)

    def _enter(self, world: World) -> None:
        model = self.model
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
        mujoco.mj_setConst(model, self.data)
