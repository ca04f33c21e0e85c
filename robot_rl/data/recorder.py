"""Ticks straight into an episode store, for jobs that have no learner."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from robot_rl.core.types import Outcome, Tick
from robot_rl.data.store import EpisodeStore


class Recorder:
    """A thread does the writing, so that the control loop never waits for the disk."""

    def __init__(self, path: Path) -> None:
        self._writer = ThreadPoolExecutor(1, "recorder")
        self._store = self._writer.submit(EpisodeStore, path).result()
        self._pending: list[Future[Any]] = []

    def next_episode(self, actor: str) -> int:
        return self._writer.submit(self._store.next_episode, actor).result()

    def send(self, tick: Tick) -> None:
        self._write(self._store.add_tick, tick)

    def done(self, episode: int) -> bool:
        """Never, as no reward model is watching. A write that has failed is raised here."""
        while self._pending and self._pending[0].done():
            self._pending.pop(0).result()
        return False

    def finish(self, outcome: Outcome) -> None:
        self._flush()  # An outcome says that all of its ticks are there.
        self._write(self._store.add_outcome, outcome)
        self._flush()

    def amend(self, outcome: Outcome) -> None:
        self._write(self._store.replace_outcome, outcome)

    def close(self) -> None:
        self._write(self._store.close)
        self._writer.shutdown()
        self._flush()

    def _write(self, method: Callable[..., Any], *arguments: Any) -> None:
        self._pending.append(self._writer.submit(method, *arguments))

    def _flush(self) -> None:
        while self._pending:
            self._pending.pop(0).result()
