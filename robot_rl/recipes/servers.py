"""The two servers, the inference worker and the learner, put together from a recipe."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event

import torch

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import StateReward
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.inference.worker import InferenceWorker
from robot_rl.learner.embedding import Watcher
from robot_rl.learner.experience import Experience
from robot_rl.learner.labelling import Labeller
from robot_rl.learner.reception import Reception
from robot_rl.learner.scoring import Scorer
from robot_rl.learner.seeing import Seeing
from robot_rl.learner.service import Learner, RewardSchedule
from robot_rl.policies.encoders.fitted import FittedConfig, FittedEncoder
from robot_rl.policies.loading import FITTED, fitted_part, load_corrector, load_fitted
from robot_rl.recipes.config import BLANK, BUNDLES_POLICY, Recipe
from robot_rl.recipes.defaults import derive, from_spec
from robot_rl.recipes.runs import claim_run, settled
from robot_rl.reward_models.shaping import DoneGuard
from robot_rl.rl.agent import Agent
from robot_rl.transport.sockets import Server

_IDLE = 0.1
"""Seconds between looks at the stop event."""
_TOGETHER = 1024
"""Waiting reports that are served before the next update: a fleet's ticks come first."""


def serve_policy(recipe: Recipe, address: str, ready: Callable[[str], None], stop: Event) -> None:
    with closing(Server(address, recipe.link.keys)) as server:
        worker = InferenceWorker(recipe.policy(recipe.load_bundle()))
        ready(server.address)
        while not stop.is_set():
            server.answer_together(
                lambda asked: worker.respond([message for _, message in asked]), _IDLE, recipe.serve.max_batch
            )


def serve_learner(
    recipe: Recipe,
    out: Path,
    address: str,
    ready: Callable[[str], None],
    stop: Event,
    watchers: Sequence[Watcher] = (),
) -> None:
    torch.set_num_threads(1)  # Networks this small gain nothing from more, and the actor needs a core.
    with closing(Server(address, recipe.link.keys)) as server, open_learner(recipe, out, watchers) as learner:
        ready(server.address)
        while not stop.is_set():
            server.answer_together(learner.respond_together, 0.0 if learner.work() else _IDLE, _TOGETHER)


@contextmanager
def open_learner(recipe: Recipe, out: Path, watchers: Sequence[Watcher] = ()) -> Iterator[Reception]:
    torch.manual_seed(recipe.seed)
    run = RunFolder(out)
    given = recipe = settled(run, recipe)
    start = bundle = recipe.load_bundle()
    if fits := recipe.fits_encoder(start):
        recipe = recipe.filled(from_spec(start.spec))
        if FITTED not in start.parts:
            encoder = FittedEncoder(
                start.spec, FittedConfig(recipe.encoder.pixels, reach=recipe.residual.scale)
            )
            bundle = Bundle(start.spec, {**start.parts, FITTED: fitted_part(encoder)})
    corrector, practice = load_corrector(bundle, recipe.residual), recipe.practice
    experience = Experience(bundle.spec, corrector, recipe.seed, recipe.help.replay)
    labeller = _labeller(recipe, bundle, experience, watchers)
    cloned = recipe.policy.name == BUNDLES_POLICY and recipe.bundle in (BLANK, str(run.base.resolve()))
    seeing = Seeing(recipe.encoder, experience, load_fitted(bundle), recipe.seed, cloned) if fits else None
    schedule = RewardSchedule(
        practice.demonstrations, practice.refit_every, practice.shaping, recipe.done.record
    )
    agent, defaults = Agent(corrector.policy, recipe.learner), partial(derive, given, start.spec, fits)
    with claim_run(run, given):
        learner = Learner(recipe.learner, schedule, start, agent, experience, labeller, seeing, run, defaults)
        with closing(learner):
            yield Reception(learner, recipe.learner.publish_every)


def _labeller(
    recipe: Recipe, bundle: Bundle, experience: Experience, watchers: Sequence[Watcher]
) -> Labeller | Scorer:
    guard = DoneGuard(bundle.spec, recipe.done.threshold, recipe.done.frames, recipe.done.state)
    reward = recipe.reward(bundle)
    if isinstance(reward, StateReward):
        if watchers:
            raise InputError("a reward of the state needs no reward workers")
        return Scorer(experience, reward)
    if not recipe.practice.demonstrations:
        raise InputError("a learned reward needs practice.demonstrations of at least 1")
    return Labeller(bundle, experience, reward, recipe.reward, guard, recipe.learner.reuse_features, watchers)
