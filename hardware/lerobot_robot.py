"""One of LeRobot's robots as a `Robot`: joint positions under LeRobot's names and in its units."""

import logging
import math
from collections import deque
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from threading import Event
from typing import Any

import msgspec
import numpy as np

from robot_rl.core.bounds import Positive
from robot_rl.core.channels import grippers
from robot_rl.core.errors import InputError, LinkError, unknown
from robot_rl.core.motion import MotionModel
from robot_rl.core.protocols import Clock, ResetGuard
from robot_rl.core.resets import ResetLimits
from robot_rl.core.spec import ActionChannel, RobotSpec, StateChannel
from robot_rl.core.types import Array, Observation
from robot_rl.hardware.cameras.reader import describe_cameras, open_cameras
from robot_rl.hardware.input_device import Reader
from robot_rl.hardware.lerobot_device import UNITS, LeRobotFollower

_STEP, _RESET_SPEED = 10.0, 40.0
"""In any of those units. For a joint in another unit, its limits count as 360 apart."""
_SETTLING, _PATIENCE, _CLOSING = 1.0, 30.0, 5.0
"""Seconds: for the arm to catch up with a reset, for a reset to wait for the bus, and to switch it off."""
_AT_REST = 0.3
"""Of a step: so near to where it lay, an arm does not fall."""
_log = logging.getLogger(__name__)


class _Options(msgspec.Struct, frozen=True):
    type: str
    instruction: str = ""
    rate_hz: Positive = 30.0
    joints: list[str] | None = None
    limits: dict[str, tuple[float, float]] = {}
    home: dict[str, float] = {}
    max_step: Positive | dict[str, Positive] = {}
    reset_speed: Positive | dict[str, Positive] = {}
    cameras: dict[str, Any] = {}


@dataclass(frozen=True)
class _Joints:
    positions: dict[str, float]
    captured_at: float
    engaged: bool


class _Bus:
    """The thread that talks to the motors. It only reads until it is engaged, and again after a loss."""

    def __init__(self, name: str, follower: LeRobotFollower, clock: Clock) -> None:
        self._name, self._follower, self._clock = name, follower, clock
        self._goals: deque[Mapping[str, float]] = deque(maxlen=1)
        self._asked, self._engaged = Event(), Event()
        self.rest: dict[str, float] | None = None
        """Where the joints lay without torque, if that is how the first reset found them."""
        self.relax = False
        self._reader = Reader(name, self._exchange, backlog=0)

    @property
    def newest(self) -> _Joints:
        return self._reader.newest

    def engage(self) -> None:
        self._asked.set()
        try:
            if not self._engaged.wait(_PATIENCE):
                raise LinkError(f"{self._name} did not answer for {_PATIENCE:g} s; check its cable and power")
        finally:
            self._asked.clear()

    def send(self, goal: Mapping[str, float]) -> None:
        self._goals.append(goal)

    def close(self) -> None:
        self._reader.close(_CLOSING)

    def _exchange(self) -> Generator[_Joints]:
        with self._follower.connected() as arm:
            try:
                engaged = False
                while True:
                    if not engaged and self._asked.is_set():
                        self._goals.clear()
                        engaged, lay = True, arm.engage()
                        self.rest = self.rest or lay
                    if engaged and self._goals:
                        arm.write(self._goals.pop())
                    asked_at = self._clock.now()
                    yield _Joints(arm.read(), asked_at, engaged)
                    if engaged:
                        self._engaged.set()
            except GeneratorExit:  # Closed, not lost: a glitch on the bus must not drop the arm.
                arm.relax_on_leaving(self.relax)
                raise
            finally:
                self._engaged.clear()


