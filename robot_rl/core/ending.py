"""The one way in which a signal ends a job: as an exception, so that the robot is held and then closed."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import current_thread, main_thread

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT
_GRACE_S = 5.0
"""A second signal, as from launch or an impatient hand, does not cut the shutdown short any sooner."""


class _Interrupt:
    def __init__(self) -> None:
        self._raised_at = -_GRACE_S
        self._terminals = [stream for stream in (1, 2) if os.isatty(stream)]

    def __call__(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:  # Whatever is written to a closed terminal raises an error.
            for stream in self._terminals:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        if time.monotonic() - self._raised_at > _GRACE_S:
            self._raised_at = time.monotonic()
            raise KeyboardInterrupt


def on_ending_signals(handler: Callable[..., object]) -> dict[int, object]:
    """Returns the handlers that were there.

    A script's background jobs inherit SIGINT as ignored, but a robot must always be stoppable. Only `nohup`
    is heeded.
    """
    wanted = [n for n in _SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    return {number: signal.signal(number, handler) for number in wanted}


@contextmanager
def ending_in_order() -> Iterator[None]:
    if current_thread() is not main_thread() or isinstance(signal.getsignal(signal.SIGINT), _Interrupt):
        yield
        return
    before = on_ending_signals(_Interrupt())
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)  # type: ignore[arg-type]
