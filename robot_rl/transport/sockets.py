"""Typed messages over ZeroMQ: a server that many clients talk to. The only module that imports zmq."""

import ipaddress
import logging
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

import msgspec
import zmq

from robot_rl.core.errors import InputError, LinkError
from robot_rl.transport.messages import PROTOCOL, Message, Refusal, decode, encode

MAX_MESSAGE_BYTES = 64 * 2**20
_log = logging.getLogger(__name__)


def require_loopback(address: str) -> None:
    """The sockets have no authentication, so they stay on this machine."""
    try:
        parts = urlsplit(address)
        loopback = ipaddress.IPv4Address(parts.hostname).is_loopback
        if parts.scheme != "tcp" or parts.port is None:
            raise ValueError(address)
    except ValueError as error:
        raise InputError(f"{address!r} is not an address of the form tcp://127.0.0.1:PORT") from error
    if not loopback:
        raise InputError(f"{address} is not loopback; reach another machine through an SSH tunnel")


def require_protocol(version: int) -> None:
    if version != PROTOCOL:
        raise InputError(
            f"the client speaks protocol {version} and the server {PROTOCOL}; install one version"
        )


def _open(kind: int, address: str) -> zmq.Socket[bytes]:
    require_loopback(address)
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.sndhwm = 0  # Queue without limit: a send never blocks and never drops.
    socket.linger = 0  # Delivery is confirmed by replies, not by closing.
    socket.maxmsgsize = MAX_MESSAGE_BYTES
    return socket


class Server:
    """Answers each request with one reply. Port 0 binds a free port, which `address` then names."""

    def __init__(self, address: str) -> None:
        self._socket = _open(zmq.ROUTER, address)
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            self._socket.close()
            raise InputError(f"cannot listen on {address}: {zmq.strerror(error.errno or 0)}") from error
        self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.refused = 0

    def answer(self, respond: Callable[[bytes, Message], Message], timeout: float) -> bool:
        """Serve one request, if one comes within `timeout` seconds. Bad ones are refused and counted."""
        if not self._socket.poll(round(1000 * timeout)):
            return False
        client, message = self._receive()
        try:
            reply = message if isinstance(message, Refusal) else respond(client, message)
        except InputError as error:
            reply = Refusal(str(error))
        self._reply(client, reply)
        return True

    def answer_together(
        self, respond: Callable[[Sequence[Message]], list[Message]], timeout: float, most: int
    ) -> None:
        """Serve up to `most` requests in one call: those already waiting, so a lone one is not delayed."""
        waiting: list[tuple[bytes, Message]] = []
        while len(waiting) < most and self._socket.poll(0 if waiting else round(1000 * timeout)):
            waiting.append(self._receive())
        sound = [message for _, message in waiting if not isinstance(message, Refusal)]
        replies = iter(respond(sound) if sound else ())
        for client, message in waiting:
            self._reply(client, message if isinstance(message, Refusal) else next(replies))

    def _receive(self) -> tuple[bytes, Message]:
        """What does not decode comes as its own refusal."""
        client, *frames = self._socket.recv_multipart()
        try:
            return client, _decode(b"".join(frames))
        except InputError as error:
            return client, Refusal(str(error))

    def _reply(self, client: bytes, reply: Message) -> None:
        if isinstance(reply, Refusal):
            self.refused += 1
            _log.warning("refused a message (%d so far): %s", self.refused, reply.reason)
        self._socket.send_multipart([client, encode(reply)])

    def close(self) -> None:
        self._socket.close()


class Client:
    def __init__(self, address: str, peer: str, patience: float) -> None:
        """`peer` names the server in errors, and `patience` is how many seconds `wait` gives it."""
        self._socket = _open(zmq.DEALER, address)
        self._socket.connect(address)
        self.peer, self.patience = f"the {peer} at {address}", patience

    def send(self, message: Message) -> None:
        self._socket.send(encode(message))

    def poll[Reply](self, expected: type[Reply], timeout: float = 0.0) -> Reply | None:
        if not self._socket.poll(round(1000 * timeout)):
            return None
        reply = _decode(self._socket.recv())
        if isinstance(reply, Refusal):
            raise InputError(f"{self.peer} refused: {reply.reason}")
        if not isinstance(reply, expected):
            raise LinkError(f"{self.peer} sent {type(reply).__name__}, not {expected.__name__}")
        return reply

    def wait[Reply](self, expected: type[Reply]) -> Reply:
        reply = self.poll(expected, self.patience)
        if reply is None:
            raise self.silence()
        return reply

    def silence(self) -> LinkError:
        return LinkError(f"{self.peer} did not answer within {self.patience:g} s")

    def close(self) -> None:
        self._socket.close()


def _decode(frame: bytes) -> Message:
    try:
        return decode(frame)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"not a robot-rl message: {error}") from error