class LeRobotRobot:
    """The options are `_Options`, and LeRobot's config for `type`. docs/lerobot-robots.md lists them."""

    def __init__(self, clock: Clock, **options: Any) -> None:
        self._options, follower = _read_options(options)
        self.spec, self._clock = _spec(self._options, follower), clock
        # Arrays here cover every joint, in LeRobot's order. The spec may name fewer, in another.
        self._names, joints = list(follower.joints), _channels(self._options, follower).values()
        self._driven = [self._names.index(channel.name) for channel in self.spec.action]
        self._steps = np.array([joint.max_step for joint in joints])
        speeds = [_of_joint(self._options.reset_speed, joint, _RESET_SPEED) for joint in joints]
        self._speeds = np.minimum(speeds, self._steps * self.spec.rate_hz)
        self._home: Array | None = None
        self._marked: dict[str, float] = {}
        self._blocked, self._relaxes = False, follower.relaxes
        with ExitStack() as stack:
            self._cameras = stack.enter_context(closing(open_cameras(self._options.cameras, clock)))
            self._bus = stack.enter_context(closing(_Bus(self._options.type, follower, clock)))
            self._seen = self._goal = self._ordered(self._bus.newest.positions)
            self._opened = stack.pop_all()

    @staticmethod
    def describe(**options: Any) -> RobotSpec:
        return _spec(*_read_options(options))

    @staticmethod
    def lerobot_type(**options: Any) -> str:
        """The `robot_type` of a dataset that LeRobot records with this robot."""
        return _read_options(options)[1].name

    def reset(self, seed: int) -> None:
        self.guarded_reset(seed, ResetLimits(MotionModel(self.spec)))

    def guarded_reset(self, seed: int, guard: ResetGuard) -> None:
        """Ease every joint to its home, which by default is where the first reset found it."""
        self._bus.engage()
        found = self._look().positions
        if self._home is None:
            self._home = self._ordered(found | self._options.home)
        home = self._ordered(dict(zip(self._names, self._home.tolist(), strict=True)) | self._marked)
        home[self._driven] = guard.goal(home[self._driven])
        short = self._ease(home, guard) > self._steps
        self._blocked = bool(short.any()) and self._look().engaged
        if self._blocked:
            _log.warning("the reset is blocked at %s", ", ".join(np.compress(short, self._names)))
            self._move(np.where(short, self._seen, self._goal))

    def reset_to(self, state: Array | None) -> dict[str, Any]:
        pose = () if state is None else zip(self.spec.state, state.tolist(), strict=True)
        self._marked = {joint.name: min(max(round(at, 2), joint.low), joint.high) for joint, at in pose}
        return {"home": self._options.home | self._marked} if self._marked else {}

    def observe(self) -> Observation:
        joints, (images, pictured_at) = self._look(), self._cameras.read()
        lost = self._home is not None and not joints.engaged
        return Observation(
            images,
            self._seen[self._driven].astype(np.float32),
            self._options.instruction,
            min(pictured_at, joints.captured_at),
            ended="bus_lost" if lost else "reset_blocked" if self._blocked else "",
        )

    def command(self, action: Array) -> None:
        goal = self._goal.copy()
        goal[self._driven] = action
        if np.isfinite(goal).all():
            self._move(goal)

    def close(self) -> None:
        """The torque stays on, unless the recipe asks otherwise and the arm can be laid where it rested."""
        with self._opened:
            if self._home is None or not self._look().engaged:
                return
            self._home = None
            if self._relaxes and self._bus.rest:
                left = self._ease(self._ordered(self._bus.rest), None)
                self._bus.relax = bool((left <= _AT_REST * self._steps).all())
            if not self._bus.relax:
                _log.info("The arm keeps holding its pose. Support it before you switch it off")

    def _ease(self, goal: Array, guard: ResetGuard | None) -> Array:
        """Returns how far each joint stays from `goal`, apart from fingers, which may hold something."""
        origin = self._goal = self._seen
        way, rate = goal - origin, self.spec.rate_hz
        # Half a cosine, whose peak speed is π/2 of its mean.
        ticks = max(1, math.ceil(math.pi / 2 * rate * (np.abs(way) / self._speeds).max()))
        for tick in range(1, ticks + math.ceil(_SETTLING * rate) + 1):
            waypoint = origin + way * (1 - math.cos(math.pi * min(1, tick / ticks))) / 2
            if guard:
                waypoint[self._driven] = guard.clear(waypoint[self._driven], self._goal[self._driven])
            self._move(waypoint)
            self._clock.sleep_until(self._clock.now() + 1 / rate)
            if not self._look().engaged:
                break
        left: Array = np.abs(goal - self._seen)
        left[np.compress(grippers(self.spec), self._driven)] = 0
        return left

    def _move(self, goal: Array) -> None:
        """A goal stays within a step of where the joint was last observed, or no further off than before."""
        low, high = self._seen - self._steps, self._seen + self._steps
        self._goal = np.clip(goal, np.minimum(low, self._goal), np.maximum(high, self._goal))
        self._bus.send(dict(zip(self._names, self._goal.tolist(), strict=True)))

    def _look(self) -> _Joints:
        joints = self._bus.newest
        self._seen = self._ordered(joints.positions)
        return joints

    def _ordered(self, positions: Mapping[str, float]) -> Array:
        return np.array([positions[name] for name in self._names])


def _read_options(given: Mapping[str, Any]) -> tuple[_Options, LeRobotFollower]:
    own = _Options.__struct_fields__
    try:
        options = msgspec.convert(given, _Options)
    except msgspec.ValidationError as error:
        raise InputError(f"the options of a LeRobot robot: {error}") from error
    fields = {name: value for name, value in given.items() if name not in own}
    return options, LeRobotFollower(options.type, fields, own)


def _spec(options: _Options, follower: LeRobotFollower) -> RobotSpec:
    channels = _channels(options, follower)
    names = list(channels) if options.joints is None else options.joints
    for name in set(names) - channels.keys():
        raise unknown("joint in the robot option joints", name, channels)
    if not names or len(set(names)) < len(names):
        raise InputError(f"the robot option joints must name joints once each, not {names}")
    actions = tuple(channels[name] for name in names)
    state = tuple(StateChannel(c.name, c.unit, c.low, c.high) for c in actions)
    cameras = describe_cameras(options.cameras)
    return RobotSpec(options.type, options.rate_hz, "joint", state, actions, cameras)


def _channels(options: _Options, follower: LeRobotFollower) -> dict[str, ActionChannel]:
    for option in "limits", "home", "max_step", "reset_speed":
        table = getattr(options, option)
        for name in table.keys() - follower.joints.keys() if isinstance(table, dict) else ():
            raise unknown(f"joint in the robot option {option}", name, follower.joints)
    return {name: _channel(options, name, mode) for name, mode in follower.joints.items()}


def _channel(options: _Options, name: str, mode: str) -> ActionChannel:
    unit, widest = UNITS.get(mode, ("native", None))
    limits = options.limits.get(name, widest)
    if limits is None:
        raise InputError(f"{options.type} states no range for {name!r}; give it in the robot option limits")
    low, high = limits
    if not -math.inf < low < high < math.inf:
        raise InputError(f"the robot option limits.{name} needs a finite low < high, not {low} and {high}")
    if not low <= options.home.get(name, low) <= high:
        raise InputError(f"the robot option home.{name} must be from {low:g} to {high:g} {unit}")
    channel = ActionChannel(name, unit, low, high, "absolute", name)
    return msgspec.structs.replace(channel, max_step=_of_joint(options.max_step, channel, _STEP))


def _of_joint(given: float | Mapping[str, float], joint: ActionChannel, usual: float) -> float:
    if not isinstance(given, Mapping):
        return given
    return given.get(joint.name, usual * (joint.high - joint.low) / 360 if joint.unit == "native" else usual)
