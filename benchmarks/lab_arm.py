"""A simulated two-armed robot at a lab's sizes: 14 joints and three cameras of 640x480, at 30 Hz.

Its frames are a photograph with sensor noise, and a square that follows the first joint. The task is to sweep
every joint to 60 degrees.
"""

import matplotlib.cbook
import numpy as np
from PIL import Image

from robot_rl.api import ActionChannel, Camera, Observation, RobotSpec, StateChannel, TeleopInput
from robot_rl.core.protocols import Clock
from robot_rl.core.types import Array, Images

_GOAL, _JOINTS = 60.0, [f"{side}_{joint}" for side in ("left", "right") for joint in range(7)]


class LabArm:
    def __init__(self, clock: Clock, ticks: int = 900, width: int = 640, height: int = 480) -> None:
        self.spec, self.ticks, self._clock = self.describe(width=width, height=height), ticks, clock
        photograph = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg")).resize((width, height))
        noise = np.random.default_rng(0).normal(0, 2, (7, height, width, 3))
        self._scenes, self._looks = (np.asarray(photograph) + noise).clip(0, 255).astype(np.uint8), 0
        self.reset(0)

    @staticmethod
    def describe(ticks: int = 900, width: int = 640, height: int = 480) -> RobotSpec:
        return RobotSpec(
            name="lab-arm",
            rate_hz=30.0,
            frame="joint",
            state=tuple(StateChannel(name, "deg", -180, 180) for name in _JOINTS),
            action=tuple(ActionChannel(n, "deg", -180, 180, "absolute", n, max_step=10.0) for n in _JOINTS),
            cameras=tuple(Camera(name, width, height) for name in ("top", "left", "right")),
        )

    def reset(self, seed: int) -> None:
        self._joints, self.tick = np.zeros(len(_JOINTS), np.float32), 0

    def observe(self) -> Observation:
        images, self._looks = {}, self._looks + 1
        for number, camera in enumerate(self.spec.cameras):
            frame, side = self._scenes[(self._looks + number) % 7].copy(), camera.height // 5
            left = int(np.clip(self._joints[0] / _GOAL, 0, 1) * (camera.width - side))
            frame[side : 2 * side, left : left + side] = 230, 30, 30
            images[camera.name] = frame
        return Observation(images, self._joints.copy(), "sweep the arms", self._clock.now())

    def command(self, action: Array) -> None:
        self._joints, self.tick = np.array(action, np.float32), self.tick + 1

    def close(self) -> None:
        pass

    def succeeded(self) -> bool:
        return bool(np.abs(self._joints - _GOAL).max() < 0.02 * _GOAL)

    def blundered(self) -> bool:
        return False

    def snapshot(self) -> Images:
        return self.observe().images


class ScriptedSweep:
    """A `Teleop` that demonstrates and judges, and never corrects."""

    def __init__(self, robot: LabArm) -> None:
        self._robot, self._demonstrating = robot, False

    def begin(self, seed: int, demonstrate: bool) -> None:
        self._demonstrating = demonstrate

    def poll(self, observation: Observation) -> TeleopInput:
        if not self._demonstrating:
            return TeleopInput()
        share = (self._robot.tick + 1) / self._robot.ticks
        return TeleopInput(np.full(len(_JOINTS), _GOAL * min(1, share), np.float32), end_episode=share > 1)

    def verdict(self) -> bool:
        return self._robot.succeeded()

    def close(self) -> None:
        pass
