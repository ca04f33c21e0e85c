"""A robot that is cheap to run in real time."""

from dataclasses import replace

import msgspec
import numpy as np

from robot_rl.core.spec import Camera
from tests.fakes import SPEC, Slider


class Lamp(Slider):
    """A slider whose noisy camera shows the light, which a test switches. `Brightness` calls that done."""

    lit = False

    def __init__(self, clock):
        super().__init__(clock)
        self.rng = np.random.default_rng(0)

    def observe(self):
        frames = {
            camera.name: self.rng.integers(0, 9, (camera.height, camera.width, 3), np.uint8) + level
            for camera, level in zip(self.spec.cameras, (20 + 200 * Lamp.lit, 120), strict=False)
        }
        return replace(super().observe(), images=frames)


class Bench(Lamp):
    """With a dark and a bright camera, and a reset pose."""

    spec = msgspec.structs.replace(SPEC, cameras=(Camera("usb0", 64, 64), Camera("usb1", 64, 64)))

    def __init__(self, clock, start=0.0):
        self.start = self.given = start
        super().__init__(clock)

    @staticmethod
    def describe(start=0.0):
        return Bench.spec

    def reset(self, seed):
        super().reset(seed)
        self.x = self.setpoint = self.start

    def reset_to(self, state):
        self.start = self.given if state is None else round(float(state[0]), 3)
        return {} if state is None else {"start": self.start}
