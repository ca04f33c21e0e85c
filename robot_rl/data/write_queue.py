"""Writes to disk in order. Those that a full disk holds up are kept, and tried again."""

import logging
import shutil
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from robot_rl.data.files import ROOM_TO_RESUME

_RETRY = 0.5
"""Seconds."""
_log = logging.getLogger(__name__)


class WriteQueue:
    """Memory may run ahead of the disk by a batch of reports, which waits for the disk to be acknowledged."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._failed_at = folder, 0.0
        self._waiting: deque[Callable[[], object]] = deque()
        self.trouble = ""
        """Why writes are waiting, while any are."""

    def write(self, method: Callable[..., object], *arguments: Any) -> None:
        """`method` must be all or nothing, since it is called again if it fails."""
        self._waiting.append(partial(method, *arguments))
        if not self.trouble:
            self.flush()

    def retry(self) -> None:
        if self.trouble and time.monotonic() - self._failed_at > _RETRY:
            self._failed_at = time.monotonic()
            if shutil.disk_usage(self._folder).free >= ROOM_TO_RESUME:
                self.flush()

    def flush(self) -> None:
        try:
            while self._waiting:
                self._waiting[0]()
                self._waiting.popleft()
        except OSError as error:
            trouble = f"cannot write to {self._folder}: {error.strerror or error}"
            if trouble != self.trouble:
                _log.error("%s; the robots pause until there is room", trouble)
            self.trouble, self._failed_at = trouble, time.monotonic()
            return
        if self.trouble:
            _log.info("%s can be written again", self._folder)
        self.trouble = ""
