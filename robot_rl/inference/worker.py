"""The inference worker: answers chunk requests with a frozen policy."""

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Policy
from robot_rl.core.types import Observation
from robot_rl.transport.messages import ChunkReply, ChunkRequest, Describe, Description, Message
from robot_rl.transport.sockets import require_protocol


class InferenceWorker:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def respond(self, client: bytes, message: Message) -> Message:
        policy = self._policy
        match message:
            case Describe():
                require_protocol(message.protocol)
                return Description(policy.spec, policy.version, policy.trained_delay)
            case ChunkRequest():
                future = np.array(message.future_state, np.float32)
                return ChunkReply(message.chunk, policy.predict(self._observation(message), future).tolist())
        raise InputError(f"this is an inference worker, which does not take {type(message).__name__}")

    def _observation(self, request: ChunkRequest) -> Observation:
        spec = self._policy.spec
        if not len(request.state) == len(request.future_state) == len(spec.state):
            raise InputError(f"the state must have {len(spec.state)} numbers")
        images = {}
        for camera in spec.cameras:
            raw = np.frombuffer(request.pixels.get(camera.name, b""), np.uint8)
            if raw.size != camera.height * camera.width * 3:
                raise InputError(f"the {camera.name} frame must be RGB, {camera.width} by {camera.height}")
            images[camera.name] = raw.reshape(camera.height, camera.width, 3)
        return Observation(images, np.array(request.state, np.float32), request.instruction, captured_at=0.0)
