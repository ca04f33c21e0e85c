"""How the recipe's one `device` reaches a class that it names, such as its reward model."""

import inspect

from msgspec.structs import replace

from robot_rl.core.plugins import load_class
from robot_rl.recipes.schema import Plugin


def on_device[T: Plugin](plugin: T, device: str) -> T:
    """With `device` as an option, if its class has one of that name and the recipe does not set it.

    Under `auto`, each class keeps its own default.
    """
    if device == "auto" or "device" not in inspect.signature(load_class(plugin.name)).parameters:
        return plugin
    return replace(plugin, options={"device": device} | plugin.options)
