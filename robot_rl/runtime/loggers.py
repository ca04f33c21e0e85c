"""The loggers that a recipe asks for."""

from robot_rl.data.run import RunFolder
from robot_rl.recipes.schema import Recipe
from robot_rl.reporting.metrics import Metrics
from robot_rl.reporting.tensorboard import TensorBoardWriter


def open_metrics(recipe: Recipe, run: RunFolder) -> Metrics:
    return Metrics([TensorBoardWriter(run.tensorboard)])
