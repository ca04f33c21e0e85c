"""The actor's end of the link to the inference worker."""

from collections.abc import Iterator

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock
from robot_rl.core.types import Array, Observation
from robot_rl.transport.messages import PROTOCOL, ChunkReply, ChunkRequest, Describe, Description
from robot_rl.transport.sockets import Client


class InferenceClient:
    """No chunk is handed over sooner than `delay` ticks after its request.

    In lockstep it is handed over exactly then, however long it really took. In real time nothing
    waits, and a chunk is as late as it is.
    """

    def __init__(self, address: str, clock: Clock, delay: int, patience: float) -> None:
        self._client, self._clock, self._delay = Client(address, "inference worker", patience), clock, delay
        self._asked: list[tuple[int, float]] = []
        self._client.send(Describe(PROTOCOL))
        self.policy = self._client.wait(Description)
        self.version = self.policy.version

    def request(self, tick: int, chunk: int, observation: Observation, future_state: Array) -> None:
        pixels = {name: image.tobytes() for name, image in observation.images.items()}
        state, future = observation.state.tolist(), future_state.tolist()
        self._client.send(ChunkRequest(chunk, pixels, observation.instruction, state, future))
        self._asked.append((tick, self._clock.now()))

    def arrivals(self, tick: int) -> Iterator[tuple[int, Array]]:
        """The chunks that are ready at `tick`, as their id and actions."""
        while self._asked and tick >= self._asked[0][0] + self._delay:
            reply = self._client.wait(ChunkReply) if self._clock.lockstep else self._client.poll(ChunkReply)
            if reply is None:
                if self._clock.now() - self._asked[0][1] > self._client.patience:
                    raise self._client.silence()
                return
            self._asked.pop(0)
            channels = len(self.policy.spec.action)
            if {len(action) for action in reply.actions} != {channels}:
                raise InputError(f"the policy must return a chunk of shape (ticks, {channels})")
            yield reply.chunk, np.array(reply.actions, np.float32)

    def close(self) -> None:
        self._client.close()
