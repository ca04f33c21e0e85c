"""The inference worker: answers chunk requests with a frozen policy, as many at once as are waiting."""

import time
from collections.abc import Sequence

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.protocols import Policy
from robot_rl.inference.wire import unpack
from robot_rl.transport.messages import (
    ChunkReply,
    ChunkRequest,
    Describe,
    Description,
    Message,
    Refusal,
    Stalled,
    require_protocol,
)

_RETRY_S = 0.2
"""A policy that has failed is left alone for so long."""


class InferenceWorker:
    """Answers the waiting requests of several actors with one batched call of the base policy."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._retry_at = policy, 0.0

    def respond(self, messages: Sequence[Message]) -> list[Message]:
        """One reply for each. A request that is refused does not spoil the others of its batch."""
        try:
            requests = [message for message in messages if isinstance(message, ChunkRequest)]
            chunks = iter(self._chunks(requests) if requests else ())
            return [next(chunks) if isinstance(m, ChunkRequest) else self._describe(m) for m in messages]
        except InputError as error:
            if len(messages) == 1:
                return [Refusal(str(error))]
            return [reply for message in messages for reply in self.respond([message])]

    def _chunks(self, requests: Sequence[ChunkRequest]) -> list[Message]:
        """A policy raises `LinkError` if it has no chunk for now, as while its own server is away."""
        policy = self._policy
        queries = [unpack(request, policy.spec, policy.timing) for request in requests]
        if (pause := self._retry_at - time.monotonic()) > 0:
            time.sleep(pause)
        try:
            chunks = policy.predict(queries)
        except LinkError as error:
            self._retry_at = time.monotonic() + _RETRY_S
            return [Stalled(str(error))] * len(requests)
        if chunks.ndim != 3 or chunks.shape[::2] != (len(requests), len(policy.spec.action)):
            raise InputError(
                f"the policy must return chunks of shape "
                f"({len(requests)}, ticks, {len(policy.spec.action)}), not {chunks.shape}"
            )
        return [
            ChunkReply(request.chunk, chunk.tolist(), len(requests))
            for request, chunk in zip(requests, chunks, strict=True)
        ]

    def _describe(self, message: Message) -> Description:
        if not isinstance(message, Describe):
            raise InputError(f"this is an inference worker, which does not take {type(message).__name__}")
        require_protocol(message.protocol)
        return Description(self._policy.spec, self._policy.version, self._policy.timing)
