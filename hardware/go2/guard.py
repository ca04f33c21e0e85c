"""What the motors are told at each moment. Pure: the time is an argument. docs/go2.md has the rules."""

import math
from dataclasses import dataclass

import numpy as np

from robot_rl.core.types import Array
from robot_rl.hardware.go2.messages import (
    DriverCommand,
    Follow,
    Lower,
    MotorLimits,
    Phase,
    Report,
    Rest,
    Rise,
    Sensed,
)
from robot_rl.robots.go2 import DAMPING, FALLEN, SPEC, STAND, STIFFNESS


@dataclass(frozen=True)
class Drive:
    """Each motor pulls with `stiffness` times its distance from `target`, less `damping` times its speed."""

    target: Array
    stiffness: float
    damping: float


TUCKED = np.array([0.0, 1.36, -2.65] * 2 + [0.2, 1.36, -2.65, -0.2, 1.36, -2.65])
"""Lying, with the feet under the body."""
_FIRM = 60.0, 5.0
"""Stiffness and damping while no policy balances it. With the policy's own, it sinks onto its hind legs."""
DAMPED = Drive(np.zeros(len(STAND)), 0.0, 8.0)
_LYING, _BRACED = Drive(TUCKED, *_FIRM), Drive(STAND, *_FIRM)
_LOW, _HIGH = np.array([(channel.low, channel.high) for channel in SPEC.action]).T
_LEVEL, _STILL, _COOLED = 0.35, 0.5, 10
"""To rise: the most tilt in radians, the most speed in radians a second, and degrees under the limit."""
_SETTLE = 1.0
"""Seconds of damping before the commander may leave."""
_RIVAL = 0.5
"""Seconds for which another's LowCmd counts."""

type _Ramp = list[tuple[float, Drive]]
"""Drives, each with the seconds that it takes to get there."""


