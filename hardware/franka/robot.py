"""A real Franka behind the `Robot` protocol, whichever way its arm is reached."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from robot_rl.core.errors import LinkError
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, ResetGuard
from robot_rl.core.resets import ResetLimits
from robot_rl.core.types import Array, Observation
from robot_rl.hardware.franka.arm import Arm, ArmError, ArmState, CameraSource
from robot_rl.hardware.franka.config import OPEN, FrankaConfig
from robot_rl.hardware.franka.fingers import Fingers

_CLOSES, _OPENS, _RELEASED = 0.035, 0.045, 0.07
"""The hand cannot follow a stream of widths. It grasps below the first and opens above the second."""
_STEP, _FRESH, _PATIENCE = 0.02, 0.25, 5.0
"""Seconds in a reset: between targets, until a reading is too old to move by, and until a wait fails."""
_RADIANS_A_METRE = 5.0
"""How a reset weighs turns against distances, in its speed, leash and tolerance."""
_RESET_LEASH, _FARTHEST, _MOST_TURNED = 0.05, 0.6, 2.0
_ATTEMPTS = 3
_log = logging.getLogger(__name__)


class Franka:
    """Takes the twin's commands, and gives the twin's state: the measured values, then the setpoints."""

    def __init__(self, config: FrankaConfig, arm: Arm, cameras: CameraSource, clock: Clock) -> None:
        self.spec = config.spec(cameras.specs)
        self._config, self._arm, self._cameras, self._clock = config, arm, cameras, clock
        self._speeds = np.array([channel.high for channel in self.spec.action if channel.mode == "delta"])
        self._target: Array | None = None
        """None whenever the arm is not ours to move: before the first reset, and after a fault."""
        self._width, self._closed, self._fingers = OPEN, False, Fingers()
        self._ended, self._failures = "", 0

    def reset(self, seed: int) -> None:
        self.guarded_reset(seed, ResetLimits(MotionModel(self.spec)))

    def guarded_reset(self, seed: int, guard: ResetGuard) -> None:
        """One that fails ends the coming episode at once, so that the operator can mend the cause."""
        spread = _padded(self._config.start_spread)
        start = _padded(self._config.start) + spread * np.random.default_rng(seed).uniform(-1, 1, 6)
        self._target, self._fingers = None, Fingers()
        try:
            self._go_to(self._within(guard.goal, start), guard)
        except ArmError as error:
            self._end("reset_failed", str(error))
            self._failures += 1
            if self._failures >= _ATTEMPTS:
                raise LinkError(f"the Franka failed {_ATTEMPTS} resets in a row: {error}") from error
        except BaseException:
            self._end("reset_failed", "its reset was interrupted")
            raise
        else:
            self._ended, self._failures = "", 0

    def observe(self) -> Observation:
        state, (images, captured_at) = self._watch(), self._cameras.read()
        driven, axes = self._target is not None, len(self._speeds)
        measured, setpoint = (
            [*state.pose[:axes]],
            [*(state.pose if self._target is None else self._target)[:axes]],
        )
        if self._config.grip is None:
            measured.append(state.width)
            setpoint.append(self._width if driven or self._ended else state.width)
        return Observation(
            images,
            np.array(measured + setpoint, np.float32),
            self._config.instruction,
            min(state.captured_at, captured_at),
            self._ended or state.fault,
            state.doubt
            or "The hand is moving" * (driven and self._fingers.moving(state.width, self._clock.now())),
        )

    def command(self, action: Array) -> None:
        state = self._watch()
        if self._target is None:
            return
        axes = len(self._speeds)
        tool, move = state.pose[:axes], action[:axes]
        reach = self._config.leash * self._speeds + np.abs(move)
        self._target[:axes] = np.clip(self._target[:axes] + move, tool - reach, tool + reach)
        self._arm.move(self._target)
        if self._config.grip is None:
            self._width = float(action[axes])
            closed = self._width <= _OPENS if self._closed else self._width < _CLOSES
            if closed != self._closed:
                self._fingers.start(closed, state.width, self._clock.now())
            self._closed = closed
        self._arm.grip(self._closed)

    def close(self) -> None:
        with closing(self._cameras):
            self._arm.close()

    def _watch(self) -> ArmState:
        state = self._arm.read()
        if self._target is not None:
            if state.fault:
                self._end(state.fault, state.fault)
            elif pressed := self._pressed(state):
                self._end("force", pressed)
        return state

    def _end(self, cause: str, detail: str) -> None:
        """Stop pushing, also after a reflex: a controller may keep its target. The hand keeps its grip."""
        if self._target is not None:
            self._arm.move(self._arm.read().pose)
        self._target, self._ended = None, cause
        _log.warning("The Franka stopped: %s", detail)

    def _within(self, check: Callable[..., Array], *poses: Array) -> Array:
        """The first of `poses`, as a guard's `check` allows it. That knows only the actions' axes."""
        axes, fingers = len(self._speeds), [OPEN] * (self._config.grip is None)
        allowed = check(*(np.array([*pose[:axes], *fingers]) for pose in poses))
        return np.concatenate([allowed[:axes], poses[0][axes:]])

    def _go_to(self, start: Array, guard: ResetGuard) -> None:
        self._arm.engage()
        here = self._wait(self._blocked_reason).pose
        distance, turn = np.linalg.norm(here[:3] - start[:3]), np.linalg.norm(here[3:] - start[3:])
        if not (distance <= _FARTHEST and turn <= _MOST_TURNED):
            raise ArmError(
                f"the tool is {distance:.2f} m and {turn:.1f} rad from its start; guide it nearer by hand"
            )
        self._width, self._closed = OPEN, self._config.grip is not None
        self._wait(self._work_hand)
        self._target = here = self._wait(self._blocked_reason).pose.copy()
        above = here.copy()
        above[2] = max(here[2], start[2])  # Straight up first: out of a hole, and over what lies about.
        self._travel(above, guard)
        self._travel(start, guard)

    def _work_hand(self, state: ArmState) -> str:
        self._arm.grip(self._closed)
        return "" if (state.width < _RELEASED) == self._closed else f"the hand stays {state.width:.3f} m wide"

    def _travel(self, goal: Array, guard: ResetGuard) -> None:
        assert self._target is not None
        config, origin = self._config, self._target
        steps = max(1, math.ceil(_length(goal - origin) / (config.reset_speed * _STEP)))
        step = waited = 0
        while True:
            state = self._wait(self._lateness)  # The target rests through a gap in the readings.
            if cause := self._blocked_reason(state):
                raise ArmError(cause)
            if step == steps and _length(goal - state.pose) <= config.start_tolerance:
                return
            ahead = self._within(guard.clear, origin + (goal - origin) * (step + 1) / steps, self._target)
            if step < steps and _length(ahead - state.pose) <= _RESET_LEASH:
                step, waited, self._target = step + 1, 0, ahead
            elif (waited := waited + 1) > _PATIENCE / _STEP:
                raise ArmError(
                    f"the tool stays {_length(goal - state.pose):.3f} m short of its start; "
                    "is something in the way, or the controller inactive?"
                )
            self._arm.move(self._target)
            self._clock.sleep_until(self._clock.now() + _STEP)

    def _wait(self, objection: Callable[[ArmState], str]) -> ArmState:
        deadline = self._clock.now() + _PATIENCE
        while cause := objection(state := self._arm.read()):
            if self._clock.now() > deadline:
                raise ArmError(cause)
            self._clock.sleep_until(self._clock.now() + _STEP)
        return state

    def _blocked_reason(self, state: ArmState) -> str:
        return state.fault or self._lateness(state) or self._pressed(state)

    def _lateness(self, state: ArmState) -> str:
        age = self._clock.now() - state.captured_at
        return f"the arm's state is {age:.1f} s old" if age > _FRESH and not state.fault else ""

    def _pressed(self, state: ArmState) -> str:
        if not state.force <= self._config.max_force:
            return f"{state.force:.0f} N on the tool, where max_force is {self._config.max_force:g}"
        if not state.torque <= self._config.max_torque:
            return f"{state.torque:.1f} Nm on the tool, where max_torque is {self._config.max_torque:g}"
        return ""


def _padded(pose: Sequence[float]) -> Array:
    return np.pad(np.array(pose, float), (0, 6 - len(pose)))


def _length(change: Array) -> float:
    return float(max(np.linalg.norm(change[:3]), np.linalg.norm(change[3:]) / _RADIANS_A_METRE))
