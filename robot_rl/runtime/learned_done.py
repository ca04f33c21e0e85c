"""The learned done on the robot's side, for jobs that have no learner to compute it."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Embedder, RewardModel
from robot_rl.core.types import Array, Observation
from robot_rl.data.bundle import Bundle
from robot_rl.policies.parts import FITTED
from robot_rl.recipes.schema import Recipe
from robot_rl.reward_models.numpy_done import NumpyDone
from robot_rl.reward_models.shaping import DoneGuard
from robot_rl.runtime.defaults import from_spec

_FROM_A_FOLDER = "robot_rl.reward_models.loading:load_reward"


def has_done(recipe: Recipe, bundle: Bundle) -> bool:
    return "reward" in bundle.parts or recipe.reward.name == _FROM_A_FOLDER


class LearnedDone:
    """Says whether the task is done, by the same `[done]` rule as the learner.

    The default model reads the features that the residual has just used, and costs the tick next to nothing.
    Any other runs on a thread. In real time, it skips the frames that come while it is busy.
    """

    def __init__(self, recipe: Recipe, bundle: Bundle, features: int) -> None:
        """`features` is the size of the residual's encoder."""
        fitted = FITTED in bundle.parts
        config = (recipe.filled(from_spec(bundle.spec)) if fitted else recipe).done
        self._guard = DoneGuard(bundle.spec, config.threshold, config.frames, config.state)
        self._waits, self._thread = recipe.clock == "lockstep", ThreadPoolExecutor(1, "done")
        part = bundle.part("reward", "reward_model", dict)[0] if "reward" in bundle.parts else None
        default = {"model": "progress", "backbone": FITTED if fitted else "encoder"}
        self._model: NumpyDone | RewardModel
        if part and default.items() <= part.config.items():
            self._model = NumpyDone(part.weights, features)
        else:
            self._model = _load_model(recipe, bundle)
        self.reset()

    def reset(self) -> None:
        """An episode begins."""
        self.done = False
        self.probability: float | None = None
        """The most that the model has held for `done.frames` frames running."""
        self._recent: deque[tuple[float, Array]] = deque(maxlen=self._guard.frames)
        self._embedder: Future[Embedder] | None = None
        self._scoring: Future[tuple[float, Array]] | None = None

    def see(self, observation: Observation, features: Array, held: bool) -> None:
        """Call once a tick. A robot that is `held` shows one frame many times, which is no evidence."""
        model = self._model
        if isinstance(model, NumpyDone):
            if not held:
                self._note(model(features), observation.state)
            return
        if not self._embedder:
            self._embedder = self._thread.submit(model.watch, observation.images, observation.instruction)
        if self._scoring and (self._waits or self._scoring.done()):
            self._note(*self._scoring.result())
            self._scoring = None
        if not (held or self._scoring):
            self._scoring = self._thread.submit(_score, model, self._embedder, observation)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _note(self, probability: float, state: Array) -> None:
        self._recent.append((probability, state))
        if len(self._recent) == self._guard.frames:
            self.probability = max(self.probability or 0.0, min(each for each, _ in self._recent))
        self.done |= bool(self._guard(*map(np.array, zip(*self._recent, strict=True)))[-1])


def _score(model: RewardModel, embedder: Future[Embedder], observation: Observation) -> tuple[float, Array]:
    return float(model.score(embedder.result()(observation.images)[None])[1][0]), observation.state


def _load_model(recipe: Recipe, bundle: Bundle) -> RewardModel:
    part = bundle.parts.get("reward") and bundle.part("reward", "reward_model", dict)[0]
    if not find_spec("torch") and recipe.reward.name.startswith("robot_rl."):
        raise InputError(
            "this done model needs PyTorch, so deploy it from a full installation (make install)"
        )
    if part and part.config.get("model") in ("progress", "one_shot"):
        from robot_rl.reward_models.loading import reward_of

        return reward_of(bundle, recipe.device)
    model = recipe.reward.on_device(recipe.device)(bundle)
    if part:
        if getattr(model, "settings", {}).get("model") != part.config.get("model"):
            raise InputError(
                f"the bundle's done model is not a {recipe.reward.name}; "
                "give the [reward] that it was trained with"
            )
        model.load_weights(part.weights)
    return model
