"""Classes named in a recipe, as `package.module:Class`."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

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
    parameters = list(signature.parameters.values())[len(args) :]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        names = [parameter.name for parameter in parameters]
        for key in options.keys() - names:
            raise unknown(f"option of {name}", key, names)
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from error
    return cls(*args, **options)
