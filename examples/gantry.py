"""A robot from outside the package: a two-axis gantry that is to move its white head onto a red spot.

It is drawn, not real, so it can also judge itself. A real robot needs only what comes before `succeeded`.
"""

import numpy as np

from robot_rl.api import ActionChannel, Camera, Clock, Observation, RobotSpec, StateChannel, TeleopInput

PIXELS, STEP = 32, 0.1


class Gantry:
    def __init__(self, clock: Clock) -> None:
        self.spec, self._clock = self.describe(), clock
        self.reset(0)

    @staticmethod
    def describe() -> RobotSpec:
        return RobotSpec(
            name="gantry",
            rate_hz=10.0,
            frame="table",
            state=tuple(StateChannel(axis, "m", -1.0, 1.0) for axis in "xy"),
            action=tuple(ActionChannel(f"d{axis}", "m", -STEP, STEP, "delta", axis) for axis in "xy"),
            cameras=(Camera("top", PIXELS, PIXELS),),
        )

    def reset(self, seed: int) -> None:
        self.head, self.spot = np.random.default_rng(seed).uniform(-0.7, 0.7, (2, 2)).astype(np.float32)

    def observe(self) -> Observation:
        places = np.stack(np.meshgrid(*[np.linspace(1, -1, PIXELS)] * 2, indexing="ij"), axis=-1)
        frame = np.zeros((PIXELS, PIXELS, 3), np.uint8)
        for centre, radius, colour in ((self.spot, 0.2, (220, 40, 30)), (self.head, 0.08, (255, 255, 255))):
            frame[np.linalg.norm(places - centre, axis=-1) < radius] = colour
        return Observation({"top": frame}, self.head.copy(), "go to the red spot", self._clock.now())

    def command(self, action: np.ndarray) -> None:
        self.head = self.head + action

    def close(self) -> None:
        pass

    def succeeded(self) -> bool:
        return bool(np.linalg.norm(self.spot - self.head) < 0.12)

    def blundered(self) -> bool:
        return False

    def snapshot(self) -> dict[str, np.ndarray]:
        return dict(self.observe().images)


class ScriptedHand:
    """A `Teleop` that demonstrates. Leave it out of the recipe to drive from the browser instead."""

    def __init__(self, robot: Gantry) -> None:
        self._robot = robot

    def begin(self, seed: int, demonstrate: bool) -> None:
        self._demonstrate = demonstrate

    def poll(self, observation: Observation) -> TeleopInput:
        if not self._demonstrate:
            return TeleopInput()
        way = self._robot.spot - observation.state
        return TeleopInput(np.clip(way / 2, -STEP, STEP), end_episode=bool(np.abs(way).max() < 0.01))

    def verdict(self) -> bool:
        return self._robot.succeeded()

    def close(self) -> None:
        pass
