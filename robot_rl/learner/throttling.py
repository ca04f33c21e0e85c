"""Routine work that a fleet's episodes would call for all the time."""

import time
from collections.abc import Callable


class ThrottledTask:
    """It is put off for as long as it would take more than its `share` of the learner's time."""

    def __init__(self, work: Callable[[], None], share: float) -> None:
        self._work, self._share, self._not_before = work, share, 0.0
        self.due = False
        self._began: float | None = None

    def run(self, regardless: bool) -> bool:
        """Whether it ran."""
        if not (self.due and (regardless or time.monotonic() >= self._not_before)):
            return False
        self._began, self.due = time.monotonic(), False
        self._work()
        self.went_on()
        return True

    def went_on(self) -> None:
        """The work that `run` began has lasted until now."""
        if self._began is not None:
            self._not_before = self._began + (time.monotonic() - self._began) / self._share

    def excuse(self) -> None:
        """The work that `run` began was a rare long one, which does not put the next off."""
        self._began, self._not_before = None, 0.0
