"""The process that talks to the robot. It is small, and outlives the actor long enough to damp the motors."""

import gc
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import msgspec
from cyclonedds.pub import DataWriter

from robot_rl.core.errors import InputError
from robot_rl.hardware.go2.bus import Bus, take
from robot_rl.hardware.go2.guard import DAMPED, Guard
from robot_rl.hardware.go2.handover import Handover
from robot_rl.hardware.go2.idl import LowCmd, LowState
from robot_rl.hardware.go2.messages import (
    MAX_BYTES,
    CommanderRefusal,
    DriverCommand,
    MotorLimits,
    Report,
    Sensed,
)
from robot_rl.hardware.go2.wire import low_cmd, sense

_PERIOD = 1 / 250
_FOLDED = -2.3
"""The knees of a robot that lies are bent further than this, in radians."""


class _Commander:
    def __init__(self, actor: socket.socket, interface: str, limits: MotorLimits) -> None:
        self._actor, self._parent, self._limits = actor, os.getppid(), limits
        self._decoder, self._guard = msgspec.msgpack.Decoder(DriverCommand), Guard(limits)
        self._bus = Bus(interface)
        self._states = self._bus.reader("rt/lowstate", LowState)
        self._rivals = self._bus.reader("rt/lowcmd", LowCmd)
        self._sensed = self._find(interface)
        self._signalled, self._now = False, time.monotonic()

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))
        gc.freeze()
        guard, due, taking = self._guard, time.monotonic(), None
        try:
            while not guard.finished(now := time.monotonic()):
                self._now = now
                self._listen(now)
                self._sensed = self._read(now) or self._sensed
                if take(self._rivals):
                    guard.rival(now)
                if drive := guard.step(self._sensed, now):
                    self._commands.write(low_cmd(drive))
                if guard.starting:
                    next(taking := taking or self._take_over(), None)
                else:
                    taking = None
                _tell(self._actor, guard.report(self._sensed))
                due = max(due + _PERIOD, time.monotonic())
                time.sleep(max(0.0, due - time.monotonic()))
        finally:
            if guard.phase != "idle":  # Whatever went wrong here, this is what the robot is left with.
                for _ in range(10):
                    self._commands.write(low_cmd(DAMPED))
                    time.sleep(_PERIOD)

    def _find(self, interface: str) -> Sensed:
        deadline = time.monotonic() + self._limits.timeout
        while (now := time.monotonic()) < deadline and os.getppid() == self._parent:
            if sensed := self._read(now):
                return sensed
            time.sleep(_PERIOD)
        raise InputError(
            f"no Go2 sent a sound LowState on {interface} in {self._limits.timeout:g} s; "
            "check that it is on, and the cable and the interface's address"
        )

    def _read(self, now: float) -> Sensed | None:
        return next((sense(state, now) for state in take(self._states)), None)

    def _listen(self, now: float) -> None:
        # A process that the actor forked keeps the socket open, so its closing is not the only sign.
        gone = self._signalled or os.getppid() != self._parent
        try:
            while not gone and (data := self._actor.recv(MAX_BYTES)):
                self._guard.obey(self._decoder.decode(data), now)
        except BlockingIOError:
            return
        except ConnectionError:
            pass
        self._guard.abandon(now)

    def _take_over(self) -> Iterator[None]:
        """Each time that it is to get up: a robot that was restarted has its own controller back."""

        def lying() -> bool:
            return max(self._sensed.position[2::3]) < _FOLDED and max(map(abs, self._sensed.speed)) < 1

        self._require_fit()
        for _ in self._handover(lying, lambda: self._guard.contested(self._now)):
            yield
            self._require_fit()
        self._guard.take(self._sensed, self._now)

    def _require_fit(self) -> None:
        if reason := self._guard.unfit(self._sensed, self._now):
            raise InputError(f"the Go2 cannot stand up: {reason}")

    # Until the first reset there is no writer of any kind.
    @cached_property
    def _handover(self) -> Handover:
        return Handover(self._bus, self._limits.timeout)

    @cached_property
    def _commands(self) -> DataWriter:
        return self._bus.writer("rt/lowcmd", LowCmd)


def _tell(actor: socket.socket, news: Report | CommanderRefusal) -> None:
    with suppress(BlockingIOError, ConnectionError):
        actor.send(msgspec.msgpack.encode(news))


def _main() -> None:
    interface, limits = sys.argv[1], msgspec.json.decode(sys.argv[2], type=MotorLimits)
    with socket.socket(fileno=0) as actor:
        actor.setblocking(False)
        try:
            _Commander(actor, interface, limits).run()
        except InputError as error:
            _tell(actor, CommanderRefusal(str(error)))
            sys.exit(2)


if __name__ == "__main__":
    _main()
