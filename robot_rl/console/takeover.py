"""Who has the robot: the browser, the device or nobody. Pure."""

import numpy as np

from robot_rl.console.desk import Hand
from robot_rl.core.jogging import Jog, grippers
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Robot
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Observation, TeleopInput


class Takeover:
    def __init__(self, spec: RobotSpec, speed: float) -> None:
        self._jog, self._motion = Jog(spec, speed), MotionModel(spec)
        self._clutched = np.array([channel.mode == "absolute" for channel in spec.action]) & ~grippers(spec)
        self._by_hand = self._by_device = False
        self._offset: Array | None = None
        self.lost = False
        """Whoever was driving went away without letting go. It holds until somebody drives, or `release`."""

    def choose(self, hand: Hand, device: TeleopInput, state: Array, demonstration: bool) -> Array | None:
        """The operator's command, if there is one."""
        if (self._by_hand and hand.lost) or (self._by_device and device.lost):
            self.release()
            self.lost = True
            return None
        leads = device.offered and (hand.engaged or demonstration)
        self._by_hand = hand.engaged
        self._by_device = device.action is not None and (leads or not (device.offered or hand.engaged))
        self.lost &= not (self._by_hand or self._by_device)
        if not leads:
            self._offset = None
        if self._by_device or not hand.engaged:
            self._jog.release()
        if self._by_device and device.action is not None:
            return self._follow(device.action, state) if leads else device.action
        return self._jog(hand.axes, hand.grip, state) if hand.engaged else None

    def release(self) -> None:
        self._by_hand = self._by_device = self.lost = False
        self._offset = None
        self._jog.release()

    def _follow(self, leader: Array, state: Array) -> Array:
        """From where the robot is: no jump to the leader's pose, and no easing over that loses a nudge."""
        if self._offset is None:
            self._offset = np.where(self._clutched, self._motion.hold(state) - leader, np.float32(0))
        return leader + self._offset


class Browser:
    """The `Teleop` of a person who has only the console. Its keyboard and gamepad work with any device."""

    attended = True

    def __init__(self, robot: Robot) -> None:
        pass

    def begin(self, seed: int, demonstrate: bool) -> None:
        pass

    def poll(self, observation: Observation) -> TeleopInput:
        return TeleopInput()

    def verdict(self) -> None:
        return None

    def close(self) -> None:
        pass
