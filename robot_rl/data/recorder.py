"""Ticks straight into an episode store, for jobs that have no learner."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from robot_rl.core.threads import step_aside
from robot_rl.core.types import Images, Outcome, Tick
from robot_rl.data.frames import encode_frames
from robot_rl.data.store import EpisodeStore
from robot_rl.data.write_queue import WriteQueue


class Recorder:
    """A thread does the encoding and writing, so that the control loop never waits for the disk.

    While the disk is full, ticks wait in memory.
    """

    def __init__(self, path: Path, lockstep: bool = False) -> None:
        """In `lockstep` the loop does wait, or it would fill the memory with frames."""
        self._lead = 4 if lockstep else math.inf
        self._writer = ThreadPoolExecutor(1, "recorder", step_aside)
        self._store = self._writer.submit(EpisodeStore, path).result()
        self._writes = WriteQueue(path.parent)
        self._pending: list[Future[Any]] = []

    def blocked_reason(self) -> str:
        """Between episodes: why the last is not on disk yet, if it is not."""
        self._writer.submit(self._writes.retry).result()
        return self._writes.trouble

    def send(self, tick: Tick, images: Images) -> None:
        def store() -> None:
            self._writes.write(
                self._store.add_tick, replace(tick, frames=tick.frames | encode_frames(images))
            )

        self._pending.append(self._writer.submit(store))
        if len(self._pending) > self._lead:
            self._pending.pop(0).result()

    def done(self, episode: int) -> bool:
        """Never, as no reward model is watching. A write that has failed is raised here."""
        while self._pending and self._pending[0].done():
            self._pending.pop(0).result()
        return False

    def finish(self, outcome: Outcome) -> None:
        self._write(self._store.add_outcome, outcome)
        self._flush()

    def amend(self, outcome: Outcome) -> None:
        self._write(self._store.replace_outcome, outcome)

    def close(self) -> None:
        self._pending += [self._writer.submit(step) for step in (self._writes.flush, self._store.close)]
        self._writer.shutdown()
        self._flush()
        if self._writes.trouble:
            raise OSError(f"{self._writes.trouble}; the last episode is not saved")

    def _write(self, method: Callable[..., Any], *arguments: Any) -> None:
        self._pending.append(self._writer.submit(self._writes.write, method, *arguments))

    def _flush(self) -> None:
        while self._pending:
            self._pending.pop(0).result()
