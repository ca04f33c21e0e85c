"""A starting policy from simulation, by the method that the recipe calls for."""

from pathlib import Path

from robot_rl.recipes import pretraining
from robot_rl.recipes.config import Recipe


def pretrain(recipe: Recipe, out: str | Path) -> Path:
    """By reinforcement if the recipe has `[worlds]`, else by imitation. `out` becomes the bundle."""
    if not recipe.worlds.name:
        return pretraining.pretrain(recipe, Path(out))
    from robot_rl.recipes.simulating import pretrain_in_worlds  # Only this job needs RSL-RL.

    return pretrain_in_worlds(recipe, Path(out))
