"""The connection to a Franka's arm and hand through franky, whose thread runs the 1 kHz impedance law."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from threading import Event, Thread
from typing import Any

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock
from robot_rl.core.types import Array
from robot_rl.hardware.franka.arm import ArmError, ArmState
from robot_rl.hardware.franka.config import OPEN
from robot_rl.hardware.franka.direct_config import DirectConfig, DirectJointConfig
from robot_rl.hardware.input_device import Reader

_FAULTS = {"Reflex": "reflex", "UserStopped": "user_stop", "Guiding": "guiding"}
_MOST_TORQUES = 0.8 * np.array([87, 87, 87, 87, 12, 12, 12])
"""Nm, under each joint's rating: a collision threshold above that would never be reached."""
_HAND_SPEED = 0.1
_log = logging.getLogger(__name__)


class FrankyArm[Config: DirectConfig | DirectJointConfig](ABC):
    """A read waits for the robot's next packet, so a thread does it, and reconnects when it fails."""

    def __init__(self, config: Config, clock: Clock) -> None:
        try:
            import franky
        except ImportError as error:
            raise InputError(
                f"the Franka needs franky ({error}); "
                "in a checkout, run: pip install -c constraints.txt '.[franka]'"
            ) from error
        self._franky, self._config, self._clock = franky, config, clock
        self._errors = tuple(getattr(franky, name) for name in dir(franky) if name.endswith("Exception"))
        self._robot: Any = None
        self._tracker: Any = None
        self._engaged, self._priority = False, _scheduling()
        with ExitStack() as stack:
            states = Reader(f"the Franka at {config.host}", self._follow, backlog=0)
            self._states = stack.enter_context(closing(states))
            self._hand = stack.enter_context(closing(_Hand(franky, config, clock)))
            self._opened = stack.pop_all()

    def read(self) -> ArmState:
        state, (width, measured_at) = self._states.newest, self._hand.widths.newest
        lost = self._robot is None or (self._engaged and self._tracker is None)
        fault = "disconnected" if lost else state.fault or "gripper" * self._hand.failed
        return replace(state, width=width, captured_at=min(state.captured_at, measured_at), fault=fault)

    def engage(self) -> None:
        franky, config, robot = self._franky, self._config, self._robot
        self._hand.forget()
        if robot is None:
            raise ArmError(f"{config.host} does not answer")
        try:
            if self._tracker is not None and robot.is_in_control:
                return
            self._tracker = None
            try:
                robot.join_motion()
            except franky.ControlException as error:
                _log.warning("The Franka's reflex was: %s", error)
            if robot.has_errors or robot.state.robot_mode.name == "Reflex":
                robot.recover_from_errors()
            usual = _scheduling()
            _schedule(self._priority)  # The 1 kHz thread inherits this one's.
            try:
                self._tracker = self._track(robot)
            finally:
                _schedule(usual)
            self._engaged = True
        except self._errors as error:
            raise ArmError(str(error)) from error

    def move(self, target: Array) -> None:
        if tracker := self._tracker:
            tracker.set_target(self._reference(target))

    def grip(self, closed: bool) -> None:
        self._hand.want(closed)

    def close(self) -> None:
        with self._opened, suppress(*self._errors):
            if tracker := self._tracker:
                tracker.stop()

    @abstractmethod
    def _track(self, robot: Any) -> Any:
        """Start one of franky's trackers, which begins by keeping the arm where it is."""

    @abstractmethod
    def _reference(self, target: Array) -> Any:
        """`target`, as that tracker takes it."""

    @abstractmethod
    def _position(self, state: Any) -> Array:
        """What that tracker tracks, from franky's `RobotState`."""

    def _follow(self) -> Generator[ArmState]:
        franky, config = self._franky, self._config
        mode, usual = "Enforce" if config.realtime_kernel else "Ignore", _scheduling()
        try:
            robot = franky.Robot(config.host, realtime_config=getattr(franky.RealtimeConfig, mode))
            self._priority = _scheduling()  # libfranka has raised this thread, which only reads.
        finally:
            _schedule(usual)
        twist = config.max_torque * config.reflex_force / config.max_force
        robot.set_collision_behavior(
            np.minimum(config.reflex_torque, _MOST_TORQUES).tolist(), [config.reflex_force] * 3 + [twist] * 3
        )
        self._robot = robot
        try:
            time, captured_at = None, 0.0
            while True:
                # The state of a controller that has just died may still say that it moves.
                dropped = self._tracker is not None and not robot.is_in_control
                state = robot.state
                if time != (time := state.time.to_msec()):  # While in control, a read repeats the last state.
                    captured_at = self._clock.now()
                fault = _FAULTS.get(state.robot_mode.name, "reflex" * dropped)
                force, torque = np.linalg.norm(np.reshape(state.K_F_ext_hat_K, (2, 3)), axis=1).tolist()
                yield ArmState(self._position(state), 0.0, force, captured_at, fault, torque)
        finally:
            self._robot = self._tracker = None  # The robot takes one connection at a time.


def _scheduling() -> tuple[int, os.sched_param]:
    """The calling thread's."""
    return os.sched_getscheduler(0), os.sched_getparam(0)


def _schedule(wanted: tuple[int, os.sched_param]) -> None:
    if wanted != _scheduling():
        os.sched_setscheduler(0, *wanted)


class _Hand:
    """A command blocks until the fingers rest. The newest wish is carried out after that."""

    def __init__(self, franky: Any, config: DirectConfig | DirectJointConfig, clock: Clock) -> None:
        self._franky, self._config, self._clock = franky, config, clock
        self._wanted: bool | None = None
        self._changed, self._stopped = Event(), False
        self.failed = self._grasped = self._squeezing = False
        self.widths = Reader(f"the Franka Hand at {config.host}", self._follow, backlog=0)
        self._thread = Thread(target=self._work, name="the Franka Hand's commands", daemon=True)
        self._thread.start()

    def want(self, closed: bool) -> None:
        if closed != self._wanted:
            self._wanted = closed
            self._changed.set()

    def forget(self) -> None:
        """Since the last reset, somebody may have opened it, or it may have been grasping from the start."""
        self._wanted, self.failed = None, False
        self._squeezing = self._grasped or (self._squeezing and self.widths.newest[0] < 0.9 * self._widest)

    def close(self) -> None:
        self._stopped = True
        self._changed.set()
        self._thread.join(2.0)
        self.widths.close()

    def _follow(self) -> Generator[tuple[float, float]]:
        self._gripper = self._franky.Gripper(self._config.host)
        while True:
            state = self._gripper.state
            if state.max_width < OPEN / 2:
                raise InputError("the Franka Hand does not know its width; home it in Desk")
            self._widest, self._grasped = state.max_width, state.is_grasped
            yield state.width, self._clock.now()

    def _work(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            if self._stopped:
                return
            closed = self._wanted
            try:
                if closed and not self._squeezing:  # A second grasp in a row hangs, or fails.
                    # Any width counts as a grasp, or the hand would stop squeezing.
                    self._gripper.grasp(0.0, _HAND_SPEED, self._config.grasp_force, OPEN, OPEN)
                    self._squeezing = True
                elif closed is False:
                    self._squeezing = False
                    self._gripper.move(self._widest, _HAND_SPEED)
            except Exception as error:  # franky's errors share no base class.
                _log.warning("The Franka Hand failed: %s", error)
                self.failed = True
