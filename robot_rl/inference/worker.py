"""The inference worker: answers chunk requests with a frozen policy, as many at once as are waiting."""

from collections.abc import Sequence

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Policy
from robot_rl.inference.wire import unpack
from robot_rl.transport.messages import (
    ChunkReply,
    ChunkRequest,
    Describe,
    Description,
    Message,
    Refusal,
    require_protocol,
)


class InferenceWorker:
    """Answers the waiting requests of several actors with one batched call of the base policy."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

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

    def _chunks(self, requests: Sequence[ChunkRequest]) -> list[ChunkReply]:
        policy = self._policy
        chunks = policy.predict([unpack(request, policy.spec, policy.timing) for request in requests])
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
