"""The two clocks. Nothing else in the control path reads the time."""

import time


class RealtimeClock:
    """Paces ticks by the monotonic clock. Nothing may block the loop."""

    lockstep = False

    def now(self) -> float:
        return time.monotonic()

    def sleep_until(self, deadline: float) -> None:
        time.sleep(max(0.0, deadline - self.now()))


class LockstepClock:
    """Simulated time, which passes only when the loop sleeps, so waiting for a peer costs no tick."""

    lockstep = True

    def __init__(self) -> None:
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def sleep_until(self, deadline: float) -> None:
        self._now = max(self._now, deadline)
