"""Bundles: trained networks and the robot they fit, as safetensors and JSON. See docs/formats.md."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import msgspec
import safetensors.numpy

from robot_rl.core.errors import InputError
from robot_rl.core.limits import MAX_CONFIG_BYTES
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.data.arrays import read_arrays
from robot_rl.data.files import require_format, write_atomically, write_json

FORMAT = 1
_MANIFEST = "bundle.json"
_WEIGHTS = re.compile(r"^[a-z_]+-[0-9a-f]{12}(\.safetensors)?$")


class Damaged(InputError):
    """A bundle's files are cut short, changed or missing."""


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


@dataclass(frozen=True)
class FolderPart:
    """A network that another library reads from a folder of its own files."""

    kind: str
    config: dict[str, Any]
    folder: Path

    @cached_property
    def version(self) -> str:
        """Reads every file, which takes seconds for a large model."""
        digest = hashlib.sha256()
        for path in self._files():
            with path.open("rb") as file:
                digest.update(path.relative_to(self.folder).as_posix().encode())
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:12]

    def require_whole(self) -> None:
        if _WEIGHTS.match(self.folder.name) and self.version not in self.folder.name:
            raise InputError(f"{self.folder} is damaged: its content does not match the hash in its name")

    def copy_to(self, target: Path) -> None:
        with TemporaryDirectory(".partial", ".", target.parent) as scratch:
            for path in self._files():
                copy = Path(scratch, target.name, path.relative_to(self.folder))
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
                with copy.open("rb") as file:
                    os.fsync(file.fileno())
            Path(scratch, target.name).rename(target)

    def _files(self) -> list[Path]:
        """Without hidden ones, such as a clone's history or a file manager's notes."""
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return sorted(p for p in paths if not any(n[0] == "." for n in p.relative_to(self.folder).parts))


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
    """Trained networks by name, with the spec of the robot that they fit, saved together in a folder."""

    spec: RobotSpec
    parts: Mapping[str, Part | FolderPart]

    def save(self, folder: Path) -> None:
        """Weight files are named by content and the manifest goes last, so a save is all or nothing."""
        folder.mkdir(parents=True, exist_ok=True)
        entries = {}
        for name, part in self.parts.items():
            path = folder / f"{name}-{part.version}"
            if isinstance(part, Part):
                write_atomically(path := path.with_suffix(".safetensors"), part.content)
            elif not path.exists():
                part.copy_to(path)
            entries[name] = _Entry(part.kind, part.config, path.name)
        write_json(folder / _MANIFEST, _Manifest(FORMAT, self.spec, entries))
        current = {entry.file for entry in entries.values()}
        for path in folder.iterdir():
            if _WEIGHTS.match(path.name.removesuffix(".partial")) and path.name not in current:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / _MANIFEST).is_file()

    @staticmethod
    def load(folder: Path) -> "Bundle":
        path = folder / _MANIFEST
        if not Bundle.exists(folder):
            raise InputError(f"{folder} is not a bundle: it has no {_MANIFEST}")
        try:
            if path.stat().st_size > MAX_CONFIG_BYTES:
                raise Damaged(f"{path} is larger than a manifest may be ({MAX_CONFIG_BYTES} bytes)")
            text = path.read_text("utf-8-sig")
            require_format(path, msgspec.json.decode(text, type=_Header).format, FORMAT)
            manifest = msgspec.json.decode(text, type=_Manifest)
            parts: dict[str, Part | FolderPart] = {}
            for name, entry in manifest.parts.items():
                path = folder / entry.file
                if path.is_dir():
                    parts[name] = FolderPart(entry.kind, entry.config, path)
                    continue
                content = path.read_bytes()
                if _digest(content) not in entry.file:
                    raise Damaged(f"{path} is damaged: its content does not match the hash in its name")
                parts[name] = Part(entry.kind, entry.config, read_arrays(content))
        except (OSError, UnicodeError, msgspec.DecodeError, RecursionError) as error:
            raise Damaged(f"cannot read {path}: {error}") from error
        return Bundle(manifest.robot, parts)

    def kind(self, name: str) -> str:
        if name not in self.parts:
            raise InputError(f"the bundle has no {name}; it has {', '.join(self.parts) or 'nothing'}")
        return self.parts[name].kind

    def part[Config](self, name: str, kind: str, config: type[Config]) -> tuple[Part, Config]:
        """The part called `name`, which must be of `kind`, with its settings as a `config`."""
        return self._checked(name, kind, Part, config)

    def folder_part[Config](self, name: str, kind: str, config: type[Config]) -> tuple[FolderPart, Config]:
        part, settings = self._checked(name, kind, FolderPart, config)
        part.require_whole()
        return part, settings

    def _checked[P, Config](
        self, name: str, kind: str, form: type[P], config: type[Config]
    ) -> tuple[P, Config]:
        found, part = self.kind(name), self.parts[name]
        if found != kind or not isinstance(part, form):
            raise InputError(f"the bundle's {name} is a {found!r}, where a {kind!r} is needed")
        try:
            return part, msgspec.convert(self.parts[name].config, config)
        except msgspec.ValidationError as error:
            raise InputError(f"the bundle's {name}: {error}") from error
