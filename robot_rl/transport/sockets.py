"""Typed messages over ZeroMQ: a server that many clients talk to."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import count
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils.monitor import recv_monitor_message

from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.limits import MAX_MESSAGE_BYTES
from robot_rl.core.threads import step_aside
from robot_rl.transport.addresses import PRIVATE, require_address
from robot_rl.transport.keys import Allowed, public_key, read_key
from robot_rl.transport.messages import Join, Message, Refusal, Stalled, decode, encode

_log = logging.getLogger(__name__)
_HEARTBEAT_MS, _DEAD_MS = 1000, 5000
"""ZeroMQ's own thread answers heartbeats, so a busy peer stays connected and a frozen one does not."""
_DOMAIN = "robot-rl"
_monitors = count()


class Interruption(LinkError):
    """The connection was lost, and with it every unanswered request. A new one awaits its handshake."""


class Stall(Interruption):
    """As an `Interruption`, but the server is there, and says why it takes nothing for now."""

    def __init__(self, peer: str, reason: str) -> None:
        super().__init__(f"{peer} {reason}")
        self.reason = reason


def _open(context: zmq.Context[zmq.Socket[bytes]], kind: int) -> zmq.Socket[bytes]:
    socket = context.socket(kind)
    socket.linger = 0  # Delivery is confirmed by replies, not by closing.
    socket.maxmsgsize = MAX_MESSAGE_BYTES
    socket.heartbeat_ivl = _HEARTBEAT_MS
    socket.heartbeat_timeout = socket.handshake_ivl = _DEAD_MS
    return socket


@cache
def _client_context(process: int) -> zmq.Context[zmq.Socket[bytes]]:
    """Its threads copy a message out once the sender's tick has ended, and do not cut into that.

    They start with the first socket, and are scheduled like the thread that opens it. A forked
    `process` has a context of its own.
    """
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
    with ThreadPoolExecutor(1, initializer=step_aside) as thread:
        thread.submit(lambda: context.socket(zmq.PAIR).close()).result()
    return context


def ask_once(address: str, request: bytes, timeout: float, connecting: float) -> bytes:
    """Another program's REP server. The socket is new, so it can get no earlier request's late reply."""
    with _open(_client_context(os.getpid()), zmq.REQ) as socket:
        socket.immediate, socket.sndtimeo = True, round(1000 * connecting)
        try:
            socket.connect(address)
            socket.send(request)
        except zmq.ZMQError as error:
            raise LinkError(f"cannot be reached within {connecting:g} s") from error
        if not socket.poll(round(1000 * timeout)):
            raise TimeoutError
        return socket.recv()


class _Tally:
    """Logs the first ten of a kind of event, and then ever fewer, so that a flood cannot fill a disk."""

    def __init__(self, what: str) -> None:
        self._what, self.count = what, 0

    def add(self, reason: str) -> None:
        self.count += 1
        if self.count <= 10 or self.count.bit_count() == 1:
            _log.warning("refused %s (%d so far): %s", self._what, self.count, reason)


class _Doorman:
    """Asked by ZeroMQ about each connection, before any message passes."""

    def __init__(self, allowed: Allowed) -> None:
        self._allowed, self._refused = allowed, _Tally("a connection")

    def callback(self, domain: str, key: bytes) -> bool:
        if not (known := self._allowed.name(key.decode()) is not None):
            self._refused.add(f"the key {key.decode()} is not on the list of allowed actors")
        return known


class Server:
    """Answers each request with one reply. Port 0 binds a free port, which `address` then names."""

    def __init__(self, address: str, keys: str = "") -> None:
        """With the servers' folder of `keys`, it hears only the actors on that folder's list."""
        require_address(address, keys)
        self._allowed = Allowed(Path(keys)) if keys and not address.startswith(PRIVATE) else None
        self._refused = _Tally("a message")
        with ExitStack() as stack:
            context = stack.enter_context(zmq.Context())  # A context has room for one authenticator.
            if self._allowed:
                authenticator = ThreadAuthenticator(context)
                authenticator.configure_curve_callback(_DOMAIN, _Doorman(self._allowed))
                authenticator.start()
                stack.callback(authenticator.stop)
            self._socket = socket = stack.enter_context(_open(context, zmq.ROUTER))
            if self._allowed:
                socket.curve_secretkey = read_key(Path(keys)).secret.encode()
                socket.curve_server, socket.zap_domain = True, _DOMAIN.encode()
            try:
                socket.bind(address)
            except zmq.ZMQError as error:
                raise InputError(f"cannot listen on {address}: {zmq.strerror(error.errno or 0)}") from error
            self.address = socket.getsockopt_string(zmq.LAST_ENDPOINT)
            self._resources = stack.pop_all()

    @property
    def refused(self) -> int:
        return self._refused.count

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
        self, respond: Callable[[Sequence[tuple[bytes, Message]]], list[Message]], timeout: float, most: int
    ) -> None:
        """Serve up to `most` requests in one call: those already waiting, so a lone one is not delayed."""
        waiting: list[tuple[bytes, Message]] = []
        while len(waiting) < most and self._socket.poll(0 if waiting else round(1000 * timeout)):
            waiting.append(self._receive())
        sound = [request for request in waiting if not isinstance(request[1], Refusal)]
        replies = iter(respond(sound) if sound else ())
        for client, message in waiting:
            self._reply(client, message if isinstance(message, Refusal) else next(replies))

    def _receive(self) -> tuple[bytes, Message]:
        """What does not decode, or is not its sender's to say, comes as its own refusal."""
        client, frame, *more = self._socket.recv_multipart(copy=False)
        try:
            name = self._allowed.name(str(frame.get("User-Id"))) if self._allowed else ""
            if name is None:
                raise InputError("this key is no longer on the list of allowed actors")
            if more:
                raise InputError("not a robot-rl message: it has several frames")
            message = decode(frame.bytes)
            if name and isinstance(message, Join) and message.actor != name:
                raise InputError(f"this key is for actor.name = {name!r}, not {message.actor!r}")
        except InputError as error:
            return client.bytes, Refusal(str(error))
        return client.bytes, message

    def _reply(self, client: bytes, reply: Message) -> None:
        if isinstance(reply, Refusal):
            self._refused.add(reply.reason)
        self._socket.send_multipart([client, encode(reply)])

    def close(self) -> None:
        self._resources.close()


