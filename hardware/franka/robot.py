"""A real Franka behind the `Robot` protocol, whichever way it is reached and whichever actions it takes."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from typing import Any

import msgspec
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
RESET_STEP, _FRESH, _PATIENCE = 0.02, 0.25, 5.0
"""Seconds in a reset: between targets, until a reading is too old to move by, and until a wait fails."""
_ATTEMPTS = 3
_log = logging.getLogger(__name__)


class Franka[Config: FrankaConfig](ABC):
    """The hand, the faults and the resets. A subclass says how actions and resets move the arm's target."""

    _unit: str
    _reset_leash: float
    """How far a reset's target may lead the arm, in that unit."""

    def __init__(self, config: Config, arm: Arm, cameras: CameraSource, clock: Clock) -> None:
        self.spec = config.spec(cameras.specs)
        self._config, self._arm, self._cameras, self._clock = config, arm, cameras, clock
        self._given = config
        self._axes = len(self.spec.action) - (config.grip is None)
        self._target: Array | None = None
        """None whenever the arm is not ours to move: before the first reset, and after a fault."""
        self._width, self._closed, self._fingers = OPEN, False, Fingers()
        self._ended, self._failures = "", 0

    def reset(self, seed: int) -> None:
        self.guarded_reset(seed, ResetLimits(MotionModel(self.spec)))

    def guarded_reset(self, seed: int, guard: ResetGuard) -> None:
        """One that fails ends the coming episode at once, so that the operator can mend the cause."""
        start = self._start(np.random.default_rng(seed))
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

    def reset_to(self, state: Array | None) -> dict[str, Any]:
        options = {} if state is None else {"start": [round(float(v), 4) for v in state[: self._axes]]}
        self._config = self._given.read(msgspec.to_builtins(self._given) | options)
        return options

    def observe(self) -> Observation:
        state, (images, captured_at) = self._watch(), self._cameras.read()
        driven, axes = self._target is not None, self._axes
        measured, setpoint = (
            [*state.position[:axes]],
            [*(state.position if self._target is None else self._target)[:axes]],
        )
        if self._config.grip is None:
            measured.append(state.width)
            setpoint.append(self._width if driven or self._ended else state.width)
        return Observation(
            images,
            np.array([*measured, *setpoint, *self._derived(state.position)], np.float32),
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
        self._target = self._next_target(action[: self._axes], self._target, state.position)
        self._arm.move(self._target)
        if self._config.grip is None:
            self._width = float(action[self._axes])
            closed = self._width <= _OPENS if self._closed else self._width < _CLOSES
            if closed != self._closed:
                self._fingers.start(closed, state.width, self._clock.now())
            self._closed = closed
        self._arm.grip(self._closed)

    def close(self) -> None:
        with closing(self._cameras):
            self._arm.close()

    @abstractmethod
    def _next_target(self, action: Array, target: Array, position: Array) -> Array:
        """Where the arm's part of an `action` takes the last `target`, with the arm at `position`."""

    @abstractmethod
    def _start(self, rng: np.random.Generator) -> Array:
        """Draw the position in which an episode starts."""

    @abstractmethod
    def _require_near(self, here: Array, start: Array) -> None:
        """Raise ArmError if the way is too long to be taken blindly."""

    @abstractmethod
    def _way_up(self, here: Array, start: Array) -> list[Array]:
        """A reset goes straight up first: out of a hole, and over what lies about."""

    @abstractmethod
    def _length(self, change: Array) -> float:
        """The size of a change of position, in the unit of `reset_speed` and `start_tolerance`."""

    def _reset_target(self, wanted: Array, target: Array, guard: ResetGuard) -> Array:
        return self._within(guard.clear, wanted, target)

    def _derived(self, position: Array) -> Array:
        """The state's channels after the setpoints."""
        return np.zeros(0)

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
            self._arm.move(self._arm.read().position)
        self._target, self._ended = None, cause
        _log.warning("The Franka stopped: %s", detail)

    def _within(self, check: Callable[..., Array], *poses: Array) -> Array:
        """The first of `poses`, as a guard's `check` allows it. That knows only the actions' axes."""
        axes, fingers = self._axes, [OPEN] * (self._config.grip is None)
        allowed = check(*(np.array([*pose[:axes], *fingers]) for pose in poses))
        return np.concatenate([allowed[:axes], poses[0][axes:]])

    def _go_to(self, start: Array, guard: ResetGuard) -> None:
        self._arm.engage()
        self._require_near(self._wait(self._blocked_reason).position, start)
        self._width, self._closed = OPEN, self._config.grip is not None
        self._wait(self._work_hand)
        self._target = here = self._wait(self._blocked_reason).position.copy()
        for waypoint in self._way_up(here, start):
            self._travel(waypoint, guard)
        self._travel(start, guard)

    def _work_hand(self, state: ArmState) -> str:
        self._arm.grip(self._closed)
        return "" if (state.width < _RELEASED) == self._closed else f"the hand stays {state.width:.3f} m wide"

    def _travel(self, goal: Array, guard: ResetGuard) -> None:
        assert self._target is not None
        config, origin = self._config, self._target
        steps = max(1, math.ceil(self._length(goal - origin) / (config.reset_speed * RESET_STEP)))
        step = waited = 0
        while True:
            state = self._wait(self._lateness)  # The target rests through a gap in the readings.
            if cause := self._blocked_reason(state):
                raise ArmError(cause)
            short = self._length(goal - state.position)
            if step == steps and short <= config.start_tolerance:
                return
            wanted = origin + (goal - origin) * min(step + 1, steps) / steps
            ahead = self._reset_target(wanted, self._target, guard)
            if leashed := self._length(ahead - state.position) <= self._reset_leash:
                self._target = ahead
            if leashed and step < steps:
                step, waited = step + 1, 0
            elif (waited := waited + 1) > _PATIENCE / RESET_STEP:
                advice = "is something in the way, or the controller inactive?"
                if leashed and self._length(goal - self._target) > config.start_tolerance:
                    advice = "its way there leaves the workspace, so guide it nearer by hand"
                raise ArmError(f"the arm stays {short:.3f} {self._unit} short of its start; {advice}")
            self._arm.move(self._target)
            self._clock.sleep_until(self._clock.now() + RESET_STEP)

    def _wait(self, objection: Callable[[ArmState], str]) -> ArmState:
        deadline = self._clock.now() + _PATIENCE
        while cause := objection(state := self._arm.read()):
            if self._clock.now() > deadline:
                raise ArmError(cause)
            self._clock.sleep_until(self._clock.now() + RESET_STEP)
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
