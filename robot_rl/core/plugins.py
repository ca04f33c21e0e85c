"""Classes named in a recipe, as `package.module:Class`."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

import msgspec

from robot_rl.core.errors import InputError, unknown


def load_class(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the class {name!r}: {error}") from error


def construct(name: str, *args: Any, options: Mapping[str, Any]) -> Any:
    """Call the class with `args`, then `options` by keyword. A misspelt option names the right one."""
    cls = load_class(name)
    signature = inspect.signature(cls)
    parameters = dict(list(signature.parameters.items())[len(args) :])
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for key, value in options.items():
        if key not in parameters and not open_ended:
            raise unknown(f"option of {name}", key, parameters)
        if key in parameters and (kind := parameters[key].annotation) in (bool, int, float, str):
            try:
                msgspec.convert(value, kind)
            except msgspec.ValidationError as error:
                raise InputError(f"option {key!r} of {name}: {error}") from error
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from error
    return cls(*args, **options)


def read_options[T: msgspec.Struct](kind: type[T], given: Mapping[str, Any], noun: str, place: str) -> T:
    """An error calls an unknown key a `noun`, and a bad value one of `place`."""
    for key in given.keys() - set(kind.__struct_fields__):
        raise unknown(noun, key, kind.__struct_fields__)
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {str(error).replace('`$.', '`')}") from error