class Client:
    """It connects, and connects again, in the background. Only `wait` and a `poll` with a timeout block."""

    def __init__(self, address: str, peer: str, patience: float, keys: str = "") -> None:
        """`peer` names the server in errors, and `patience` is how many seconds `wait` gives it."""
        require_address(address, keys)
        self._address = address
        self._key = read_key(Path(keys)) if keys and not address.startswith(PRIVATE) else None
        self.peer, self.patience = f"the {peer} at {address}", patience
        self._connect()

    def send(self, message: Message) -> None:
        self.send_frame(encode(message))

    def send_frame(self, frame: bytes) -> None:
        if len(frame) > MAX_MESSAGE_BYTES:
            raise InputError(
                f"a message of {len(frame)} bytes is more than {self.peer} takes ({MAX_MESSAGE_BYTES}); "
                "use fewer or smaller camera frames"
            )
        try:
            self._socket.send(frame, zmq.NOBLOCK, copy=False)
        except zmq.Again:  # ZeroMQ has given the connection up, as the next `poll` will say.
            self._broken = True

    def poll[Reply](self, expected: type[Reply], timeout: float = 0.0) -> Reply | None:
        """Raises `Interruption` once for each connection that is lost."""
        deadline = time.monotonic() + timeout
        while True:
            ready = dict(self._poller.poll(max(0, round(1000 * (deadline - time.monotonic())))))
            self._watch()  # First, so that no reply of a restarted server passes for the old one's.
            if self._socket in ready:
                return self._receive(expected)
            if not ready:
                return None

    def wait[Reply](self, expected: type[Reply]) -> Reply:
        reply = self.poll(expected, self.patience)
        if reply is None:
            raise self.silence()
        return reply

    def ask[Reply](self, message: Message, expected: type[Reply]) -> Reply:
        """For a request that needs no handshake, and does no harm if it is repeated."""
        deadline = time.monotonic() + self.patience
        while (left := deadline - time.monotonic()) > 0:
            self.send(message)
            try:
                if (reply := self.poll(expected, left)) is not None:
                    return reply
            except Interruption:
                continue
        raise self.silence()

    def silence(self) -> LinkError:
        hint = "; it hangs up, as it does unless both sides have keys of one set" * self._rebuffed
        return LinkError(f"{self.peer} did not answer within {self.patience:g} s{hint}")

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close()

    def _connect(self) -> None:
        context = _client_context(os.getpid())
        events = f"inproc://robot-rl-monitor-{next(_monitors)}"
        self._socket = socket = _open(context, zmq.DEALER)
        self._established = self._rebuffed = self._broken = False
        socket.sndhwm = 0  # A send never blocks. Callers keep few requests in flight.
        socket.connect_timeout = 2000  # The kernel would try ever more rarely while a link is down.
        if self._key:
            socket.curve_secretkey = self._key.secret.encode()
            socket.curve_publickey = public_key(self._key).encode()
            socket.curve_serverkey = self._key.server.encode()
        self._monitor = context.socket(zmq.PAIR)
        self._monitor.rcvhwm = 0  # Unread events would otherwise stop ZeroMQ's thread.
        socket.monitor(events, _EVENTS)
        self._monitor.connect(events)
        self._poller = zmq.Poller()
        for each in (socket, self._monitor):
            self._poller.register(each, zmq.POLLIN)
        try:
            socket.connect(self._address)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(
                f"cannot connect to {self._address}: {zmq.strerror(error.errno or 0)}"
            ) from error

    def _reconnect(self) -> None:
        """With a new socket, since the old would hand its queue to a server that has had no handshake."""
        self.close()
        self._connect()

    def _watch(self) -> None:
        while self._monitor.poll(0):
            match recv_monitor_message(self._monitor)["event"]:
                case zmq.EVENT_HANDSHAKE_SUCCEEDED:
                    self._established, self._rebuffed = True, False
                case zmq.EVENT_DISCONNECTED:
                    self._broken |= self._established
                case zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                    raise InputError(f"{self.peer} refused: this key is not on its list of allowed actors")
                case zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
                    raise InputError(
                        f"{self.peer} failed the handshake; give both sides link.keys of one set, or neither"
                    )
                case zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
                    self._rebuffed = True
        if self._broken:
            self._reconnect()
            raise Interruption(f"lost the connection to {self.peer}")

    def _receive[Reply](self, expected: type[Reply]) -> Reply:
        reply = decode(self._socket.recv())
        if isinstance(reply, Refusal):
            raise InputError(f"{self.peer} refused: {reply.reason}")
        if isinstance(reply, Stalled):
            self._reconnect()
            raise Stall(self.peer, reply.reason)
        if not isinstance(reply, expected):
            raise LinkError(f"{self.peer} sent {type(reply).__name__}, not {expected.__name__}")
        return reply


_EVENTS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
