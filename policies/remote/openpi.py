"""A client of openpi's policy server, which runs pi0, pi0-FAST and pi0.5: MessagePack over a WebSocket."""

import logging
import socket
import time
from contextlib import ExitStack, suppress
from threading import Timer
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.plugins import read_options
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Query
from robot_rl.data.bundle import Bundle
from robot_rl.policies.remote.arrays import MAX_REPLY_BYTES, as_openpi, decode, encode, read_array
from robot_rl.policies.remote.mapping import ActionColumns, Key, StateVector, leaves
from robot_rl.policies.remote.policy import RemoteOptions, RemotePolicy, Side, too_slow

_QUIET = logging.Logger(__name__, logging.CRITICAL)
"""At the debug level, websockets would log the header that holds the API key."""


class OpenPiOptions(RemoteOptions, frozen=True):
    """The defaults are those of openpi's template for fine-tuning on a robot of one's own."""

    size: tuple[Side, Side] | None = (224, 224)
    pad: bool = True
    channels_first: bool = False


class OpenPi(RemotePolicy):
    """Replies have no ids, so a connection is dropped with any request that fails, and a late one is lost."""

    def __init__(self, bundle: Bundle, **options: Any) -> None:
        spec, given = bundle.spec, read_options(OpenPiOptions, options, "option of OpenPi", "policy.options")
        _require_address(given.address)
        super().__init__(spec, given, "openpi", "OPENPI_API_KEY")
        cameras = _usual_cameras(spec) if given.cameras is None else given.cameras
        state = {"observation/state": [c.name for c in spec.state]} if given.state is None else given.state
        self._cameras = {key: self._camera(name) for key, name in leaves(cameras)}
        self._state = {
            key: StateVector(spec, vector, f"policy.options.state.{'.'.join(key)}")
            for key, vector in leaves(state)
        }
        self._actions = ActionColumns(spec, {"actions": given.actions or [c.name for c in spec.action]})
        self._axes = (2, 0, 1) if given.channels_first else (0, 1, 2)
        self._connection: ClientConnection | None = None
        self._open = ExitStack()
        with ExitStack() as undo:
            undo.callback(self.close)
            self._begin()
            undo.pop_all()

    def close(self) -> None:
        if self._connection:
            _cut(self._connection)  # A closing handshake would wait for a server that has stalled.
        self._connection = None
        self._open.close()

    def _ask(self, query: Query, timeout: float) -> dict[str, Array]:
        seen = query.observation
        request: dict[str, Any] = {"prompt": seen.instruction}
        for key, camera in self._cameras.items():
            _put(request, key, self._frame(seen, camera).transpose(self._axes))
        for key, vector in self._state.items():
            _put(request, key, vector(query.future_state))
        try:
            reply = decode(self._exchange(encode(request, as_openpi), timeout))
        except LinkError:
            self.close()
            raise
        if not (isinstance(reply, dict) and "actions" in reply):
            raise LinkError("sent a reply without 'actions'")
        return {"actions": read_array(reply["actions"], "actions")}

    def _exchange(self, request: bytes, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        try:
            greeted, connection = bool(self._connection), self._connection or self._connect()
            # `send` has no timeout, and blocks once a frozen server's buffers are full.
            alarm = Timer(deadline - time.monotonic(), _cut, [connection])
            alarm.start()
            try:
                if not greeted:
                    connection.recv()  # Its metadata.
                connection.send(request)
                reply = connection.recv()
            finally:
                alarm.cancel()
        except (OSError, WebSocketException, ValueError) as error:
            if time.monotonic() >= deadline:
                raise too_slow(timeout) from error
            trouble = "lost its connection" if isinstance(error, ConnectionClosed) else "cannot be reached"
            raise LinkError(f"{trouble}: {error}") from error
        if isinstance(reply, str):  # A traceback, whose last line names the error.
            raise LinkError(f"sent an error: {reply.strip().rpartition('\n')[2]}")
        return reply

    def _connect(self) -> ClientConnection:
        opening = connect(
            self._options.address,
            additional_headers={"Authorization": f"Api-Key {self._token}"} if self._token else None,
            proxy=None,
            compression=None,
            open_timeout=self._options.timeout,
            ping_interval=None,  # The server answers no ping while it computes.
            max_size=MAX_REPLY_BYTES,
            logger=_QUIET,
        )
        self._connection = self._open.enter_context(opening)
        return self._connection


def _cut(connection: ClientConnection) -> None:
    with suppress(OSError):
        connection.socket.shutdown(socket.SHUT_RDWR)


def _put(request: dict[str, Any], key: Key, value: Array) -> None:
    for name in key[:-1]:
        request = request.setdefault(name, {})
        if not isinstance(request, dict):
            break
    if not isinstance(request, dict) or key[-1] in request:
        raise InputError(f"policy.options gives the key {'.'.join(key)!r} two meanings")
    request[key[-1]] = value


def _require_address(address: str) -> None:
    if "@" in address:
        raise InputError("a run stores policy.options.address, so give the password as OPENPI_API_KEY")
    try:
        parse_uri(address)
    except (InvalidURI, ValueError) as error:
        raise InputError(f"{address!r} is not an address of the form ws://HOST:PORT") from error


def _usual_cameras(spec: RobotSpec) -> dict[str, str]:
    names = [camera.name for camera in spec.cameras]
    keys = {"observation/wrist_image" if "wrist" in name else "observation/image": name for name in names}
    if len(keys) < len(names):
        raise InputError(f"set policy.options.cameras to say which key gets which of {', '.join(names)}")
    return keys
