"""Getting reports to the learner in order and at least once, through lost connections and full disks."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from robot_rl.transport.messages import Ack, Join, Welcome
from robot_rl.transport.sockets import Client, Interruption, Stall

WINDOW = 64
"""Reports in flight, so that a backlog costs no tick much time."""
_RETRY = 0.5
"""Seconds between approaches to a learner that cannot store."""
_log = logging.getLogger(__name__)


class Outbox:
    """Holds an actor's reports until each is acknowledged, and sends them again after reconnecting."""

    def __init__(self, client: Client, join: Join) -> None:
        self._client, self._join = client, join
        self._pending: deque[tuple[bytes, float]] = deque()
        self._sent, self._asked, self._not_before = 0, False, 0.0
        self.joined, self.heard = False, time.monotonic()
        """When the learner last answered, or began to owe an answer."""
        self.stalled = ""
        """Why the learner takes nothing, while it says so."""
        self._said = ""

    def __len__(self) -> int:
        return len(self._pending)

    @property
    def age(self) -> float:
        """Seconds since the oldest unacknowledged report was made."""
        return time.monotonic() - self._pending[0][1] if self._pending else 0.0

    def add(self, frame: bytes) -> None:
        if not self._pending:
            self.heard = time.monotonic()
        self._pending.append((frame, time.monotonic()))
        self._send()

    def replies(self, timeout: float = 0.0) -> Iterator[Ack | Welcome]:
        """Those that have come, after waiting up to `timeout` seconds for the first."""
        try:
            while reply := self._next(timeout):
                self.heard, timeout = time.monotonic(), 0.0
                yield reply
        except Interruption as error:
            self._sent, self._asked, self.joined, self.stalled = 0, False, False, ""
            if isinstance(error, Stall):
                self.heard, self.stalled = time.monotonic(), str(error)
                self._not_before = self.heard + _RETRY
            if self._said != str(error):
                self._said = str(error)
                _log.warning("%s; reports are kept until it is back", error)

    def _next(self, timeout: float) -> Ack | Welcome | None:
        self._send()
        if self.joined:
            ack = self._client.poll(Ack, timeout if self._sent else 0.0)
            if ack is None or not self._sent:
                return None
            self._acknowledge()
            return ack
        if welcome := self._client.poll(Welcome, timeout):
            self._join = replace(self._join, run=welcome.run, connection_id=welcome.connection_id)
            if self._said:
                _log.info("%s is back; %d reports to deliver", self._client.peer, len(self))
            self.joined, self.stalled, self._said = True, "", ""
        return welcome

    def _acknowledge(self) -> None:
        self._pending.popleft()
        self._sent -= 1

    def _send(self) -> None:
        if not self._asked and time.monotonic() >= self._not_before:
            self._client.send(self._join)
            self._asked = True
        if self.joined:
            for frame, _ in islice(self._pending, self._sent, WINDOW):
                self._client.send_frame(frame)
                self._sent += 1
