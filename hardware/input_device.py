"""What input devices share: a thread that reads and reconnects, and the `Teleop` on top of it."""

import logging
import math
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from threading import Event, Lock, Thread
from time import monotonic

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.jogging import Jog
from robot_rl.core.types import Array, Observation, TeleopInput

_SILENCE, _PAUSE, _RETRY, _OPENING, _CLOSING = 0.1, 0.005, 0.5, 30.0, 1.0
"""Seconds: until a device is lost, between reads, between tries to reopen, to open, and to close."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """What an operator's device said at one instant: its axes or pose, and its buttons."""

    values: Array
    """`Jog`'s axes or, if `offered`, a whole action."""
    offered: bool = False
    takeover: bool = False
    grip: int = 0
    end_episode: bool = False


type Readings = Generator[Reading | None]
"""Opens a device and reads it, yielding None while it is silent and should not be. Raises when it fails."""


class Reader[T]:
    """Opens, reads and closes on one thread, as SDL requires. Cameras and motor buses use it too."""

    _newest: T

    def __init__(self, name: str, connect: Callable[[], Generator[T | None]], backlog: int = 256) -> None:
        self._name, self._connect = name, connect
        self._lock, self._stop = Lock(), Event()
        self._unseen: deque[T] = deque(maxlen=backlog)
        self._heard, self._failed = -math.inf, False
        self._opened: Future[None] = Future()
        self._thread = Thread(target=self._run, name=name, daemon=True)
        self._thread.start()
        try:
            error = self._opened.exception(_OPENING)
        except TimeoutError:
            error = InputError(f"{name} gave no reading within {_OPENING:g} s; check its cable and power")
        if error:
            self.close()
            if isinstance(error, InputError):
                raise error
            raise InputError(f"cannot open {name}: {' '.join(str(error).split())}") from error

    @property
    def newest(self) -> T:
        """The last reading, however old."""
        return self._newest

    def take(self) -> list[T]:
        """The readings since the last call, or else the newest again. Empty if the device is or was lost."""
        with self._lock:
            lost, self._failed = self._failed or monotonic() - self._heard > _SILENCE, False
            readings = list(self._unseen) or [self._newest]
            self._unseen.clear()
        return [] if lost else readings

    def close(self, patience: float = _CLOSING) -> None:
        self._stop.set()
        self._thread.join(patience)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._follow()
            except Exception as error:  # Each driver has errors of its own.
                if not self._opened.done():
                    self._opened.set_exception(error)
                    return
                with self._lock:
                    heard, self._heard, self._failed = self._heard, -math.inf, True
                if math.isfinite(heard):
                    _log.warning("lost %s, and waiting for it to return: %s", self._name, error)
                self._stop.wait(_RETRY)

    def _follow(self) -> None:
        with closing(self._connect()) as readings:
            for reading in readings:
                if reading is not None:
                    with self._lock:
                        self._unseen.append(reading)
                        self._newest, self._heard = reading, monotonic()
                    if not self._opened.done():
                        self._opened.set_result(None)
                if self._stop.wait(_PAUSE):
                    return


class InputDevice:
    """A `Teleop` that makes each tick's command from the readings that have come since the last."""

    attended = True

    def __init__(self, name: str, connect: Callable[[], Readings], jog: Jog, linger: int) -> None:
        """A takeover lasts `linger` ticks longer than the device asks, with no motion."""
        self._jog, self._linger = jog, linger
        self._demonstrating, self._left = False, 0
        self._reader = Reader(name, connect)

    def begin(self, seed: int, demonstrate: bool) -> None:
        self._demonstrating, self._left = demonstrate, 0
        self._jog.release()
        self._reader.take()  # What was pressed between episodes is not meant for this one.

    def poll(self, observation: Observation) -> TeleopInput:
        readings = self._reader.take()
        if not readings:
            self._left = 0
            return TeleopInput(lost=True)
        newest, end = readings[-1], any(reading.end_episode for reading in readings)
        if newest.offered:
            return TeleopInput(newest.values, end, offered=True)
        # A button may go down and up again between two ticks.
        held = [reading for reading in readings if reading.takeover or self._demonstrating]
        grip = next((reading.grip for reading in reversed(held) if reading.grip), 0)
        self._left = self._linger + 1 if held else max(0, self._left - 1)
        if not self._left:
            self._jog.release()
            return TeleopInput(None, end)
        axes = newest.values * (newest.takeover or self._demonstrating)
        action = self._jog(axes.tolist(), grip, observation.state)
        if not np.isfinite(action).all():
            self._jog.release()  # Or one faulty observation would be the gripper's command from now on.
        return TeleopInput(action, end, axes=axes.tolist())

    def verdict(self) -> None:
        return None

    def close(self) -> None:
        self._reader.close()


def require_within(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"the teleop option {option} must be from {low:g} to {high:g}, not {value}")