class Guard:
    """The state machine that stands the Go2 up, passes the policy's targets on, and damps on any hazard."""

    def __init__(self, limits: MotorLimits) -> None:
        self._limits = limits
        self.phase: Phase = "idle"
        self._fault = self._obstacle = ""
        self._asked = self._risen = 0
        self._leaving, self._allowed, self._start_held = False, False, True
        self._drive = self._origin = DAMPED
        self._ramp: _Ramp = []
        self._since = self._rival_at = -math.inf

    @property
    def starting(self) -> bool:
        """Whether to get the motors from the built-in controller now, and then `take` them."""
        return self._wanted and (self.phase == "idle" or self._allowed)

    @property
    def _wanted(self) -> bool:
        return self._asked != self._risen and not self._leaving

    def obey(self, command: DriverCommand, now: float) -> None:
        standing = self.phase in ("ready", "following", "resting")
        match command:
            case Rise(number):
                self._asked = number
                if standing:
                    self._enter("rising", now, [(0.5, _BRACED)])
            case Follow(target) if standing:
                if len(target) == len(STAND) and np.isfinite(target).all():
                    self._drive = Drive(np.clip(target, _LOW, _HIGH), STIFFNESS, DAMPING)
                    self._enter("following", now, [])
                else:
                    self._damp("invalid_command", now)
            case Rest():
                self._asked, self._allowed = self._risen, False
                if self.phase in ("ready", "following"):
                    self._enter("resting", now, [(0.2, _BRACED)])
            case Lower():
                self._leaving = True
                if self.phase not in ("idle", "damping", "lowering"):
                    bracing = [(0.3, _BRACED)] if self.phase == "following" else []
                    self._enter("lowering", now, [*bracing, (1.5, _LYING)])

    def take(self, sensed: Sensed, now: float) -> None:
        """Stand up from lying."""
        self._allowed = False
        self._fault, self._drive = "", Drive(np.array(sensed.position), *_FIRM)
        self._enter("rising", now, [(0.8, _LYING), (1.2, _BRACED)])

    def abandon(self, now: float) -> None:
        """The actor is gone."""
        self._leaving = True
        self._damp("actor_silent", now)

    def rival(self, now: float) -> None:
        """Someone else has sent a LowCmd."""
        self._rival_at = now

    def contested(self, now: float) -> bool:
        return now - self._rival_at < _RIVAL

    def step(self, sensed: Sensed, now: float) -> Drive | None:
        """None while nothing may be sent."""
        pressed, self._start_held = sensed.start and not self._start_held, sensed.start
        self._obstacle = ""
        if self.phase == "idle":
            self._fault = self._hazard(sensed, now)
            return None
        if hazard := self._hazard(sensed, now):
            self._damp(hazard, now)
        if self.phase == "following" and now - self._since > self._limits.silence:
            self._damp("actor_silent", now)
        if self.phase == "damping" and self._wanted:
            # Someone may have their hands on it, so a press counts only while it could rise at once.
            unfit = self.unfit(sensed, now)
            self._allowed = (self._allowed or pressed) and not unfit
            if not self._allowed:
                self._obstacle = unfit or "stand clear and press START on the remote"
        if self._advance(now):
            if self.phase == "rising":
                self.phase, self._risen = "ready", self._asked
            elif self.phase == "lowering":
                self._damp("", now)
        return self._drive

    def unfit(self, sensed: Sensed, now: float) -> str:
        """Why the robot must not get up from the floor now, if so."""
        cool = self._limits.temperature - _COOLED
        reasons = {
            "no LowState arrives; check the cable": now - sensed.at > self._limits.silence,
            "the remote's stop is pressed; let go of it": sensed.stop,
            "it is not level; lay it on its belly": _tilt(sensed) > _LEVEL,
            f"a motor is above {cool:g} °C; let it cool": sensed.temperature > cool,
            "another program sends LowCmd; stop it": self.phase != "idle" and self.contested(now),
            "it is moving; let it lie still": self.phase != "idle" and max(map(abs, sensed.gyro)) > _STILL,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def finished(self, now: float) -> bool:
        down = self.phase == "idle" or (self.phase == "damping" and now - self._since > _SETTLE)
        return self._leaving and down

    def report(self, sensed: Sensed) -> Report:
        return Report(sensed, self.phase, self._fault, self._risen, self._obstacle)

    def _hazard(self, sensed: Sensed, now: float) -> str:
        hazards = {
            "stale_state": now - sensed.at > self._limits.silence,
            "stop_button": sensed.stop,
            "fell": _tilt(sensed) > FALLEN,
            "overheated": sensed.temperature >= self._limits.temperature,
            "second_controller": self.phase != "idle" and self.contested(now),
        }
        return next((name for name, holds in hazards.items() if holds), "")

    def _damp(self, fault: str, now: float) -> None:
        """The first cause is the one that is kept."""
        if self.phase not in ("idle", "damping"):
            self._fault, self._drive = fault, DAMPED
            self._enter("damping", now, [])

    def _enter(self, phase: Phase, now: float, ramp: _Ramp) -> None:
        self.phase, self._since, self._origin, self._ramp = phase, now, self._drive, ramp

    def _advance(self, now: float) -> bool:
        """Move along the ramp, and say whether it is at its end."""
        elapsed, self._drive = now - self._since, self._origin
        for seconds, goal in self._ramp:
            if elapsed < seconds:
                self._drive = _between(self._drive, goal, (1 - math.cos(math.pi * elapsed / seconds)) / 2)
                return False
            elapsed, self._drive = elapsed - seconds, goal
        return True


def _between(a: Drive, b: Drive, share: float) -> Drive:
    return Drive(
        a.target + share * (b.target - a.target),
        a.stiffness + share * (b.stiffness - a.stiffness),
        a.damping + share * (b.damping - a.damping),
    )


def _tilt(sensed: Sensed) -> float:
    w, x, y, z = sensed.quaternion
    return 2 * math.atan2(math.hypot(x, y), math.hypot(w, z))
