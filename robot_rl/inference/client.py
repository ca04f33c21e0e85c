"""Sources of chunks for an actor: the inference worker, or a policy in this process."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.protocols import Clock, Policy
from robot_rl.core.types import Array, Query
from robot_rl.inference.wire import pack
from robot_rl.transport.messages import PROTOCOL, ChunkReply, ChunkRequest, Describe, Description
from robot_rl.transport.sockets import Client, Interruption, Stall

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Asked:
    request: ChunkRequest
    due: int
    """The first tick at which its chunk may be handed over."""
    at: float


class InferenceClient:
    """No chunk is handed over sooner than `delay` ticks after its request, plus up to `jitter` at random.

    In lockstep it is handed over exactly then, however long it really took. In real time nothing
    waits, and a chunk is as late as it is. A worker that goes away is taken back if its policy is the same.
    If the policy fails, as when its server does, it is asked again and again until it gives a chunk.
    """

    def __init__(
        self, address: str, clock: Clock, delay: int, patience: float, jitter: int = 0, keys: str = ""
    ) -> None:
        self._clock, self._delays, self._rng = clock, (delay, delay + jitter + 1), np.random.default_rng(0)
        self._asked: deque[_Asked] = deque()
        self._dropped: list[int] = []
        self._lost_at: float | None = None
        """When the worker went away or its policy failed, until both are back."""
        self._failure = ""
        """Why the policy gives no chunks."""
        self._trial: ChunkRequest | None = None
        """What a policy that has failed is asked. Its answer only shows that the policy is back."""
        self._trying, self._tried_at = False, 0.0
        self._now = time.monotonic if clock.lockstep else clock.now
        with ExitStack() as stack:
            self._client = stack.enter_context(closing(Client(address, "inference worker", patience, keys)))
            self._policy = policy = self._client.ask(Describe(PROTOCOL), Description)
            stack.pop_all()
        self.spec, self.version, self.timing = policy.spec, policy.version, policy.timing

    def request(self, tick: int, chunk: int, query: Query) -> None:
        asked = _Asked(pack(chunk, query), tick + int(self._rng.integers(*self._delays)), self._clock.now())
        self._asked.append(asked)
        if self._lost_at is None:
            self._client.send(asked.request)

    def arrivals(self, tick: int) -> Iterator[tuple[int, Array | None]]:
        """The chunks that are ready at `tick`, as their id and actions. A lost one has no actions."""
        while self._dropped:
            yield self._dropped.pop(), None
        while self._asked and tick >= self._asked[0].due:
            try:
                if self._lost_at is not None:
                    if not self._rejoin():
                        return
                    yield from self._start_over()
                    continue
                reply = self._reply(ChunkReply, self._asked[0].at)
            except Interruption as error:
                self._lose(error)
                if self._failure and not self._clock.lockstep:  # The queued actions are dropped with these.
                    yield from self._start_over()
                continue
            if reply is None:
                return
            self._asked.popleft()
            channels = len(self.spec.action)
            if {len(action) for action in reply.actions} != {channels}:
                raise InputError(f"the policy must return a chunk of shape (ticks, {channels})")
            yield reply.chunk, np.array(reply.actions, np.float32)

    def blocked_reason(self) -> str:
        """Why the robot must wait, if it must. The chunks that were asked for are then lost."""
        if self._lost_at is None:
            return ""
        self._dropped += [asked.request.chunk for asked in self._asked]
        self._asked.clear()
        try:
            if self._rejoin():
                return ""
        except Interruption as error:
            self._lose(error)
        return self._failure or f"waiting for {self._client.peer}"

    def close(self) -> None:
        self._client.close()

    def _reply[Reply](self, expected: type[Reply], since: float) -> Reply | None:
        if self._clock.lockstep:
            return self._client.wait(expected)
        reply = self._client.poll(expected)
        if reply is None and self._clock.now() - since > self._client.patience:
            raise self._client.silence()
        return reply

    def _lose(self, error: Interruption) -> None:
        patience, failure = self._client.patience, error.reason if isinstance(error, Stall) else self._failure
        if self._lost_at is None or failure != self._failure:
            _log.warning("%s; the robot holds until it is back", failure or error)
        if self._lost_at is None:
            self._lost_at = self._now()
        elif failure and self._tried_at - self._lost_at > patience:
            raise LinkError(f"gave up after {patience:g} s (actor.patience): {failure}")
        if self._asked:
            self._trial = self._asked[0].request
        self._failure, self._trying, self._tried_at = failure, False, self._now()
        self._client.send(Describe(PROTOCOL))

    def _rejoin(self) -> bool:
        if not self._trying:
            policy = self._reply(Description, self._tried_at)
            if policy is None:
                return False
            if policy != self._policy:
                raise InputError(f"{self._client.peer} came back with another policy than {self.version}")
            if self._failure and self._trial:
                self._trying, self._tried_at = True, self._now()
                self._client.send(self._trial)
        if self._trying and self._reply(ChunkReply, self._tried_at) is None:
            return False
        _log.info("%s is back", "The policy" if self._failure else self._client.peer)
        self._lost_at, self._failure, self._trial, self._trying = None, "", None, False
        return True

    def _start_over(self) -> Iterator[tuple[int, None]]:
        """In lockstep the world has stood still, so the same questions hold. In real time they are stale."""
        if self._clock.lockstep:
            for asked in self._asked:
                self._client.send(asked.request)
        else:
            while self._asked:
                yield self._asked.popleft().request.chunk, None


class LocalChunks:
    """For a quick policy, or where no robot waits: a chunk is handed over after exactly `delay` ticks."""

    def __init__(self, policy: Policy, delay: int) -> None:
        self._policy, self._delay = policy, delay
        self.spec, self.version, self.timing = policy.spec, policy.version, policy.timing
        self._due: list[tuple[int, int, Array]] = []

    def request(self, tick: int, chunk: int, query: Query) -> None:
        self._due.append((tick + self._delay, chunk, self._policy.predict([query])[0]))

    def arrivals(self, tick: int) -> Iterator[tuple[int, Array]]:
        while self._due and tick >= self._due[0][0]:
            yield self._due.pop(0)[1:]
