"""The critics of a run's last checkpoint, to ask about stored episodes. Nothing here writes to the run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from robot_rl.core.errors import InputError
from robot_rl.core.types import Images, Tick
from robot_rl.data.bundle import Bundle
from robot_rl.data.checkpoints import LEARNER
from robot_rl.data.run import RunFolder
from robot_rl.learner.episode_buffer import EpisodeBuffer
from robot_rl.policies.fast_path.controller import ResidualController, load_controller
from robot_rl.policies.layers import load_weights
from robot_rl.policies.parts import FITTED
from robot_rl.rl.critics import Critics
from robot_rl.runtime.runs import recipe_as_run

type Assessor = Callable[[Tick, Images, float | None], dict[str, float]]
"""From an episode's next tick, its frames and its progress, to its `q` and the critics' `disagreement`."""


@dataclass(frozen=True)
class StoredCritics:
    """Gives the Q that `Learner.assess` would, had the learner resumed from this checkpoint."""

    updates: int
    _critics: Critics
    _controller: ResidualController
    _shaping: float | None
    """None for a reward of the state, which has no progress."""

    def begin_episode(self) -> Assessor:
        """It gives nothing for a tick that the replay buffer steps over, or whose progress is not known."""
        controller = self._controller
        buffer = EpisodeBuffer(controller.encoder.spec, controller, seed=0)

        @torch.inference_mode()
        def assess(tick: Tick, images: Images, progress: float | None) -> dict[str, float]:
            if tick.encoder_version == controller.encoder_version and tick.features:
                features = np.array(tick.features)
            else:
                features = controller.encoder.encode(images, tick.instruction)
            if not buffer.add(tick, features) or (progress is None and self._shaping is not None):
                return {}
            observed, action, _ = buffer.replay.peek(buffer.episodes[tick.actor, tick.episode].rows[-1])
            q = self._critics(torch.tensor(observed)[None], torch.tensor(action)[None])
            # The critics learn a return that shaping has lowered by this much.
            shaping = (self._shaping or 0.0) * (progress or 0.0)
            return {"q": q.mean().item() + shaping, "disagreement": q.std().item()}

        return assess


def load_stored_critics(run: RunFolder) -> StoredCritics:
    """An `InputError` says why the run has none."""
    saved = _last_checkpoint(run)
    weights = saved.part(LEARNER, LEARNER, dict)[0].weights
    if not (updates := int(weights["_updates"])):
        raise InputError("its critics had made no update by the last checkpoint")
    own = {
        key.removeprefix("critics."): array for key, array in weights.items() if key.startswith("critics.")
    }
    critics = Critics(*own["weights.0"].shape)
    load_weights(critics, own)
    # A fitted encoder changes, and these critics read the one that was saved with them.
    name, source = (FITTED, saved) if FITTED in saved.parts else ("encoder", Bundle.load(run.bundle))
    recipe = recipe_as_run(run)
    controller = load_controller(Bundle(saved.spec, {name: source.parts[name]}), recipe.residual)
    return StoredCritics(
        updates, critics, controller, recipe.practice.shaping if "reward" in saved.parts else None
    )


def _last_checkpoint(run: RunFolder) -> Bundle:
    """A live learner may rename `checkpoint/` at any moment, and then `previous/` is whole."""
    causes: list[str] = []
    for folder in filter(Bundle.exists, (run.checkpoint, run.previous, run.best)):
        try:
            return Bundle.load(folder)
        except InputError as error:
            causes.append(str(error))
    raise InputError(causes[0] if causes else "it has no checkpoint")
