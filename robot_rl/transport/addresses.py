"""Which addresses a socket may use."""

import ipaddress
import re

from robot_rl.core.errors import InputError

PRIVATE = "ipc://"
"""Of a child process's socket. It lies in a folder that only its user can open, so it takes no keys."""
_TCP = re.compile(r"tcp://(?P<host>\*|[\w.-]+):(?P<port>\d{1,5})", re.ASCII)


def require_address(address: str, keys: str) -> None:
    """Without the folder of `keys`, a socket stays on this machine."""
    if address.startswith(PRIVATE):
        return
    host = require_tcp(address, "127.0.0.1")
    if not (keys or _is_loopback(host)):
        raise InputError(
            f"{address} is not loopback (127.0.0.1), so it needs keys: "
            "make them with `robot-rl keys`, and name this machine's folder in link.keys"
        )


def require_tcp(address: str, example: str = "HOST") -> str:
    """Returns the host."""
    parts = _TCP.fullmatch(address)
    if not parts or int(parts["port"]) > 65535:
        raise InputError(f"{address!r} is not an address of the form tcp://{example}:PORT")
    return parts["host"]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        return False
