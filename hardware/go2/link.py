"""The actor's end of the commander: it starts that process, commands it and keeps its newest report."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from threading import Thread

import msgspec

from robot_rl.core.errors import InputError, LinkError, unknown
from robot_rl.hardware.go2.messages import (
    MAX_BYTES,
    CommanderRefusal,
    DriverCommand,
    Lower,
    MotorLimits,
    Report,
)

_CYCLONE = "0.10.2"
_GRACE = 30
"""Seconds that the commander gets to start, and to lay the robot down."""


class CommanderLink:
    """Owns the child process that drives the motors, and lays the robot down when it is closed."""

    def __init__(self, interface: str, limits: MotorLimits) -> None:
        if interface not in (present := [name for _, name in socket.if_nameindex()]):
            raise unknown("network interface", interface, present)
        _require_cyclone()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        found = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "robot_rl.hardware.go2.commander", interface, _json(limits)],
                stdin=theirs.fileno(),
                stdout=2,
                env=os.environ | found | {"OMP_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C reaches only the actor, which has the robot lie down.
            )
        self._report: Report | None = None
        self._refusal = ""
        self._receiver = Thread(target=self._receive, name="go2 reports", daemon=True)
        self._receiver.start()
        try:
            if not any(self.watch(limits.timeout + _GRACE)):
                raise LinkError("the Go2's commander did not start")
        except BaseException:
            self._process.kill()  # It has sent nothing yet.
            self.close()
            raise

    @property
    def report(self) -> Report:
        assert self._report
        return self._report

    @property
    def alive(self) -> bool:
        return self._receiver.is_alive()

    def send(self, command: DriverCommand) -> None:
        """Never blocks. A command that is lost leaves the commander in silence, which it answers safely."""
        with suppress(OSError):
            self._socket.send(msgspec.msgpack.encode(command), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

    def watch(self, seconds: float) -> Iterator[Report]:
        """The newest report, again and again for so long. Raises if the commander leaves."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not self.alive:
                if self._refusal:
                    raise InputError(self._refusal)
                raise LinkError(f"the Go2's commander ended with exit status {self._process.wait()}")
            if self._report:
                yield self._report
            time.sleep(0.01)

    def close(self) -> None:
        self.send(Lower())
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)
        self._process.kill()
        self._process.wait()
        self._receiver.join()
        self._socket.close()

    def _receive(self) -> None:
        decoder = msgspec.msgpack.Decoder(Report | CommanderRefusal)
        while True:
            try:
                data = self._socket.recv(MAX_BYTES)
            except ConnectionResetError:  # It left a command unread. What it sent before can still be read.
                continue
            if not data:
                return
            if isinstance(news := decoder.decode(data), CommanderRefusal):
                self._refusal = news.reason
            else:
                self._report = news


def _require_cyclone() -> None:
    try:
        found = version("cyclonedds")
    except PackageNotFoundError:
        found = "none"
    if found != _CYCLONE:
        raise InputError(
            f"the Go2 needs cyclonedds {_CYCLONE}, which it runs itself, and {found} is installed; "
            "in a checkout, run: make go2"
        )


def _json(limits: MotorLimits) -> str:
    return msgspec.json.encode(limits).decode()
