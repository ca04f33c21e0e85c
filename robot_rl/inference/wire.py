"""A query as it crosses the socket, and back again unchanged."""

from typing import cast

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Observation, Query, Timing
from robot_rl.transport.messages import ChunkRequest, PackedObservation


def pack(chunk: int, query: Query) -> ChunkRequest:
    """The request refers to the query's frames, and does not copy them."""
    moments = [_packed(seen) for seen in (*query.earlier, query.observation)]
    committed = None if query.committed is None else query.committed.tolist()
    instruction, future = query.observation.instruction, query.future_state.tolist()
    return ChunkRequest(chunk, moments, instruction, future, query.lead, committed, query.frozen)


def unpack(request: ChunkRequest, spec: RobotSpec, timing: Timing) -> Query:
    if len(request.moments) != timing.history + 1:
        raise InputError(f"the policy needs {timing.history + 1} observations, not {len(request.moments)}")
    if {len(request.future_state), *(len(packed.state) for packed in request.moments)} != {len(spec.state)}:
        raise InputError(f"the state must have {len(spec.state)} numbers")
    committed = None
    if request.committed is not None:
        if {len(action) for action in request.committed} != {len(spec.action)}:
            raise InputError(f"each committed action must have {len(spec.action)} numbers")
        committed = np.array(request.committed, np.float32)
    *earlier, observation = (_observation(packed, request.instruction, spec) for packed in request.moments)
    future = np.array(request.future_state, np.float32)
    return Query(observation, future, request.lead, tuple(earlier), committed, request.frozen)


def _packed(seen: Observation) -> PackedObservation:
    pixels = {name: cast(bytes, image.ravel().data) for name, image in seen.images.items()}
    return PackedObservation(pixels, seen.state.tolist())


def _observation(packed: PackedObservation, instruction: str, spec: RobotSpec) -> Observation:
    images = {}
    for camera in spec.cameras:
        raw = np.frombuffer(packed.pixels.get(camera.name, b""), np.uint8)
        if raw.size != camera.height * camera.width * 3:
            raise InputError(f"the {camera.name} frame must be RGB, {camera.width} by {camera.height}")
        images[camera.name] = raw.reshape(camera.height, camera.width, 3)
    return Observation(images, np.array(packed.state, np.float32), instruction, captured_at=0.0)
