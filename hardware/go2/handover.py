"""Taking the motors from the robot's built-in controller. Two controllers at once make them twitch."""

import json
import time
from collections.abc import Callable, Generator, Iterator

from robot_rl.core.errors import InputError
from robot_rl.hardware.go2.bus import Bus, take
from robot_rl.hardware.go2.idl import (
    Request,
    RequestHeader,
    RequestIdentity,
    RequestLease,
    RequestPolicy,
    Response,
)

_CHECK_MODE, _RELEASE_MODE, _STAND_DOWN = 1001, 1003, 1005
_AGAIN = 0.5
"""Seconds before a request is repeated. One that is sent before discovery is over is lost."""


class Handover:
    """Has the built-in controller lay the robot down and release the motors, without ever blocking."""

    def __init__(self, bus: Bus, timeout: float) -> None:
        self._switcher, self._sport = _Service(bus, "motion_switcher"), _Service(bus, "sport")
        self._timeout = timeout

    def __call__(self, lying: Callable[[], bool], contested: Callable[[], bool]) -> Iterator[None]:
        """Yields whenever it has to wait, and ends once the motors are free."""
        switcher, sport, timeout = self._switcher, self._sport, self._timeout
        if mode := (yield from _mode(switcher, timeout)):
            # Released while it stands, the robot would drop.
            for due in _waiting(timeout):
                if lying():
                    break
                if due:
                    sport.ask(_STAND_DOWN)
                yield
            else:
                raise InputError("the Go2 did not lie down when asked; lay it down with the remote")
            for due in _waiting(timeout):
                if due:
                    if not (yield from _mode(switcher, timeout)):
                        break
                    switcher.ask(_RELEASE_MODE)
                yield
            else:
                raise InputError(f"the Go2's built-in controller {mode!r} is still active, though released")
        for _ in _waiting(timeout):
            if not contested():
                return
            yield
        raise InputError("another program sends LowCmd to the Go2; stop it")


class _Service:
    def __init__(self, bus: Bus, name: str) -> None:
        self._responses = bus.reader(f"rt/api/{name}/response", Response, depth=16)
        self._requests = bus.writer(f"rt/api/{name}/request", Request)

    def ask(self, api: int) -> RequestIdentity:
        identity = RequestIdentity(time.monotonic_ns(), api)
        header = RequestHeader(identity, RequestLease(0), RequestPolicy(0, False))
        self._requests.write(Request(header, "{}", []))
        return identity

    def answer(self, asked: list[RequestIdentity]) -> Response | None:
        """Every client is sent every response."""
        return next((each for each in take(self._responses, 16) if each.header.identity in asked), None)


def _mode(switcher: _Service, timeout: float) -> Generator[None, None, str]:
    """The name of the built-in controller that is active, or an empty one."""
    asked, trouble = [], "does not answer"
    for due in _waiting(timeout):
        if due:
            asked.append(switcher.ask(_CHECK_MODE))
        if response := switcher.answer(asked):
            if not response.header.status.code and (name := _name(response.data)) is not None:
                return name
            trouble = f"answers {response.data[:80]!r} with code {response.header.status.code}"
        yield
    raise InputError(f"the Go2's motion_switcher {trouble}, so its built-in controller may be active")


def _name(data: str) -> str | None:
    try:
        name = json.loads(data)["name"]
    except (ValueError, LookupError, TypeError):
        return None
    return name if isinstance(name, str) else None


def _waiting(timeout: float) -> Iterator[bool]:
    """Says each time whether a request is due, until the time is up."""
    began = due = time.monotonic()
    while (now := time.monotonic()) - began < timeout:
        if asking := now >= due:
            due = now + _AGAIN
        yield asking
