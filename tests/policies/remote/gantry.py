import numpy as np

from robot_rl.api import TeleopInput


class Corrector:
    """A scripted operator for examples/gantry.py, who takes over once the policy has had its chance."""

    def __init__(self, robot):
        self._robot = robot

    def begin(self, seed, demonstrate):
        self._wait = 0 if demonstrate else 10

    def poll(self, observation):
        self._wait -= 1
        way = self._robot.spot - observation.state
        if self._wait >= 0:
            return TeleopInput()
        return TeleopInput(np.clip(way / 2, -0.1, 0.1), end_episode=bool(np.abs(way).max() < 0.01))

    def verdict(self):
        return self._robot.succeeded()

    def close(self):
        pass
