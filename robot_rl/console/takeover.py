"""Who has the robot: the browser, the device or nobody. Pure."""

from collections.abc import Sequence

import numpy as np

from robot_rl.console.state import TeleopMessage
from robot_rl.core.channels import grippers, step_limits
from robot_rl.core.jogging import Jog
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Robot
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Observation, TeleopInput

_WORKED = 0.1
"""A trigger that has moved by this share of its range is in the operator's fingers."""
_LEAP_STEPS, _LEAP_SHARE = 3, 0.25
"""No hand moves a leader further than both so many step limits and this share of the range in one tick."""


class Takeover:
    """Decides on each tick whether the operator intervenes, and with which device's command."""

    def __init__(self, spec: RobotSpec, speed: float) -> None:
        self._spec, self._jog, self._motion = spec, Jog(spec, speed), MotionModel(spec)
        self._grippers = grippers(spec)
        self._by_hand = self._by_device = False
        self._clutch: _Clutch | None = None
        self._idle_grip: Array | None = None
        """What a device without positions gives for each gripper until its buttons are pressed."""
        self.lost = False
        """Whoever was driving went away without letting go. It holds until somebody drives, or `release`."""

    def choose(
        self,
        hand: TeleopMessage,
        device: TeleopInput,
        state: Array,
        demonstration: bool,
        last: Array | None = None,
    ) -> Array | None:
        """The operator's command, if there is one. It goes on from the `last` that the robot got."""
        if (self._by_hand and hand.lost) or (self._by_device and device.lost):
            self.release()
            self.lost = True
            return None
        leads = device.offered and (hand.engaged or demonstration)
        self._by_hand = hand.engaged
        self._by_device = device.action is not None and (leads or not (device.offered or hand.engaged))
        self.lost &= not (self._by_hand or self._by_device)
        if not leads:
            self._clutch = None
        if not self._by_device:
            self._idle_grip = None
        if self._by_device or not hand.engaged:
            self._jog.release()
        commanded = self._motion.commanded(state, last)
        if not self._by_device or device.action is None:
            return self._jog(hand.axes, hand.grip, commanded) if hand.engaged else None
        hold = self._motion.hold(commanded)
        if np.shape(device.action) != hold.shape or not np.isfinite([device.action, hold]).all():
            return device.action  # The safety layer refuses it.
        if leads:
            self._clutch = self._clutch or _Clutch(self._spec, device.action, hold)
            return self._clutch.follow(device.action)
        if self._idle_grip is None:
            self._idle_grip = np.where(self._grippers, self._motion.hold(state), np.nan)
        self._idle_grip[self._idle_grip != device.action] = np.nan
        return np.where(np.isnan(self._idle_grip), device.action, hold)

    def release(self) -> None:
        self._by_hand = self._by_device = self.lost = False
        self._clutch = self._idle_grip = None
        self._jog.release()


class _Clutch:
    """One takeover by a leader arm, from where the robot is: no jump, and no easing that loses a nudge."""

    def __init__(self, spec: RobotSpec, leader: Array, hold: Array) -> None:
        self._grippers, self._hold = grippers(spec), hold
        self._joints = np.array([channel.mode == "absolute" for channel in spec.action]) & ~self._grippers
        self._span = np.array([channel.high - channel.low for channel in spec.action])
        self._leap = np.maximum(_LEAP_STEPS * step_limits(spec), _LEAP_SHARE * self._span)
        self._offset = (hold - leader) * self._joints
        self._last = self._least = self._most = np.array(leader)
        self._waiting = self._grippers.copy()

    def follow(self, leader: Array) -> Array:
        # A reading that leaps has wrapped round, or is a glitch. The robot goes on from where it is.
        move = leader - self._last
        self._offset = self._offset - move * (self._joints & (np.abs(move) > self._leap))
        self._last = np.array(leader)
        # A gripper stays as it is until the trigger moves the way that following it would move the gripper.
        self._least, self._most = np.minimum(self._least, leader), np.maximum(self._most, leader)
        moved = np.where(leader > self._hold, leader - self._least, self._most - leader)
        self._waiting &= moved <= _WORKED * self._span
        return np.where(self._waiting, self._hold, leader + self._offset).astype(np.float32)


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


def steering(hand: TeleopMessage, device: TeleopInput) -> Sequence[float] | None:
    """A lost hand asks a walking robot to stand. Holding its joints in mid-stride would topple it."""
    if hand.lost or device.lost:
        return 0.0, 0.0, 0.0
    axes = hand.axes if hand.engaged else device.axes
    return None if axes is None else [*axes, 0.0, 0.0, 0.0][:3]
