"""What the clients share: their options, the first call, and the checks on every reply."""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import msgspec
import numpy as np

from robot_rl.core.bounds import Count, PositiveCount
from robot_rl.core.errors import InputError, LinkError, unknown
from robot_rl.core.limits import MAX_CHUNK_TICKS, MAX_IMAGE_SIDE
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Observation, Query, Timing
from robot_rl.policies.remote.images import resize
from robot_rl.policies.remote.mapping import ActionColumns

_log = logging.getLogger(__name__)
_FIRST_CALL_S = 120.0
"""A server may compile its model during the first call."""
_LONGEST_CAUSE = 400

Side = Annotated[int, msgspec.Meta(ge=1, le=MAX_IMAGE_SIDE)]


class RemoteOptions(msgspec.Struct, frozen=True):
    """The `policy.options` of every client."""

    address: str
    cameras: dict[str, Any] | None = None
    state: dict[str, Any] | None = None
    actions: Any = None
    size: tuple[Side, Side] | None = None
    pad: bool = False
    upside_down: bool = False
    horizon: PositiveCount | None = None
    trained_delay: Count = 0
    timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 5.0


class RemotePolicy(ABC):
    """A `Policy` that asks a server. `predict` raises `LinkError` if that fails, and may be called again.

    Below `predict` and `_begin`, the text of a `LinkError` leaves out its subject, which is the server.
    """

    timing: Timing
    _actions: ActionColumns

    def __init__(self, spec: RobotSpec, options: RemoteOptions, maker: str, token_variable: str) -> None:
        self.spec, self.version, self._options = spec, maker.lower(), options
        self._peer = f"the {maker} server at {options.address}"
        self._token = os.environ.get(token_variable, "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise InputError(f"{token_variable} must be printable ASCII")

    def predict(self, queries: Sequence[Query]) -> Array:
        """One call for each query. The server gets the state in which the chunk will start."""
        with self._naming_the_server(LinkError):
            return np.stack([self._chunk(query) for query in queries])

    @abstractmethod
    def _ask(self, query: Query, timeout: float) -> Mapping[str, Array]:
        """The server's arrays, by the keys of `_actions`. Each should be of shape (ticks, columns)."""

    def _begin(self, history: int = 0) -> None:
        """A first call, before the robot moves, tries the mapping and tells how long a chunk is."""
        options, spec = self._options, self.spec
        state = np.array([(c.low + c.high) / 2 for c in spec.state], np.float32)
        images = {c.name: np.full((c.height, c.width, 3), 128, np.uint8) for c in spec.cameras}
        seen, began = Observation(images, state, "do nothing", 0.0), time.monotonic()
        with self._naming_the_server(InputError):
            arrays = self._ask(Query(seen, state, 0, (seen,) * history), max(_FIRST_CALL_S, options.timeout))
            self._ticks = self._checked_length(arrays)
            self._actions.require_in_range(arrays)
        if (horizon := options.horizon or (self._ticks + 1) // 2) > self._ticks:
            raise InputError(f"policy.options.horizon is {horizon}, but a chunk has {self._ticks} actions")
        self.timing = Timing(horizon, options.trained_delay, history)
        _log.info("Asked %s: a chunk of %d in %.2f s", self._peer, self._ticks, time.monotonic() - began)

    def _chunk(self, query: Query) -> Array:
        arrays = self._ask(query, self._options.timeout)
        if (ticks := self._checked_length(arrays)) != self._ticks:
            raise LinkError(f"sent a chunk of {ticks} actions, where its first had {self._ticks}")
        chunk = self._actions.chunk(arrays, query.future_state)
        if not np.isfinite(chunk).all():
            raise LinkError("sent actions that are too large to be commands")
        return chunk

    def _checked_length(self, arrays: Mapping[str, Array]) -> int:
        for key, width in self._actions.widths.items():
            shape = arrays[key].shape
            if len(shape) != 2 or shape[1] != width:
                raise LinkError(
                    f"sent {key!r} of shape {shape}, and policy.options.actions describes (ticks, {width})"
                )
            if not np.isfinite(arrays[key]).all():
                raise LinkError(f"sent {key!r} with numbers that are not finite")
        ticks, *others = lengths = sorted({len(array) for array in arrays.values()})
        if others or not 1 <= ticks <= MAX_CHUNK_TICKS:
            raise LinkError(f"sent chunks of length {lengths}, not of one from 1 to {MAX_CHUNK_TICKS}")
        return ticks

    def _camera(self, name: object) -> str:
        if name not in (names := [camera.name for camera in self.spec.cameras]):
            raise unknown("camera in policy.options.cameras", str(name), names)
        return str(name)

    def _frame(self, seen: Observation, camera: str) -> Array:
        frame, options = seen.images[camera], self._options
        frame = frame[::-1, ::-1] if options.upside_down else frame
        return resize(frame, *options.size, options.pad) if options.size else frame

    @contextmanager
    def _naming_the_server(self, kind: type[Exception]) -> Iterator[None]:
        """A server's words reach the log short and on one line, and without the token if they quote it."""
        try:
            yield
        except LinkError as error:
            cause = str(error).replace(self._token, "***") if self._token else str(error)
            cause = "".join(letter if letter.isprintable() else " " for letter in cause[:_LONGEST_CAUSE])
            raise kind(f"{self._peer} {cause}") from None


def too_slow(timeout: float) -> LinkError:
    return LinkError(f"did not answer within {timeout:g} s")
