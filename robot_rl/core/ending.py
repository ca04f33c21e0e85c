"""The one way in which a signal ends a job: as an exception, so that the robot is held and then closed."""

import os
import signal
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer, current_thread, main_thread

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT
_GRACE_S = 5.0
"""A second signal, as from launch or an impatient hand, does not cut the shutdown short any sooner."""
_AGAIN_S = 0.01


class _Signalled(KeyboardInterrupt):
    """Unlike the built-in class, it can have a weak reference."""


class _Interrupt:
    def __init__(self, insist: bool) -> None:
        self._insist, self._raised_at = insist, -_GRACE_S
        self._terminals = [stream for stream in (1, 2) if os.isatty(stream)]

    def __call__(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:  # Whatever is written to a closed terminal raises an error.
            for stream in self._terminals:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        if time.monotonic() - self._raised_at > _GRACE_S:
            self._raised_at = time.monotonic()
            raise self._watched()

    def _watched(self) -> KeyboardInterrupt:
        error = _Signalled()
        if self._insist:
            weakref.finalize(error, self._dropped).atexit = False
        return error

    def _dropped(self) -> None:
        if isinstance(signal.getsignal(signal.SIGINT), _Interrupt):  # So the job goes on.
            self._raised_at = -_GRACE_S
            # Not at once, since this is a finaliser too.
            Timer(_AGAIN_S, signal.pthread_kill, (main_thread().ident, signal.SIGINT)).start()


def on_ending_signals(handler: Callable[..., object]) -> dict[int, object]:
    """Returns the handlers that were there.

    A script's background jobs inherit SIGINT as ignored, but a robot must always be stoppable. Only `nohup`
    is heeded.
    """
    wanted = [n for n in _SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    return {number: signal.signal(number, handler) for number in wanted}


@contextmanager
def ending_in_order(insist: bool = False) -> Iterator[None]:
    """With `insist`, an interrupt that is swallowed is raised again.

    Python drops one that arrives in a finaliser, and a driver's bare `except` does too. It is for commands
    and nodes alone, since a user's program may catch one on purpose.
    """
    if current_thread() is not main_thread() or isinstance(signal.getsignal(signal.SIGINT), _Interrupt):
        yield
        return
    before, report = on_ending_signals(_Interrupt(insist)), sys.unraisablehook
    if insist:
        sys.unraisablehook = lambda lost: lost.exc_type is _Signalled or report(lost)
    try:
        yield
    finally:
        sys.unraisablehook = report
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)  # type: ignore[arg-type]
