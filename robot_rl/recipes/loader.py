"""Recipes from TOML files and overrides, and back to TOML."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import msgspec.inspect

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.limits import MAX_CONFIG_BYTES
from robot_rl.data.files import require_format
from robot_rl.recipes.schema import AUTO_KEYS, BLANK, BUNDLES_POLICY, FORMAT, SHIPPED, Recipe

_BUILT_IN = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}
_DEFAULT_CLASSES = {
    "teleop": {"class": "robot_rl.console.takeover:Browser"},
    "policy": {"class": BUNDLES_POLICY},
    "reward": {"class": "robot_rl.reward_models.progress:ProgressModel"},
}
_PATHS = (
    "bundle",
    "reward.options.folder",
    "lerobot.encoder",
    "cameras.references",
    "link.keys",
    "link.spool",
    "unattended.recording",
    "posttrain.reward_model",
)
_NOT_PATHS = (SHIPPED, BLANK, "lerobot:")

type Table = dict[str, Any]


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a built-in recipe by name, or a TOML file. `overrides` has dotted keys: `{"actor.delay": 2}`."""
    table = _merge(_DEFAULT_CLASSES, _read(_locate(str(source), Path()), ()))
    # A new class comes first, since it drops the options of the old one.
    for key, value in sorted((overrides or {}).items(), key=lambda item: not item[0].endswith(".class")):
        for name in reversed(key.split(".")):
            value = {name: value}
        table = _merge(table, _anchor(value, Path()))
    known = dict(_keys(msgspec.inspect.type_info(Recipe)))
    del known["auto"]
    _require_known(table, known, "")
    table["auto"] = [key for key in AUTO_KEYS if _take_auto(table, *key.split("."))]
    try:
        return msgspec.convert(table, Recipe)
    except msgspec.ValidationError as error:
        raise InputError(f"recipe {source}: {str(error).replace('`$.', '`')}") from error


def dump_recipe(recipe: Recipe) -> bytes:
    table = msgspec.to_builtins(recipe)
    for section, name in (key.split(".") for key in table.pop("auto") if recipe.leaves(key)):
        table[section][name] = "auto"
    return msgspec.toml.encode(table)


def _take_auto(table: Table, section: str, name: str) -> bool:
    """Whether the key is absent or "auto". It is then absent."""
    keys = table.get(section, {})
    if auto := isinstance(keys, dict) and keys.get(name, "auto") == "auto":
        table[section] = {key: value for key, value in keys.items() if key != name}
    return auto


def _locate(source: str, folder: Path) -> Path:
    path = _BUILT_IN.get(source, folder / Path(source).expanduser())
    if path.is_file():
        return path.resolve()
    if path.suffix or "/" in source:
        raise InputError(f"there is no recipe file {path}")
    raise unknown("recipe", source, _BUILT_IN)


def _read(path: Path, children: tuple[Path, ...]) -> Table:
    if path in children:
        raise InputError(f"{path} extends itself")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is larger than a recipe may be ({MAX_CONFIG_BYTES} bytes)")
    try:
        table = _anchor(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    require_format(path, table.get("format", 1), FORMAT)
    if "extends" not in table:
        return table
    return _merge(_read(_locate(str(table.pop("extends")), path.parent), (*children, path)), table)


def _anchor(table: Table, folder: Path, prefix: str = "") -> Table:
    """Make paths absolute, from the `folder` in which they were written."""
    anchored = dict(table)
    for name, value in table.items():
        key = prefix + name
        if isinstance(value, dict) and any(path.startswith(f"{key}.") for path in _PATHS):
            anchored[name] = _anchor(value, folder, f"{key}.")
        elif (
            key in _PATHS
            and isinstance(value, str | Path)
            and value
            and not str(value).startswith(_NOT_PATHS)
        ):
            try:
                path = (folder / Path(value).expanduser()).resolve()
                anchored[name] = value if key == "lerobot.encoder" and not path.exists() else str(path)
            except (OSError, ValueError, RuntimeError) as error:
                raise InputError(f"{key} is not a path: {error}") from error
    return anchored


def _merge(base: Table, over: Table) -> Table:
    if "class" in base and over.get("class", base["class"]) != base["class"]:
        return over
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both else value
    return merged


def _keys(info: msgspec.inspect.Type, prefix: str = "") -> Iterator[tuple[str, msgspec.inspect.Type]]:
    """Every dotted key of a config, sections included, with its type."""
    for field in getattr(info, "fields", ()):
        yield prefix + field.encode_name, field.type
        yield from _keys(field.type, f"{prefix}{field.encode_name}.")


def _require_known(table: Table, known: Mapping[str, msgspec.inspect.Type], prefix: str) -> None:
    for name, value in table.items():
        key = prefix + name
        match known.get(key):
            case None:
                misplaced = [other for other in known if other.endswith(f".{name}")]
                raise unknown("recipe key", key, misplaced or [*known, "extends"])
            case msgspec.inspect.StructType() if isinstance(value, dict):
                _require_known(value, known, f"{key}.")
            case msgspec.inspect.LiteralType(values=choices) if value not in choices:
                raise InputError(f"{key!r} must be one of {', '.join(map(str, choices))}, not {value!r}")
