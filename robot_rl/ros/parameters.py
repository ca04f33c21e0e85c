"""Each node's parameters, and the recipe that they amount to. An empty one is as good as left out."""

import shlex
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from robot_rl.cli.arguments import parse
from robot_rl.core.errors import InputError
from robot_rl.core.plugins import read_options
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import Recipe

Mode = Literal["practice", "deploy"]
_KEYS = {
    "bundle": "bundle",
    "keys": "link.keys",
    "dry_run": "safety.dry_run",
    "host": "robot.options.host",
    "interface": "robot.options.interface",
}


class Parameters(msgspec.Struct, frozen=True, kw_only=True):
    """What every node is launched with: a recipe, and overrides of its keys."""

    recipe: str
    flags: str = ""
    """Recipe keys, written as on the command line."""

    def load_recipe(self) -> Recipe:
        try:
            words = shlex.split(self.flags)
        except ValueError as error:
            raise InputError(f"the parameter flags: {error}") from error
        arguments, overrides = parse(["actor", self.recipe, "--learner=", *words])
        if arguments.learner or arguments.server:
            raise InputError("learner and server are launch arguments of their own, not flags")
        given = {key: value for name, key in _KEYS.items() if (value := getattr(self, name, None))}
        return load_recipe(self.recipe, overrides | given)


class ActorParameters(Parameters, frozen=True, kw_only=True):
    """The actor node's launch arguments: its bundle, its peers and how to reach its robot."""

    mode: Mode = "practice"
    bundle: str = ""
    keys: str = ""
    learner: str = ""
    server: str = ""
    out: str = ""
    dry_run: bool = False
    host: str = ""
    interface: str = ""


class LearnerParameters(Parameters, frozen=True, kw_only=True):
    """The learner node's launch arguments: the run's folder, and the address to listen on."""

    out: str
    bind: str
    bundle: str = ""
    keys: str = ""


class TwinParameters(Parameters, frozen=True, kw_only=True):
    """The twin node's launch arguments: its task, and whether a scripted operator takes part."""

    task: str = "robot_rl.sim.pick:Pick"
    scripted: bool = False
    mode: Mode = "practice"


def read_parameters[T: Parameters](kind: type[T], given: Mapping[str, Any]) -> T:
    filled = {name: value for name, value in given.items() if value != ""}
    return read_options(kind, filled, "parameter", "the node's parameters")
