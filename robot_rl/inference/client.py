"""Sources of chunks for an actor: the inference worker, or a policy in this process."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock, Policy
from robot_rl.core.types import Array, Query
from robot_rl.inference.wire import pack
from robot_rl.transport.messages import PROTOCOL, ChunkReply, ChunkRequest, Describe, Description
from robot_rl.transport.sockets import Client, Interruption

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
    """

    def __init__(
        self, address: str, clock: Clock, delay: int, patience: float, jitter: int = 0, keys: str = ""
    ) -> None:
        self._clock, self._delays, self._rng = clock, (delay, delay + jitter + 1), np.random.default_rng(0)
        self._asked: deque[_Asked] = deque()
        self._lost_at: float | None = None
        """When the worker went away, until it has passed a new handshake."""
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
                continue
            if reply is None:
                return
            self._asked.popleft()
            channels = len(self.spec.action)
            if {len(action) for action in reply.actions} != {channels}:
                raise InputError(f"the policy must return a chunk of shape (ticks, {channels})")
            yield reply.chunk, np.array(reply.actions, np.float32)

    def blocked_reason(self) -> str:
        """Between episodes, when no chunk is wanted any more: why the next must wait, if it must."""
        if self._lost_at is None:
            return ""
        self._asked.clear()
        try:
            if self._rejoin():
                return ""
        except Interruption as error:
            self._lose(error)
        return f"waiting for {self._client.peer}"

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
        if self._lost_at is None:
            self._lost_at = self._clock.now()
            _log.warning("%s; the robot holds until it is back", error)
        self._client.send(Describe(PROTOCOL))

    def _rejoin(self) -> bool:
        policy = self._reply(Description, self._lost_at or 0.0)
        if policy is None:
            return False
        if policy != self._policy:
            raise InputError(f"{self._client.peer} came back with another policy than {self.version}")
        self._lost_at = None
        _log.info("%s is back", self._client.peer)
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
