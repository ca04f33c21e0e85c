"""When to ask for the next chunk, and which action belongs to which tick. Pure: the tick is an argument."""

from collections import deque
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Literal

import numpy as np

from robot_rl.actor.quantising import quantise
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array

InferenceMode = Literal["rollforward", "rtc", "naive", "sync"]
"""
rollforward: ask early, from the state that the queued actions will lead to.
rtc: as naive, and the policy is given the queued actions to join.
naive: ask early, from the present state, and drop the actions that expire meanwhile.
sync: ask when the chunk has run, and hold still until the next arrives.
"""


@dataclass(frozen=True)
class PlannedRequest:
    """An action chunk to ask for: its id, the tick of asking, and the state to predict it from."""

    chunk: int
    asked: int
    start: int
    """The tick of the chunk's first action, unless the robot waits for it."""
    future_state: Array
    lead: int = 0
    committed: Array | None = None
    frozen: int = 0
    """These three are as in `Query`."""


@dataclass(frozen=True)
class Queued:
    """One tick's base action, with the chunk that it came from and the tick when that was asked for."""

    action: Array
    chunk: int
    asked: int
    settling: int = 0


class Scheduler:
    """Keeps one request in flight, timed so that a new chunk takes over every `horizon` ticks.

    The rest of a chunk is slack: it runs only if its successor is late.
    """

    def __init__(
        self, motion: MotionModel, mode: InferenceMode, horizon: int, latency: int, quantisation: int = 1
    ) -> None:
        """`latency` is the guess, in ticks, until inference has been measured."""
        self._motion, self._mode, self._horizon = motion, mode, horizon
        self._quantisation = quantisation
        self._latencies = deque([latency], maxlen=8)
        self._queue: dict[int, Queued] = {}
        self._in_flight: PlannedRequest | None = None
        self._last: Queued | None = None
        self._handover = self._chunks = 0
        self._standing = True
        """Nothing was queued when the request in flight went out."""

    @property
    def latency(self) -> int:
        """The upper quartile of recent latencies, so that one slow call does not set the pace."""
        return sorted(self._latencies)[3 * (len(self._latencies) - 1) // 4]

    def plan(self, tick: int, state: Array) -> PlannedRequest | None:
        """The request to send at `tick`, if it is time for one. `state` is (state,), in the robot's units.

        With the latency L in ticks, it is time once none is in flight and the next chunk is due by t + L,
        or in `sync` by t. In `rollforward` the chunk starts at t + L, and as in VLASH it is predicted from
        the present frames and the future state

            ŝ_t = state,   ŝ_{k+1} = `MotionModel.step`(ŝ_k, a_k)   for t ≤ k < t + L

        where a_k is the queued action, or a hold if there is none. The other modes ask from `state` itself.
        """
        latency = self.latency
        if self._in_flight or tick + (0 if self._mode == "sync" else latency) < self._handover:
            return None
        self._chunks += 1
        chunk, start = self._chunks, tick + latency
        self._handover = start + self._horizon
        if self._mode == "sync":
            self._queue.clear()
        self._standing = not self._queue
        if self._mode == "rollforward":
            for pending in map(self._queue.get, range(tick, start)):
                state = self._motion.step(state, pending.action if pending else self._motion.hold(state))
            self._in_flight = PlannedRequest(chunk, tick, start, state, lead=latency)
        elif tick not in self._queue:  # The robot stands still meanwhile, so nothing will expire.
            self._in_flight = PlannedRequest(chunk, tick, start, state)
        elif self._mode == "rtc":
            queued = [self._queue[when].action for when in takewhile(self._queue.__contains__, count(tick))]
            self._in_flight = PlannedRequest(
                chunk, tick, tick, state, committed=np.stack(queued), frozen=latency
            )
        else:
            self._in_flight = PlannedRequest(chunk, tick, tick, state)
        return self._in_flight

    def receive(self, tick: int, chunk: int, actions: Array) -> None:
        request = self._in_flight
        if request is None or request.chunk != chunk:
            return
        self._in_flight = None
        self._latencies.append(tick - request.asked)
        start = request.start
        # A robot that stood still has not run ahead of a late chunk, so it loses none of its actions.
        if self._mode == "sync" or (self._standing and start < tick < start + len(actions)):
            start, self._handover = tick, tick + self._horizon
        state, before = request.future_state, self._queue.get(start - 1) or self._last
        previous = (before.action, before.settling) if before else (self._motion.hold(state), 0)
        steps = quantise(self._motion, self._quantisation, state, actions, *previous)
        self._handover = min(self._handover, start + len(steps))
        self._queue = {when: queued for when, queued in self._queue.items() if when < start}
        for when, (action, settling) in enumerate(steps, start):
            if when >= tick:
                self._queue[when] = Queued(action, chunk, request.asked, settling)

    def pop(self, tick: int) -> Queued | None:
        queued = self._queue.pop(tick, None)
        self._last = queued or self._last
        return queued

    def flush(self) -> None:
        """Forget the queue and the request in flight: they were made for a world that has changed."""
        self._queue.clear()
        self._in_flight, self._last, self._handover = None, None, 0
