"""Curves for TensorBoard. Its own writer dies for good on a full disk, and takes the caller with it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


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
