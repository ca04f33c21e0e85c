"""The loggers that a recipe asks for."""

from contextlib import closing
from importlib.util import find_spec

import msgspec

from robot_rl.core.errors import InputError
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.loader import dump_recipe
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.metrics import Logger, Metrics
from robot_rl.reporting.tensorboard import TensorBoardWriter


def require_loggers(recipe: Recipe) -> None:
    """Refuse a logger that could not start. Ask before moving the robot, if the learner starts later."""
    if not recipe.log.wandb:
        return
    if not find_spec("wandb"):
        raise InputError("log.wandb needs W&B; in a checkout, run: pip install -c constraints.txt '.[wandb]'")
    from robot_rl.reporting.wandb import require_login

    require_login(recipe.log.wandb)


def open_metrics(recipe: Recipe, run: RunFolder) -> Metrics:
    require_loggers(recipe)
    loggers: list[Logger] = [TensorBoardWriter(run.tensorboard)]
    if recipe.log.wandb:
        from robot_rl.reporting.wandb import WandbLogger

        with closing(EpisodeStore(run.store)) as store:
            run_id = store.identity()  # A run that is resumed or moved keeps it, and a copy gets its own.
        loggers.append(
            WandbLogger(recipe.log.wandb, run_id, run.root, msgspec.toml.decode(dump_recipe(recipe)))
        )
    return Metrics(loggers)
