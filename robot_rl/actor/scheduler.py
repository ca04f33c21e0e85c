"""When to ask for the next chunk, and which action belongs to which tick. Pure: the tick is an argument."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import numpy as np

from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array

InferenceMode = Literal["rollforward", "naive", "sync"]
"""
rollforward: ask early, from the state that the queued actions will lead to.
naive: ask early, from the present state, and drop the actions that expire meanwhile.
sync: ask when the chunk has run, and hold still until the next arrives.
"""


@dataclass(frozen=True)
class Request:
    chunk: int
    asked: int
    start: int
    """The tick of the chunk's first action."""
    future_state: Array


@dataclass(frozen=True)
class Queued:
    action: Array
    chunk: int
    asked: int


class Scheduler:
    """Keeps one request in flight, timed so that a new chunk takes over every `horizon` ticks.

    The rest of a chunk is slack: it runs only if its successor is late.
    """

    def __init__(self, motion: MotionModel, mode: InferenceMode, horizon: int, latency: int) -> None:
        """`latency` is the guess, in ticks, until inference has been measured."""
        self._motion, self._mode, self._horizon = motion, mode, horizon
        self._latencies = deque([latency], maxlen=8)
        self._queue: dict[int, Queued] = {}
        self._in_flight: Request | None = None
        self._handover = 0
        self._chunks = 0

    @property
    def latency(self) -> int:
        """The upper quartile of recent latencies, so that one slow call does not set the pace."""
        return sorted(self._latencies)[3 * (len(self._latencies) - 1) // 4]

    def plan(self, tick: int, state: Array) -> Request | None:
        """The request to send at `tick`, if it is time for one."""
        lead = 0 if self._mode == "sync" else self.latency
        if self._in_flight or tick + lead < self._handover:
            return None
        if self._mode == "sync":
            self._queue.clear()
        start, future = tick + self.latency, state
        self._handover = start + self._horizon
        if self._mode == "rollforward":
            for pending in map(self._queue.get, range(tick, start)):
                future = self._motion.step(future, pending.action if pending else self._motion.hold(future))
        elif self._mode == "naive" and tick in self._queue:
            start = tick
        self._chunks += 1
        self._in_flight = Request(self._chunks, tick, start, future)
        return self._in_flight

    def receive(self, tick: int, chunk: int, actions: Array) -> None:
        request = self._in_flight
        if request is None or request.chunk != chunk:
            return
        self._in_flight = None
        self._latencies.append(tick - request.asked)
        self._handover = min(self._handover, request.start + len(actions))
        self._queue = {when: queued for when, queued in self._queue.items() if when < request.start}
        for when, action in enumerate(np.asarray(actions), request.start):
            if when >= tick:
                self._queue[when] = Queued(action, chunk, request.asked)

    def pop(self, tick: int) -> Queued | None:
        return self._queue.pop(tick, None)

    def void(self) -> None:
        """Forget the queue and the request in flight: they were made for a world that has changed."""
        self._queue.clear()
        self._in_flight, self._handover = None, 0
