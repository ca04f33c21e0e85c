"""Bundles: trained networks and the robot they fit, as safetensors and JSON. See docs/formats.md."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import safetensors
import safetensors.numpy

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.data.files import require_format, write_atomically, write_json

FORMAT = 1
_MANIFEST = "bundle.json"
_WEIGHTS = re.compile(r"^[a-z_]+-[0-9a-f]{12}\.safetensors$")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@dataclass(frozen=True)
class Part:
    """One network: which kind it is, the settings that shape it, and its weights."""

    kind: str
    config: dict[str, Any]
    weights: Mapping[str, Array]

    @cached_property
    def content(self) -> bytes:
        return safetensors.numpy.save(dict(self.weights))

    @cached_property
    def version(self) -> str:
        return _digest(self.content)


class _Entry(msgspec.Struct):
    kind: str
    config: dict[str, Any]
    file: Annotated[str, msgspec.Meta(pattern=_WEIGHTS.pattern)]


class _Header(msgspec.Struct):
    format: int


class _Manifest(_Header):
    robot: RobotSpec
    parts: dict[str, _Entry]


@dataclass(frozen=True)
class Bundle:
    spec: RobotSpec
    parts: Mapping[str, Part]

    def save(self, folder: Path) -> None:
        """Weight files are named by content and the manifest goes last, so a save is all or nothing."""
        folder.mkdir(parents=True, exist_ok=True)
        entries = {}
        for name, part in self.parts.items():
            entries[name] = _Entry(part.kind, part.config, f"{name}-{part.version}.safetensors")
            write_atomically(folder / entries[name].file, part.content)
        write_json(folder / _MANIFEST, _Manifest(FORMAT, self.spec, entries))
        current = {entry.file for entry in entries.values()}
        for path in folder.iterdir():
            if _WEIGHTS.match(path.name) and path.name not in current:
                path.unlink()

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / _MANIFEST).is_file()

    @staticmethod
    def load(folder: Path) -> "Bundle":
        path = folder / _MANIFEST
        if not Bundle.exists(folder):
            raise InputError(f"{folder} is not a bundle: it has no {_MANIFEST}")
        try:
            text = path.read_text("utf-8-sig")
            require_format(path, msgspec.json.decode(text, type=_Header).format, FORMAT)
            manifest = msgspec.json.decode(text, type=_Manifest)
            parts = {}
            for name, entry in manifest.parts.items():
                path = folder / entry.file
                content = path.read_bytes()
                if _digest(content) not in entry.file:
                    raise InputError(f"{path} is damaged: its content does not match the hash in its name")
                parts[name] = Part(entry.kind, entry.config, safetensors.numpy.load(content))
        except (OSError, UnicodeError, msgspec.DecodeError, safetensors.SafetensorError) as error:
            raise InputError(f"cannot read {path}: {error}") from error
        return Bundle(manifest.robot, parts)

    def part[Config](self, name: str, kind: str, config: type[Config]) -> tuple[Part, Config]:
        """The part called `name`, which must be of `kind`, with its settings as a `config`."""
        if name not in self.parts:
            raise InputError(f"the bundle has no {name}; it has {', '.join(self.parts) or 'nothing'}")
        part = self.parts[name]
        if part.kind != kind:
            raise InputError(f"the bundle's {name} is a {part.kind!r}, where a {kind!r} is needed")
        try:
            return part, msgspec.convert(part.config, config)
        except msgspec.ValidationError as error:
            raise InputError(f"the bundle's {name}: {error}") from error
