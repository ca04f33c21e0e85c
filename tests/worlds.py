"""Tasks that are learned in seconds: bring a point to the middle, and a slider to a goal."""

from dataclasses import replace

import numpy as np
import torch

from robot_rl.policies.parts import Wiring
from robot_rl.sim.batched.worlds import Seen, Step
from robot_rl.sim.boxes import box_spec
from tests.fakes import Slider, images

UNIT = -np.ones(1), np.ones(1)


class Points:
    """A move beyond `limit` is a violation. After `breaks` ticks the simulator is interrupted."""

    spec, wiring, device = box_spec("points", 10, UNIT, UNIT), Wiring(("observation_0",), (0,), (1,)), "cpu"
    breaks = None

    def __init__(self, count, backend, seed, limit=1.0):
        self.count, self.limit, self.rng = count, limit, torch.Generator().manual_seed(seed)
        self.ticks = 0

    def reset(self):
        self.x = 2 * torch.rand(self.count, generator=self.rng) - 1
        return self._see(0 * self.x, 0 * self.x)

    def step(self, actions):
        self.ticks += 1
        if self.ticks == self.breaks:
            raise KeyboardInterrupt
        self.x = (self.x + 0.3 * actions[:, 0]).clamp(-1, 1)
        final = self._see(actions[:, 0], reward := 1 - self.x.abs())
        over, ended = actions[:, 0].abs() > self.limit, torch.full([self.count], self.ticks % 8 == 0)
        return Step(self.reset() if ended[0] else final, final, reward, ended & False, ended, 1 - 0.5 * over)

    def close(self):
        pass

    def _see(self, action, reward):
        return Seen(torch.stack([self.x, action, reward, 0 * reward], 1), self.x[:, None].abs())


class Reaching(Slider):
    """A simulated robot, whose picture gets brighter along x."""

    goal = 1.0

    def observe(self):
        return replace(super().observe(), images=images(np.clip(100 * self.x + 128, 0, 255)))

    def succeeded(self):
        return self.x > self.goal

    def blundered(self):
        return False

    def snapshot(self):
        return {}
