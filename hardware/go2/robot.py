"""A Unitree Go2 as a `Robot`. docs/go2.md has the bring-up and the safety rules."""

import logging
import time
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Observation
from robot_rl.hardware.go2.link import CommanderLink
from robot_rl.hardware.go2.messages import Follow, MotorLimits, Rest, Rise
from robot_rl.robots.go2 import MAX_COMMAND, SPEC, STAND
from robot_rl.robots.go2_state import Go2State, Readings

_DEAD_ZONE = 0.1
_log = logging.getLogger(__name__)


class Go2:
    """`interface` is the network interface that the robot's cable is plugged into."""

    spec = SPEC
    _estimator: Go2State
    _setpoint: Array
    _axes: list[float] | None

    def __init__(
        self,
        clock: Clock,
        interface: str,
        silence: float = 0.08,
        max_temperature: float = 80.0,
        timeout: float = 10.0,
        recovery: float = 300.0,
    ) -> None:
        if clock.lockstep:
            raise InputError('a Go2 lives in real time; set clock = "realtime"')
        for name, value, low, high in (
            # A stand-in on a busy machine may need longer. No robot is on loopback.
            ("silence", silence, 0.03, 60 if interface == "lo" else 0.25),
            ("max_temperature", max_temperature, 40, 90),
            ("timeout", timeout, 0.5, 600),
            ("recovery", recovery, 5, 86_400),
        ):
            if not low <= value <= high:
                raise InputError(f"the robot option {name} must be from {low} to {high}, not {value}")
        self._clock, self._recovery, self._resets = clock, recovery, 0
        self._begin()
        self._link = CommanderLink(interface, MotorLimits(silence, max_temperature, timeout))

    @staticmethod
    def describe(**options: Any) -> RobotSpec:
        return SPEC

    def reset(self, seed: int) -> None:
        """Stand up. After damping, that waits until the robot is fit and START is pressed on its remote."""
        self._resets += 1
        self._link.send(Rise(self._resets))
        obstacle = ""
        try:
            for report in self._link.watch(self._recovery):
                if report.risen == self._resets:
                    self._begin()
                    return
                if report.obstacle not in ("", obstacle):
                    obstacle = report.obstacle
                    _log.warning("The Go2 is damped (%s): %s", report.fault, obstacle)
            raise InputError(f"the Go2 did not stand up in {self._recovery:g} s: {obstacle or 'no answer'}")
        except BaseException:
            self._link.send(Rest())  # Nobody is waiting for it to rise any more.
            raise

    def observe(self) -> Observation:
        report = self._link.report
        sensed = report.sensed
        velocity = _velocity(sensed.sticks if self._axes is None else self._axes)
        rows = sensed.position, sensed.speed, sensed.torque, sensed.gyro, sensed.quaternion
        # A look works on a copy. Only the one that a command answers advances the gait clock.
        self._looked = deepcopy(self._estimator)
        state = self._looked(Readings(*map(_row, rows)), _row(self._setpoint), _row(velocity))
        return Observation(
            images={},
            state=state[0].numpy(),
            instruction="walk",
            captured_at=self._clock.now() - (time.monotonic() - sensed.at),
            ended=report.fault if self._link.alive else "commander_lost",
        )

    def command(self, action: Array) -> None:
        self._link.send(Follow(action.tolist()))
        self._estimator, self._setpoint = self._looked, action.copy()

    def steer(self, axes: Sequence[float] | None) -> None:
        self._axes = None if axes is None else list(axes)

    def rest(self) -> None:
        """Stand still until the next command. Without this, silence brings damping."""
        self._link.send(Rest())
        self._begin()

    def close(self) -> None:
        """Returns once the robot lies, damped."""
        self._link.close()

    def _begin(self) -> None:
        self._estimator = self._looked = Go2State()
        self._setpoint, self._axes = STAND, None


def _velocity(axes: Sequence[float]) -> Array:
    """Exactly zero, which means stand, for axes that are near their centre, missing or not finite."""
    given = np.array([*axes, 0.0, 0.0, 0.0][:3])
    return np.where(np.isfinite(given) & (abs(given) >= _DEAD_ZONE), given.clip(-1, 1), 0.0) * MAX_COMMAND


def _row(values: Sequence[float] | Array) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)[None]
