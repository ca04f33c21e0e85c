"""A starting policy from simulation, by the method that the recipe calls for."""

from pathlib import Path

from robot_rl.jobs import pretrain_bc
from robot_rl.recipes.schema import Recipe


def pretrain(recipe: Recipe, out: str | Path) -> Path:
    """By reinforcement if the recipe has `[worlds]`, else by imitation. `out` becomes the bundle."""
    if not recipe.worlds.name:
        return pretrain_bc.pretrain(recipe, Path(out))
    from robot_rl.jobs.pretrain_rl import pretrain_in_worlds  # Only this job needs RSL-RL.

    return pretrain_in_worlds(recipe, Path(out))
