"""The public surface, a line for each thing that a user's program can depend on.

python -m tests.released.surface
"""

import argparse
import dataclasses
import inspect
import pkgutil
import re
import typing
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from robot_rl import api
from robot_rl.cli.arguments import _parser
from robot_rl.recipes.loader import _keys
from robot_rl.recipes.schema import Recipe, find_bundle

ROOT = Path(__file__).parents[2]
OPTIONS = {
    "DirectFranka": "robot_rl.hardware.franka.direct:DirectConfig",
    "RosFranka": "robot_rl.hardware.ros.franka_wire:RosConfig",
    "DirectJointFranka": "robot_rl.hardware.franka.direct_config:DirectJointConfig",
    "RosJointFranka": "robot_rl.hardware.ros.franka_wire:RosJointConfig",
    "LeRobotRobot": "robot_rl.hardware.lerobot_robot:_Options",
}
"""The classes that take `**options`, and what they read them into."""
UNWRITTEN = (
    "robot_rl.reward_models.vlm:PromptedVLM",
    "robot_rl.reward_models.lerobot_reward:LeRobotReward",
    "robot_rl.reward_models.progress:ProgressModel",
    "robot_rl.policies.loading:load_vla",
    "robot_rl.console.takeover:Browser",
)
"""Those that the docs name in short, and the defaults."""


def parameters(callable_):
    """Positions count too, so each line has its own."""
    given = [each for each in inspect.signature(callable_).parameters.values() if each.name != "self"]
    for position, each in enumerate(given):
        yield f"{position} {each.name}{'' if each.default is each.empty else ', optional'}"


def python():
    for name in api.__all__:
        thing = getattr(api, name)
        yield f"api {name}"
        if typing.Protocol in getattr(thing, "__bases__", ()):
            for member in thing.__protocol_attrs__:
                method = getattr(thing, member, None)
                names = ", ".join(list(inspect.signature(method).parameters)[1:]) if method else None
                yield f"api {name}.{member}" + ("" if names is None else f"({names})")
        elif not (inspect.isclass(thing) and issubclass(thing, Exception)):
            yield from (f"api {name} {each}" for each in parameters(thing))
        if inspect.isfunction(thing):
            result = inspect.signature(thing).return_annotation
            if dataclasses.is_dataclass(result):
                yield from (f"api {name} -> {field.name}" for field in dataclasses.fields(result))
            elif result is not Recipe and hasattr(result, "__struct_fields__"):
                yield from (f"api {name} -> {field}" for field in result.__struct_fields__)


def commands(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from commands(child)
        elif action.dest != "help":
            word = action.option_strings[0] if action.option_strings else action.dest.upper()
            yield f"{parser.prog} {word}{', required' * action.required}"


def keys(kind):
    return (key for key, _ in _keys(msgspec.inspect.type_info(kind)))


def classes():
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("robot_rl/recipes/*.toml"), *ROOT.glob("examples/*.toml")]
    named = {name for file in files for name in re.findall(r"robot_rl\.[\w.]+:\w+", file.read_text())}
    for name in named.union(UNWRITTEN):
        yield f"class {name}"
        if reader := OPTIONS.get(name.partition(":")[2]):
            options = keys(pkgutil.resolve_name(reader))
        else:
            options = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
            given = ("clock", "robot", "bundle", "count", "backend", "seed")
            options = (o.name for o in options if o.kind is not o.VAR_KEYWORD and o.name not in given)
        yield from (f"class {name} {option}" for option in options)


def recipes():
    yield from (f"key {key}" for key in keys(Recipe) if key != "auto")
    yield from (f"recipe {file.stem}" for file in ROOT.glob("robot_rl/recipes/*.toml"))
    for folder in ROOT.glob("robot_rl/recipes/bundles/*"):
        for name, part in find_bundle(f"shipped:{folder.name}").parts.items():
            yield f"shipped:{folder.name} {name} {part.version}"


def launch_files():
    for file in ROOT.glob("launch/*.launch.xml"):
        yield from (f"launch {file.name} {arg.get('name')}" for arg in ElementTree.parse(file).findall("arg"))


def surface():
    return {*python(), *commands(_parser()), *classes(), *recipes(), *launch_files()}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
