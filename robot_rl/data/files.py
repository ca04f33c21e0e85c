"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import os
from pathlib import Path

import msgspec

from robot_rl.core.errors import InputError


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(path.name + ".partial")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def require_format(path: Path, found: int, supported: int) -> None:
    if found != supported:
        raise InputError(f"{path} has format version {found}, and this robot-rl reads version {supported}")
