"""Starting a run in a folder, or going on with the one that is there."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from robot_rl.core.compare import first_difference
from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle
from robot_rl.data.files import write_atomically
from robot_rl.data.run import RunFolder
from robot_rl.recipes.config import Recipe
from robot_rl.recipes.reading import dump_recipe, load_recipe


def require_resumable(run: RunFolder, recipe: Recipe) -> None:
    """Refuse a recipe under which the run's stored ticks or checkpoint would mean something else."""
    if not run.store.exists():
        require_absent(run.recipe, run.bundle, run.checkpoint)
        return
    was = load_recipe(run.recipe)
    learner = replace(was.learner, critics=recipe.learner.critics, hidden=recipe.learner.hidden)
    fixed = {
        name: getattr(recipe, name) for name in ("bundle", "seed", "robot", "policy", "reward", "residual")
    }
    now = replace(was, learner=learner, **fixed)
    if difference := first_difference(msgspec.to_builtins(was), msgspec.to_builtins(now)):
        key, old, new = difference
        raise InputError(f"{run.root} holds a run with {key} = {old!r}, not {new!r}; choose another --out")
    if Bundle.exists(run.bundle):
        used, given = (b.parts["encoder"].version for b in (Bundle.load(run.bundle), recipe.load_bundle()))
        if used != given:
            raise InputError(
                f"{run.root} holds features of encoder {used}, but {recipe.bundle} now has encoder {given}; "
                "choose another --out"
            )


def require_absent(*paths: Path) -> None:
    for path in filter(Path.exists, paths):
        raise InputError(f"{path} would be overwritten; choose another --out")


def claim_run(run: RunFolder, recipe: Recipe) -> None:
    require_resumable(run, recipe)
    write_atomically(run.recipe, dump_recipe(recipe))
