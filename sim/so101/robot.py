"""A simulated SO-101 behind the `Robot` protocol."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import mujoco
import numpy as np

from robot_rl.core.bounds import Size
from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Observation
from robot_rl.robots.so101 import INSTRUCTION, PIXELS, so101_spec
from robot_rl.sim.cameras import SimCameras
from robot_rl.sim.poses import read_pose, written_pose
from robot_rl.sim.so101.model import SUBSTEPS, build_so101, from_radians, to_radians
from robot_rl.sim.so101.task import Truth, add_task, lay_out, read_truth

HOME = np.array([0.0, -75.0, 50.0, 85.0, -87.0, 2.0])
"""The arm is drawn back with its jaws shut, and the wrist camera is on top and looks over the table."""
_HOME_SPREAD = 2.0
_SETTLING_TICKS = 10
_ENCODER_STEP = 2 * np.pi / 4096
_VIDEO_PIXELS = 256, 192


class SimSO101:
    """Joint goals in, and measured joints and two cameras out, all as `LeRobotRobot` has them for an SO-101.

    `pixels` is the cameras' width and height. Each command advances the physics by one tick.
    `start` is the joints' first pose, in place of `HOME`.
    """

    def __init__(self, clock: Clock, pixels: tuple[int, int] = PIXELS, start: Sequence[float] = ()) -> None:
        self.spec, self._clock = self.describe(pixels), clock
        scene = build_so101()
        add_task(scene)
        self.model = scene.compile()
        self.data = mujoco.MjData(self.model)
        self._start = self._given = read_pose(start, self.spec.state)
        self.reset(0)

    @staticmethod
    def describe(pixels: tuple[int, int] = PIXELS, start: Sequence[float] = ()) -> RobotSpec:
        try:
            return so101_spec(msgspec.convert(pixels, tuple[Size, Size]))
        except msgspec.ValidationError as error:
            raise InputError(f"the robot option pixels is a width and a height: {error}") from error

    def reset(self, seed: int) -> None:
        rng, data = np.random.default_rng(seed), self.data
        mujoco.mj_resetData(self.model, data)
        lay_out(data, rng)
        home = HOME + rng.uniform(-_HOME_SPREAD, _HOME_SPREAD, len(HOME))
        home = home if self._start is None else self._start
        data.qpos[:6] = data.act[:] = to_radians(home)
        for _ in range(_SETTLING_TICKS):
            self.command(home)

    def reset_to(self, state: Array | None) -> dict[str, Any]:
        pose = [] if state is None else written_pose(state, self.spec.state)
        self._start = read_pose(pose, self.spec.state) if pose else self._given
        return {"start": pose} if pose else {}

    def observe(self) -> Observation:
        captured_at = self._clock.now()
        state = from_radians(np.round(self.data.qpos[:6] / _ENCODER_STEP) * _ENCODER_STEP)
        return Observation(
            self._cameras.render(self.data), state.astype(np.float32), INSTRUCTION, captured_at
        )

    def command(self, action: Array) -> None:
        self.data.ctrl[:] = to_radians(action)
        mujoco.mj_step(self.model, self.data, nstep=SUBSTEPS)
        mujoco.mj_forward(self.model, self.data)

    def close(self) -> None:
        pass

    def truth(self) -> Truth:
        """For scoring and the scripted operator only."""
        return read_truth(self.model, self.data)

    def succeeded(self) -> bool:
        return self.truth().succeeded

    def blundered(self) -> bool:
        return False

    def snapshot(self) -> Images:
        return self._video_cameras.render(self.data)

    @cached_property
    def _cameras(self) -> SimCameras:
        return SimCameras(self.model, (self.spec.cameras[0].width, self.spec.cameras[0].height))

    @cached_property
    def _video_cameras(self) -> SimCameras:
        return SimCameras(self.model, _VIDEO_PIXELS)
