"""Reports become bytes, in their order. Large frames are compressed outside the control loop."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from msgspec.structs import replace

from robot_rl.core.threads import step_aside
from robot_rl.core.types import Images, Tick
from robot_rl.data.frames import encode_frames, is_large
from robot_rl.transport.messages import TickReport, encode

_TICK_ENDS_S = 0.003
"""Compression waits so long for the rest of its tick, which it would hold up on a shared core."""


class TickPacker:
    """A tick with small frames is ready at once, and so reaches the learner a tick sooner."""

    def __init__(self, lockstep: bool) -> None:
        self._wait = 0.0 if lockstep else _TICK_ENDS_S
        self._thread = ThreadPoolExecutor(1, "frames", step_aside)
        self._ticks: deque[Future[bytes]] = deque()

    def add(self, tick: Tick, images: Images) -> None:
        if any(is_large(*image.shape[:2]) for image in images.values()):
            self._ticks.append(self._thread.submit(_packed_at, time.monotonic() + self._wait, tick, images))
        else:
            ready: Future[bytes] = Future()
            ready.set_result(_packed(tick, images))  # If this is interrupted, `take` must not wait for it.
            self._ticks.append(ready)

    def take(self, leaving: int) -> Iterator[bytes]:
        """Those that are ready. It waits for more while over `leaving` would be left."""
        while self._ticks and (self._ticks[0].done() or len(self._ticks) > leaving):
            frame = self._ticks[0].result()  # An interrupt while it waits leaves the tick in its place.
            self._ticks.popleft()
            yield frame

    def close(self) -> None:
        self._thread.shutdown()


def _packed_at(when: float, tick: Tick, images: Images) -> bytes:
    time.sleep(max(0.0, when - time.monotonic()))
    return _packed(tick, images)


def _packed(tick: Tick, images: Images) -> bytes:
    return encode(TickReport(replace(tick, frames=tick.frames | encode_frames(images))))
