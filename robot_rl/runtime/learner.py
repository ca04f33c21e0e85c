"""The learner, put together from a recipe."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event

import torch

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import StateReward
from robot_rl.core.threads import use_one_thread
from robot_rl.data.bundle import Bundle
from robot_rl.data.compression import compressing
from robot_rl.data.frame_reader import FrameReader
from robot_rl.data.pictures import PictureCache
from robot_rl.data.run import RunFolder
from robot_rl.learner.embedding import Watcher
from robot_rl.learner.encoder_fitter import EncoderFitter
from robot_rl.learner.episode_buffer import EpisodeBuffer
from robot_rl.learner.labelling import RewardLabeller
from robot_rl.learner.server import LearnerServer
from robot_rl.learner.service import Learner, RewardSchedule
from robot_rl.learner.state_reward import StateRewardLabeller
from robot_rl.policies.devices import Device
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.loading import fitted_part, load_fitted, load_residual
from robot_rl.policies.parts import FITTED, FittedConfig
from robot_rl.recipes.schema import BLANK, BUNDLES_POLICY, Recipe
from robot_rl.reporting.results import withdraw_results
from robot_rl.reward_models.shaping import DoneGuard
from robot_rl.rl.agent import Agent
from robot_rl.runtime.defaults import derive, from_spec
from robot_rl.runtime.loggers import open_metrics
from robot_rl.runtime.runs import claim_run, resumed_recipe
from robot_rl.transport.sockets import Server

_IDLE = 0.1
"""Seconds between looks at the stop event."""
_TOGETHER = 1024
"""Waiting reports that are served before the next update: a fleet's ticks come first."""


def serve_learner(
    recipe: Recipe,
    out: Path,
    address: str,
    ready: Callable[[str], None],
    stop: Event,
    watchers: Sequence[Watcher] = (),
) -> None:
    use_one_thread()
    with closing(Server(address, recipe.link.keys)) as server, open_learner(recipe, out, watchers) as learner:
        ready(server.address)
        while not stop.is_set():
            server.answer_together(learner.respond_together, 0.0 if learner.work() else _IDLE, _TOGETHER)


@contextmanager
def open_learner(recipe: Recipe, out: Path, watchers: Sequence[Watcher] = ()) -> Iterator[LearnerServer]:
    torch.manual_seed(recipe.seed)
    run = RunFolder(out)
    given = recipe = resumed_recipe(run, recipe)
    start = bundle = recipe.load_bundle()
    if fits := recipe.fits_encoder(start):
        recipe = recipe.filled(from_spec(start.spec))
        if FITTED not in start.parts:
            encoder = FittedEncoder(
                start.spec, FittedConfig(recipe.encoder.pixels, reach=recipe.residual.scale)
            )
            bundle = Bundle(start.spec, {**start.parts, FITTED: fitted_part(encoder)})
    controller, practice = load_controller(bundle, recipe.residual), recipe.practice
    buffer = EpisodeBuffer(bundle.spec, controller, recipe.seed, recipe.help.replay)
    device = Device.named(recipe.device)
    labeller = _labeller(recipe, bundle, buffer, FrameReader(run.store), watchers)
    fitter = _fitter(recipe, bundle, buffer, run, device) if fits else None
    schedule = RewardSchedule(
        practice.demonstrations, practice.refit_every, practice.shaping, recipe.done.record
    )
    defaults = partial(derive, given, start.spec, fits)
    agent = Agent(load_residual(bundle, recipe.residual), recipe.learner, device.where)
    with claim_run(run, given), closing(open_metrics(recipe, run)) as metrics:
        withdraw_results(run)
        learner = Learner(
            recipe.learner, schedule, start, agent, buffer, labeller, fitter, run, defaults, metrics
        )
        with closing(learner), compressing(run.store, start.spec):
            yield LearnerServer(learner, recipe.learner.publish_every)


def _fitter(
    recipe: Recipe, bundle: Bundle, buffer: EpisodeBuffer, run: RunFolder, device: Device
) -> EncoderFitter:
    encoder = load_fitted(bundle, device.where)
    cloned = recipe.policy.name == BUNDLES_POLICY and recipe.bundle in (BLANK, str(run.base.resolve()))
    pictures = PictureCache(run, bundle.spec, encoder.config.pixels)
    return EncoderFitter(recipe.encoder, buffer, encoder, recipe.seed, cloned, device, pictures)


def _labeller(
    recipe: Recipe, bundle: Bundle, buffer: EpisodeBuffer, reader: FrameReader, watchers: Sequence[Watcher]
) -> RewardLabeller | StateRewardLabeller:
    guard = DoneGuard(bundle.spec, recipe.done.threshold, recipe.done.frames, recipe.done.state)
    make = recipe.reward.on_device(recipe.device)
    reward = make(bundle)
    if isinstance(reward, StateReward):
        if watchers:
            raise InputError("a reward of the state needs no reward workers")
        return StateRewardLabeller(buffer, reward)
    if not recipe.practice.demonstrations:
        raise InputError("a learned reward needs practice.demonstrations of at least 1")
    return RewardLabeller(
        bundle, buffer, reader, reward, make, guard, recipe.learner.reuse_features, watchers
    )
