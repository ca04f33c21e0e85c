"""A thread that notices when a call into the robot's driver does not return."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread, get_ident, main_thread

from robot_rl.core.errors import LinkError

_SILENT_S, _LOOK_S = 1.0, 0.1
_log = logging.getLogger(__name__)


class Watchdog:
    """It says so after a second, and after `patience` seconds it interrupts the call and ends the job."""

    def __init__(self, patience: float, tell: Callable[[str], None]) -> None:
        self._patience, self._tell = patience, tell
        self._call: tuple[str, float, int] | None = None
        self._expired, self._closed = "", Event()
        self._thread = Thread(target=self._run, name="watchdog", daemon=True)
        self._thread.start()

    @contextmanager
    def watching(self, name: str) -> Iterator[None]:
        try:
            self._call = name, time.monotonic(), get_ident()
            yield
        except KeyboardInterrupt:
            if cause := self._expired:
                self._expired = ""
                raise LinkError(cause) from None
            raise
        finally:
            self._call = None

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        told = interrupted = None
        while not self._closed.wait(_LOOK_S):
            if not (call := self._call):
                continue
            name, since, thread = call
            silent = time.monotonic() - since
            if silent > _SILENT_S and call is not told:
                told, cause = call, f"the robot's driver does not answer: {name}() has not returned"
                _log.warning("The robot gets no commands, because %s", cause)
                self._tell(cause)
            if silent > self._patience and call is not interrupted and thread == main_thread().ident:
                interrupted = call
                self._expired = f"the robot's driver has not returned from {name}() for {self._patience:g} s"
                signal.pthread_kill(thread, signal.SIGINT)
