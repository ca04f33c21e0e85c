"""A simulated Franka Panda behind the `Robot` protocol."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from robot_rl.core.plugins import load_class
from robot_rl.core.protocols import Clock, ResetGuard
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Observation
from robot_rl.robots.franka import PIXELS
from robot_rl.sim.cameras import SimCameras
from robot_rl.sim.franka.cell import PICK, Cell
from robot_rl.sim.poses import read_pose, written_pose

_VIDEO_PIXELS = 160
_SETTLING_S = 0.5


class SimFranka:
    """Cartesian deltas and a gripper width in, as the task's `controls` say; cameras, pose and setpoints out.

    `world` is `twin`, or `nominal` for a fresh draw of the pretraining world each episode. Each
    command advances the physics by one tick. `start` is the tool's first pose, in place of the task's.
    """

    def __init__(
        self, clock: Clock, task: str = PICK, world: str = "twin", start: Sequence[float] = ()
    ) -> None:
        self._clock, self._cell = clock, Cell(task, world)
        self.task, self.spec = self._cell.task, self._cell.spec
        self._cameras = SimCameras(self._cell.model, PIXELS)
        self._axes = self.spec.state[: self._cell.axes]
        self._cell.start = self._given = read_pose(start, self._axes)
        self.keeps_scene = False
        self.reset(0)

    @staticmethod
    def describe(task: str = PICK, world: str = "twin", start: Sequence[float] = ()) -> RobotSpec:
        return load_class(task)().controls.spec()

    def reset(self, seed: int) -> None:
        self._instruction, self._setpoint = self._cell.lay_out(seed)
        mujoco.mj_forward(self._cell.model, self._cell.data)
        self._blundered = False

    def reset_to(self, state: Array | None) -> dict[str, Any]:
        pose = [] if state is None else written_pose(state, self._axes)
        self._cell.start = read_pose(pose, self._axes) if pose else self._given
        return {"start": pose} if pose else {}

    def guarded_reset(self, seed: int, guard: ResetGuard) -> None:
        """While it `keeps_scene` it resets as a real Franka does: it lets go, rises and goes to a start."""
        if not self.keeps_scene:
            return self.reset(seed)
        axes, start = self._cell.axes, guard.goal(self._cell.first_setpoint(seed))
        steps = np.array([channel.high for channel in self.spec.action[:axes]])
        released = np.concatenate([self._setpoint[:axes], start[axes:]])
        raised = np.array([*released[:2], max(released[2], start[2]), *released[3:]])
        for goal in (released, raised, start):
            ticks = np.abs((goal - self._setpoint)[:axes] / steps).max()
            for _ in range(int(ticks + _SETTLING_S * self.spec.rate_hz * (goal is not raised)) + 1):
                allowed = guard.clear(goal, self._setpoint)
                move = (allowed - self._setpoint)[:axes]
                self.command(np.concatenate([move / max(1.0, np.abs(move / steps).max()), allowed[axes:]]))
        self._blundered = False

    def observe(self) -> Observation:
        captured_at, data = self._clock.now(), self._cell.data
        state = self._cell.state(data, self._setpoint)
        return Observation(self._cameras.render(data), state, self._instruction, captured_at)

    def command(self, action: Array) -> None:
        cell = self._cell
        self._setpoint = cell.control(cell.data, self._setpoint, action)
        mujoco.mj_step(cell.model, cell.data, nstep=cell.substeps)
        mujoco.mj_forward(cell.model, cell.data)
        self._blundered |= bool(self.task.blundered(self.truth()))

    def close(self) -> None:
        pass

    def truth(self) -> Any:
        """For scoring and the scripted operator only."""
        return self.task.truth(self._cell.model, self._cell.data)

    def succeeded(self) -> bool:
        return not self._blundered and bool(self.task.succeeded(self.truth()))

    def blundered(self) -> bool:
        return self._blundered

    def snapshot(self) -> Images:
        return self._video_cameras.render(self._cell.data)

    @cached_property
    def _video_cameras(self) -> SimCameras:
        return SimCameras(self._cell.model, _VIDEO_PIXELS)
