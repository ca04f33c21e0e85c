"""Curves for TensorBoard. Its own writer dies for good on a full disk, and takes the caller with it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from robot_rl.core.records import done_quality, tested
from robot_rl.core.types import Outcome
from robot_rl.transport.messages import ActorHealth


class TensorBoardWriter:
    """Logs the learner's scalars to event files, and drops them while the disk is full."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: RecordWriter | None = None

    def add(self, group: str, scalars: Mapping[str, float], step: int) -> None:
        """Points that cannot be written are dropped, and the next go to a new file."""
        values = [Summary.Value(tag=f"{group}/{name}", simple_value=value) for name, value in scalars.items()]
        try:
            writer = self._writer or self._open()
            writer.write(
                Event(wall_time=time.time(), step=step, summary=Summary(value=values)).SerializeToString()
            )
        except OSError:
            self.close()

    def add_episode(
        self, outcome: Outcome, latest: Sequence[Outcome], step: int, health: ActorHealth
    ) -> None:
        """`latest` holds the run's newest outcomes, and `health` is that of the episode's actor."""
        names = "unassisted_success", "false_done", "ticks", "human_ticks"
        scalars = {name: getattr(outcome, name) for name in names} | done_quality(latest)
        if outcome.test and (tests := tested(latest, outcome.test)):
            scalars[f"test_success_{outcome.test}"] = sum(tests) / len(tests)
        self.add("episode", scalars, step)
        own = {
            name: value for name in ("success", "staleness") if (value := getattr(health, name)) is not None
        }
        self.add(f"actor {outcome.actor}", own, health.episodes)

    def close(self) -> None:
        if self._writer:
            with suppress(OSError):
                self._writer.close()
        self._writer = None

    def _open(self) -> RecordWriter:
        self._folder.mkdir(exist_ok=True)
        self._writer = RecordWriter((self._folder / f"events.out.tfevents.{time.time():.6f}").open("wb", 0))
        self._writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        return self._writer
