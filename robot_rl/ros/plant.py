"""The twin as a robot's own controller presents it: it keeps an absolute target, and time runs on."""

import mujoco
import numpy as np

from robot_rl.core.clock import RealtimeClock
from robot_rl.core.types import Array, Images
from robot_rl.hardware.franka.config import OPEN
from robot_rl.sim.franka import SimFranka
from robot_rl.sim.franka.model import FINGER_JOINTS, tool_pose
from robot_rl.sim.task import Moving


class Plant(SimFranka):
    """A simulated Franka that is advanced by elapsed seconds, not by commands, for the twin's node."""

    def __init__(self, task: str) -> None:
        super().__init__(RealtimeClock(), task)
        self._steps, self._spare_seconds = 0, 0.0

    @property
    def instruction(self) -> str:
        return self._instruction

    def lay_out(self, seed: int) -> None:
        """A new scene, around the arm as it stands."""
        data, setpoint = self._cell.data, self._setpoint
        parts = data.qpos[:9], data.qvel[:9], data.act, data.ctrl
        kept = [part.copy() for part in parts]
        self.reset(seed)
        for part, values in zip(parts, kept, strict=True):
            part[:] = values
        self._setpoint = setpoint
        mujoco.mj_forward(self._cell.model, data)

    def aim(self, pose: Array) -> None:
        self._setpoint[: self._cell.axes] = pose[: self._cell.axes]
        self._cell.data.ctrl[:7] = self._cell.ik.solve(pose, self._cell.data.ctrl[:7])

    def aim_joints(self, joints: Array) -> None:
        self._cell.data.ctrl[:7] = joints

    def grip(self, closed: bool) -> None:
        if self.task.controls.grip is None:
            self._cell.data.ctrl[7:9] = 0.0 if closed else OPEN / 2
            self._setpoint[-1] = self._cell.data.ctrl[7:9].sum()

    def advance(self, seconds: float) -> None:
        model, data = self._cell.model, self._cell.data
        steps, self._spare_seconds = divmod(self._spare_seconds + seconds, model.opt.timestep)
        for _ in range(int(steps)):
            if self._steps % self._cell.substeps == 0 and isinstance(self.task, Moving):
                self.task.advance(model, data)
            mujoco.mj_step(model, data)
            self._steps += 1
        mujoco.mj_rnePostConstraint(model, data)
        self._blundered |= bool(self.task.blundered(self.truth()))

    def state(self) -> Array:
        return self._cell.state(self._cell.data, self._setpoint)

    def pose(self) -> Array:
        return tool_pose(self._cell.model, self._cell.data)

    def joints(self) -> Array:
        return self._cell.data.qpos[:7]

    def fingers(self) -> Array:
        return np.concatenate([self._cell.data.joint(name).qpos for name in FINGER_JOINTS])

    def force(self) -> Array:
        """Of the contacts on the hand and on all that is fixed to it, in the base frame."""
        arm = self._cell.model.body_rootid == self._cell.model.body("panda_hand").rootid
        return self._cell.data.cfrc_ext[arm, 3:].sum(axis=0)

    def images(self) -> Images:
        return self._cameras.render(self._cell.data)
