"""CURVE keys on disk: a folder for the servers, with its list of allowed actors, and one for each actor."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import zmq

from robot_rl.core.errors import InputError
from robot_rl.core.limits import MAX_CONFIG_BYTES, ActorName

SERVER = "server"
_KEY, _ALLOWED = "key.toml", "allowed.toml"
_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_log = logging.getLogger(__name__)

_Z85 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}\Z")]


class Key(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One party's secret CURVE key, with the public key by which it knows the servers."""

    format: Literal[1]
    name: ActorName
    secret: _Z85
    server: _Z85
    """The servers' public key."""


class _List(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    actors: dict[ActorName, _Z85] = {}


def read_key(folder: Path) -> Key:
    key = _read(folder / _KEY, Key)
    try:
        public_key(key), zmq.curve_public(key.server.encode())
    except (zmq.ZMQError, ValueError) as error:
        raise InputError(f"{folder / _KEY} is damaged: it holds no CURVE key") from error
    return key


def public_key(key: Key) -> str:
    return zmq.curve_public(key.secret.encode()).decode()


class Allowed:
    """The list is read again when it changes, so that an actor is let in or shut out without a restart."""

    def __init__(self, folder: Path) -> None:
        if (name := read_key(folder).name) != SERVER:
            raise InputError(
                f"{folder} holds the key of the actor {name!r}; a server needs the folder {SERVER}"
            )
        self._path = folder / _ALLOWED
        self._known = self._stamp(), self._names()

    def name(self, public: str) -> str | None:
        """Whose key this is. A list that cannot be read allows nobody."""
        stamp, names = self._known
        if stamp != (now := self._stamp()):
            try:
                names = self._names()
            except InputError as error:
                names = {}
                _log.warning("no actor is allowed until this is mended: %s", error)
            self._known = now, names
        return names.get(public)

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_ctime_ns, status.st_size

    def _names(self) -> dict[str, str]:
        return {public: name for name, public in _read(self._path, _List).actors.items()}


def make_keys(out: Path, actors: Sequence[str]) -> dict[str, Path]:
    """Add what `out` lacks, and never replace a key. Returns the folder of the servers and of each actor."""
    for name in actors:
        if name == SERVER or not _NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a key: use up to 64 letters, digits and _.-, but not {SERVER!r}"
            )
    server, allowed = _key(out / SERVER, None), out / SERVER / _ALLOWED
    listed = _read(allowed, _List).actors if allowed.exists() else {}
    listed |= {name: public_key(_key(out / name, server.server)) for name in actors}
    _write(allowed, _List(1, listed))
    return {name: out / name for name in (SERVER, *actors)}


def _key(folder: Path, server: str | None) -> Key:
    if not (folder / _KEY).exists():
        public, secret = (half.decode() for half in zmq.curve_keypair())
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _write(folder / _KEY, Key(1, folder.name, secret, server or public))
    key = read_key(folder)
    if (key.name, key.server) != (folder.name, server or key.server):
        raise InputError(f"{folder} holds a key for another name or another server; move it away")
    return key


def _read[Content](path: Path, kind: type[Content]) -> Content:
    if not path.is_file():
        raise InputError(
            f"{path.parent} has no {path.name}; link.keys names one of the folders that `keys` made"
        )
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is larger than a key file may be ({MAX_CONFIG_BYTES} bytes)")
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=kind)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _write(path: Path, content: object) -> None:
    draft = path.with_suffix(".partial")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.toml.encode(content))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
