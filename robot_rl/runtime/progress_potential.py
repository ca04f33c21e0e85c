"""A trained progress model as a dense reward in parallel worlds, as in VLA-RL."""

from pathlib import Path

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Embedder
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Observation
from robot_rl.data.bundle import Bundle
from robot_rl.recipes.schema import Recipe
from robot_rl.reward_models.loading import reward_of, spec_of

_WEIGHT = 0.5
"""λ, beside a reward of 1 for a success."""


class ProgressPotential:
    """Progress is a potential Φ, taken from the frames of each request, so it cannot be farmed."""

    def __init__(self, recipe: Recipe, spec: RobotSpec) -> None:
        trained = Bundle.load(Path(recipe.posttrain.reward_model))
        for camera in set(spec_of(trained).cameras) - set(spec.cameras):
            size = f"{camera.width} by {camera.height}"
            raise InputError(
                f"the reward model needs a camera {camera.name!r} of {size}, which the worlds lack"
            )
        self._model = reward_of(trained, recipe.device)
        self._gamma = recipe.posttrain.gamma
        self._embedders: dict[int, Embedder] = {}

    def __call__(self, world: int, seen: Observation, first: bool) -> float:
        if first:
            self._embedders[world] = self._model.watch(seen.images, seen.instruction)
        return float(self._model.score(self._embedders[world](seen.images)[None])[0][0])

    def shaping(self, potentials: Array, next_potentials: Array, continues: Array) -> Array:
        """λ (γ c Φ′ − Φ), where c is 0 at an episode's end."""
        return _WEIGHT * (self._gamma * continues * next_potentials - potentials)
