"""An actor's reports on its own disk, until the learner has them. See docs/formats.md."""

import logging
import os
import shutil
import struct
import time
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Condition, Thread

from robot_rl.core.errors import InputError
from robot_rl.core.threads import step_aside
from robot_rl.data.files import ROOM_TO_RESUME, require_format, sync_folder

FORMAT = 1
_MAGIC, _HEADER, _RECORD = b"RRLS", struct.Struct("<4sI"), struct.Struct("<II")
_SYNC_EVERY = 0.5
"""Seconds. A record outlives its process once it is written, and a power cut once it is synced."""
_log = logging.getLogger(__name__)


def read_spool(path: Path) -> Iterator[bytes]:
    """Every record up to the first that is torn, as a crash leaves the last."""
    with path.open("rb") as file:
        if len(header := file.read(_HEADER.size)) < _HEADER.size:
            return
        magic, version = _HEADER.unpack(header)
        if magic != _MAGIC:
            raise InputError(f"{path} is not a spool")
        require_format(path, version, FORMAT)
        left = os.fstat(file.fileno()).st_size - _HEADER.size
        while len(header := file.read(_RECORD.size)) == _RECORD.size:
            size, checksum = _RECORD.unpack(header)
            if not 0 < size <= left - _RECORD.size or zlib.crc32(frame := file.read(size)) != checksum:
                break
            left -= _RECORD.size + size
            yield frame
    if left > 0:
        _log.warning("%s ends in %d bytes that are no whole record", path, left)


class Spool:
    """A thread does the writing, and tries again for as long as the disk is full. No call waits for it.

    The file is this process's alone and has no lock, so a frozen actor cannot keep its successor from it.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.trouble = path, ""
        """Why records cannot be written, while that is so."""
        self._frames: deque[bytes] = deque()
        """Those that are not yet written. `clear` makes a new queue."""
        self._changed, self._dirty, self._closed = Condition(), True, False
        self._file: int | None = None
        self._written: deque[bytes] | None = None
        """The queue from which the file's `_size` bytes came."""
        self._size, self._synced, self._unsynced, self._empty = 0, time.monotonic(), False, True
        self._thread = Thread(target=self._run, name="spool", daemon=True)
        self._thread.start()

    def append(self, frame: bytes) -> None:
        with self._changed:
            self._frames.append(frame)
            self._dirty, self._empty = True, False
            self._changed.notify()

    def clear(self) -> None:
        """Everything so far has been delivered."""
        with self._changed:
            self._frames, self._dirty, self._empty = deque(), True, True
            self._changed.notify()

    def close(self) -> None:
        """The file stays if it holds anything."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()
        if self._file is not None:
            os.close(self._file)
        if self._empty:
            with suppress(OSError):
                self.path.unlink()

    def _run(self) -> None:
        step_aside()
        closed = False
        while not closed:
            with self._changed:
                self._changed.wait_for(lambda: self._dirty or self._closed, _SYNC_EVERY)
                frames, count, closed, self._dirty = self._frames, len(self._frames), self._closed, False
            try:
                self._write(frames, count, closed)
                if self.trouble and shutil.disk_usage(self.path.parent).free >= ROOM_TO_RESUME:
                    self.trouble = ""
            except OSError as error:
                self.trouble = f"cannot write the spool in {self.path.parent}: {error.strerror}"

    def _write(self, frames: deque[bytes], count: int, last: bool) -> None:
        if self._file is not None and not os.fstat(self._file).st_nlink:  # A successor has delivered it.
            os.close(self._file)
            self._file = self._written = None
        if self._file is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600)
            sync_folder(self.path.parent)
        if frames is not self._written:
            self._size = 0
            self._put(self._file, _HEADER.pack(_MAGIC, FORMAT))
            os.ftruncate(self._file, self._size)
            self._written = frames
        for _ in range(count):
            self._put(self._file, _RECORD.pack(len(frames[0]), zlib.crc32(frames[0])) + frames[0])
            frames.popleft()
        if self._unsynced and (last or time.monotonic() - self._synced > _SYNC_EVERY):
            os.fsync(self._file)
            self._synced, self._unsynced = time.monotonic(), False

    def _put(self, file: int, content: bytes) -> None:
        """If this fails halfway, the next attempt writes over what it left."""
        done = 0
        while done < len(content):
            done += os.pwrite(file, content[done:], self._size + done)
        self._size, self._unsynced = self._size + done, True
