"""The check that every tick passes, and whether its episode is still fit to learn from. Pure."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from robot_rl.core.channels import grippers, positions, step_limits
from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Array, Observation

_OUTAGE_S = 0.3
"""A fault that lasts longer than this spoils its episode."""
_FROZEN_S, _STUCK_S = 0.25, 0.5
"""How long a picture may repeat while the robot moves, and a joint stand still while it is pulled."""
_ROWS = 64
"""About so many rows of a picture tell whether it repeats."""
_MOVED = 0.01
"""Of a channel's range."""
_PULLED, _STILL = 0.9, 0.1
"""Of a channel's step limit."""
_LONG_S, _MOST_FAULTY, _SLOWEST = 1.0, 0.25, 0.75
"""An episode this long is spoiled by such a share of faulty ticks, or by such a share of its rate."""
_CAUSES = {
    "non_finite_state": "the state is not finite",
    "stale_observation": "a camera or another sensor gives no new readings",
    "stalled": "the robot's driver or the computer has stalled",
}


@dataclass
class _Picture:
    """A camera's last sound frame."""

    frame: Array
    since: float
    pose: Array
    """Where the robot was when the frame first came."""
    live: bool = False
    """Most of its values differed from those of the frame before, as a real sensor's do."""


class SensorCheck:
    """Finds what is wrong with an observation, and gives a copy that is safe to keep."""

    def __init__(self, spec: RobotSpec, real_time: bool) -> None:
        """Only in `real_time` is a blank picture a dead camera's: a simulated one may be inside an object."""
        self._spec, self._real_time = spec, real_time
        self._measured = [spec.state_index(c.measured) for c in spec.action]
        self._moved = _MOVED * np.array([spec.state[i].high - spec.state[i].low for i in self._measured])
        self._moved[grippers(spec)] = np.inf  # Not every camera sees the fingers.
        self._pictures: dict[str, _Picture] = {}

    def read(self, observation: Observation, now: float) -> tuple[Observation, str, str]:
        """The copy, a violation and its cause. A bad frame is replaced by its camera's last sound one."""
        state, fault, cause = np.array(observation.state, np.float32), "", ""
        if state.shape != (len(self._spec.state),):
            raise InputError(
                f"the robot's state has shape {state.shape}, and its spec {len(self._spec.state)} channels"
            )
        for camera in self._spec.cameras:
            frame = observation.images.get(camera.name)
            if defect := _defect(camera, frame):
                if camera.name not in self._pictures:
                    raise InputError(defect)
                fault, cause = "bad_frame", defect
            elif self._frozen(camera.name, np.asarray(frame), state[self._measured], now):
                fault, cause = "frozen_frame", f"the picture of the camera {camera.name!r} is frozen"
        images = {name: picture.frame for name, picture in self._pictures.items()}
        return replace(observation, images=images, state=state), fault, cause

    def _frozen(self, name: str, frame: Array, pose: Array, now: float) -> bool:
        last = self._pictures.get(name)
        rows = slice(None, None, max(1, len(frame) // _ROWS))
        changed = np.count_nonzero(frame[rows] != last.frame[rows]) if last else 0
        if not last or changed:
            self._pictures[name] = _Picture(frame.copy(), now, pose, 2 * changed > frame[rows].size)
            return False
        last.frame = frame.copy()  # The other rows may have changed.
        if not last.live or now - last.since <= _FROZEN_S:
            return False
        return bool((np.abs(pose - last.pose) > self._moved).any()) and (
            self._real_time or bool((frame[rows] != frame[0, 0]).any())
        )


class EpisodeHealth:
    """Counts sensor faults, stuck joints and slow ticks, to decide whether to discard an episode."""

    def __init__(self, spec: RobotSpec, demonstration: bool) -> None:
        self._spec, self._demonstration = spec, demonstration
        self._measured = [spec.state_index(c.measured) for c in spec.action]
        self._steps, self._positions, self._grippers = step_limits(spec), positions(spec), grippers(spec)
        self._ticks, self._seconds, self._outage = 0, 0.0, 0.0
        self._causes: Counter[str] = Counter()
        self._anchor: Array = np.zeros(len(self._steps))
        self._pulled: Array = np.zeros(len(self._steps))
        """For how many seconds each channel has been pulled, and has stayed at its anchor."""
        self.spoiled = ""
        """Why the episode must end at once, if it must."""

    def note(self, seconds: float, fault: str, cause: str) -> None:
        """A tick that began so many `seconds` after the last."""
        self._ticks, self._seconds = self._ticks + 1, self._seconds + seconds
        self._outage = self._outage + seconds if fault else 0.0
        if fault:
            self._causes[cause := cause or _CAUSES[fault]] += 1
            if self._outage > max(_OUTAGE_S, 2 / self._spec.rate_hz) + 1e-6:
                self.spoiled = self.spoiled or cause

    def sent(self, state: Array, command: Array) -> None:
        """An operator does not go on pulling at a joint that is blocked, so that one has failed.

        A policy may, and should learn from it. Fingers are blocked whenever they hold something.
        """
        measured = state[self._measured]
        error = command - measured
        pulled = np.where(self._grippers, error, np.abs(error) * self._positions) >= _PULLED * self._steps
        stuck = pulled & (np.abs(measured - self._anchor) < _STILL * self._steps) & self._demonstration
        self._anchor = np.where(stuck, self._anchor, measured)
        self._pulled = np.where(stuck, self._pulled + 1 / self._spec.rate_hz, 0.0)
        for index in np.flatnonzero(self._pulled > _STUCK_S):
            name = self._spec.action[index].name
            self.spoiled = f"{name} does not follow its commands: it is blocked, or its motor has failed"

    def fault(self) -> str:
        """Once the episode has ended: why nothing should be learned from it, if so."""
        if self.spoiled or self._seconds < _LONG_S:
            return self.spoiled
        if self._causes.total() > _MOST_FAULTY * self._ticks:
            return f"in {self._causes.total()} of {self._ticks} ticks {self._causes.most_common(1)[0][0]}"
        rate, wanted = self._ticks / self._seconds, self._spec.rate_hz
        if self._demonstration and rate < _SLOWEST * wanted:
            return (
                f"the loop was too slow, at {rate:.0f} ticks a second in place of {wanted:g}; "
                "lower the robot's rate or the cameras' sizes, or speed up its driver"
            )
        return ""


def cause_of(fault: str) -> str:
    return _CAUSES.get(fault, "")


def _defect(camera: Camera, frame: Array | None) -> str:
    wanted = camera.height, camera.width, 3
    if frame is None:
        return f"the camera {camera.name!r} gave no frame"
    if np.shape(frame) != wanted or getattr(frame, "dtype", None) != np.uint8:
        kind = getattr(frame, "dtype", type(frame).__name__)
        return (
            f"the camera {camera.name!r} gave {kind} of shape {np.shape(frame)}, not uint8 of shape {wanted}"
        )
    return ""
