"""Setting a robot up in the console: its cameras, workspace and reset pose, saved as a recipe."""

from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from robot_rl.actor.cropping import CamerasConfig
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.core.compare import first_difference
from robot_rl.core.errors import InputError
from robot_rl.data.files import write_atomically
from robot_rl.data.run import RunFolder
from robot_rl.jobs.setup_editor import POSE_OPTIONS, RecipeEditor
from robot_rl.recipes.loader import dump_recipe, load_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.runtime.robot import open_runtime
from robot_rl.runtime.runs import require_absent
from robot_rl.runtime.session import Session


def set_up(recipe: Recipe, out: Path) -> Path:
    """Until the operator finishes. Each change is saved at once, to the recipe whose path is returned."""
    file = out.resolve() / "recipe.toml"
    if RunFolder(file.parent).store.exists():
        raise InputError(f"{file.parent} holds a run or a recording; choose another --out")
    if file.exists():
        recipe = _reopened(file, recipe)
    else:
        require_absent(file.with_name("references"))
    # The operator sees whole frames, and may drive out of the old box to mark a larger one.
    free = replace(
        recipe,
        clock="realtime",
        cameras=CamerasConfig(),
        safety=replace(recipe.safety, workspace={}),
        actor=replace(recipe.actor, max_ticks=10**9),
    )
    with open_runtime(free, policy=False) as runtime, closing(recipe.teleop(runtime.robot)) as teleop:
        session = Session(runtime, "Set-up", teleop)
        if not session.attended:
            raise InputError("set-up needs a person; add --teleop browser")
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists() and file.read_bytes() != dump_recipe(load_recipe(file)):  # It was edited by hand.
            write_atomically(file.with_suffix(".toml.bak"), file.read_bytes())
        session.panel.on_setup = RecipeEditor(runtime.robot, runtime.console, recipe, file).follow
        actor = Actor(free.actor, free.safety, runtime.view, runtime.clock, None)
        while not runtime.console.stopped:
            session.run(actor, Episode(0, recipe.seed, demonstration=True))
    return file


def _reopened(file: Path, given: Recipe) -> Recipe:
    """The set-up in `file` goes on, if `given` is that recipe or the one that it was made from."""
    saved = replace(load_recipe(file), teleop=given.teleop, clock=given.clock, console=given.console)
    if difference := first_difference(_untouched(saved), _untouched(given)):
        key, old, new = difference
        raise InputError(
            f"{file} has {key} = {old!r}, not {new!r}; to go on with it, give it as the recipe, "
            "or else choose another --out"
        )
    return saved


def _untouched(recipe: Recipe) -> Any:
    """All that set-up does not write."""
    options = {key: value for key, value in recipe.robot.options.items() if key not in POSE_OPTIONS}
    robot, safety = replace(recipe.robot, options=options), replace(recipe.safety, workspace={})
    return msgspec.to_builtins(replace(recipe, robot=robot, safety=safety, cameras=CamerasConfig()))
