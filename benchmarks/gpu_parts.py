"""The parts of `make gpu` that run our own networks: each is compared with the CPU, and then timed.

Random numbers are drawn on the CPU, so one seed gives both devices the same weights, batches and noise.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import torch

from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel
from robot_rl.core.types import Array, Images, LabelledEpisode, Observation, Query
from robot_rl.data.bundle import Bundle
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.compact_vla.training import TrainableCompactVLA
from robot_rl.policies.devices import CPU, device_of
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.fast_path.encoders import load_fitted_encoder
from robot_rl.policies.imitation.batches import BatchSampler, Demonstrations
from robot_rl.policies.imitation.trainer import Trainer
from robot_rl.policies.loading import fitted_part, load_fitted, load_vla, vla_bundle
from robot_rl.policies.parts import FITTED, FittedConfig, KeypointConfig, ResidualConfig
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.reward_models.progress import ProgressModel
from robot_rl.rl.agent import Agent
from robot_rl.rl.config import LearnerConfig, LimitConfig
from robot_rl.rl.encoder_dataset import EncoderEpisode
from robot_rl.rl.encoder_training import fit
from robot_rl.rl.replay import ReplayBuffer
from robot_rl.rl.targets import ReturnConfig

type Figures = dict[str, float]

SAME_WEIGHTS, AFTER_TRAINING = 0.01, 0.05
"""Tolerances, as shares of the CPU's largest value. A GPU convolves in TF32, and Adam magnifies the gap."""
_STEPS, _JOINTS, _TICKS = 4, 14, 40


@dataclass(frozen=True)
class Sizes:
    """How much work a part does."""

    cameras: int
    width: int
    height: int
    seconds: float
    """For each timing."""
    fit_steps: int

    def at(self, pixels: int) -> "Sizes":
        """With cameras of a network's own size. Resizing is the CPU's work, and needs OpenCV."""
        return Sizes(self.cameras, pixels, pixels, self.seconds, self.fit_steps)


FULL, SMALL = Sizes(3, 640, 480, 3.0, 100), Sizes(1, 80, 60, 0.0, 2)


def learner(device: torch.device, sizes: Sizes) -> Figures:
    config = LearnerConfig(warm_up_updates=0, limit=LimitConfig(penalty=1))
    inputs, returns = 72, ReturnConfig(config.return_steps, config.gamma, shaping=0.5)

    def start(where: torch.device) -> tuple[Agent, ReplayBuffer]:
        torch.manual_seed(0)
        rng, replay = np.random.default_rng(0), ReplayBuffer(inputs, _JOINTS, 0)
        for row in range(10 * _TICKS):
            episode, seen, action = row // _TICKS, rng.uniform(-1, 1, inputs), rng.uniform(-1, 1, _JOINTS)
            replay.add(episode, seen, action, human=episode < 5, demonstration=episode < 5)
        ticks = np.arange(len(replay)) % _TICKS
        replay.label(np.arange(len(replay)), ticks / _TICKS, ticks == _TICKS - 1)
        return Agent(ResidualPolicy(ResidualConfig(), inputs, _JOINTS), config, where), replay

    def update(agent: Agent, replay: ReplayBuffer) -> Mapping[str, float]:
        return agent.update(replay.sample(config.batch_size, returns))

    def trained(where: torch.device, other: torch.device) -> tuple[Agent, ReplayBuffer, Array]:
        """It starts on the `other` device, and goes on from a checkpoint."""
        (agent, _), (first, replay) = start(where), start(other)
        for _ in range(_STEPS):
            update(first, replay)
        agent.restore(first.checkpoint())
        assert agent.limit
        agent.limit.check(replay.sample(config.batch_size, returns))
        metrics = [value for _ in range(_STEPS) for value in update(agent, replay).values()]
        return agent, replay, np.array([*metrics, *agent.q_stats(*replay.peek(0)[:2])])

    here, there, back = trained(CPU, CPU), trained(device, CPU), trained(CPU, device)
    require_on(device, there[0].policy, there[0].online, there[0].critics, there[0].targets)
    return {
        "losses and Q, gap": gap([there[2], back[2]], here[2], AFTER_TRAINING),
        "updates a second": rate(partial(update, *there[:2]), sizes),
        "updates a second on the CPU": rate(partial(update, *here[:2]), sizes),
    }


def encoder(device: torch.device, sizes: Sizes, pixels: int = 64) -> Figures:
    torch.manual_seed(0)
    sizes = sizes.at(pixels)
    start, (frames, states) = FittedEncoder(robot(sizes), FittedConfig(pixels)), sweep(sizes)
    pictures, actions = np.stack([start.pictures(images) for images in frames]), states + 1
    start.units.measure(states, actions)
    ticks, human = np.arange(_TICKS), np.ones(_TICKS, bool)
    shown = [EncoderEpisode(pictures, ticks, "sweep", states, actions, states, human, True, True)]

    def fitted(where: torch.device, steps: int) -> tuple[FittedEncoder, Mapping[str, float]]:
        return fit(start, shown, steps, where, np.random.default_rng(0), Event())

    (_, wanted), (trained, losses) = fitted(CPU, _STEPS), fitted(device, _STEPS)
    bundle = Bundle(start.spec, {FITTED: fitted_part(trained)})
    loaded, actors = load_fitted(bundle, device), load_fitted_encoder(bundle)
    require_on(device, trained, loaded, loaded.untrained())
    features = np.stack([actors.encode(images, "sweep") for images in frames])
    return {
        "losses, gap": gap(list(losses.values()), list(wanted.values()), AFTER_TRAINING),
        "features against the actor's, gap": gap(
            loaded.encode_all(pictures, "sweep"), features, SAME_WEIGHTS
        ),
        "actions against the actor's, gap": gap(
            loaded.read(features, states)[1], actors.read(features, states)[1], SAME_WEIGHTS
        ),
        "steps a second": sizes.fit_steps * rate(partial(fitted, device, sizes.fit_steps), sizes),
        "ticks encoded a second": _TICKS * rate(partial(loaded.encode_all, pictures, "sweep"), sizes),
    }


def reward_model(device: torch.device, sizes: Sizes) -> Figures:
    torch.manual_seed(0)
    spec, (frames, _) = robot(sizes.at(64)), sweep(sizes.at(64))
    bundle = Bundle(spec, {FITTED: fitted_part(FittedEncoder(spec, FittedConfig()))})

    def made(where: torch.device, steps: int = _STEPS) -> ProgressModel:
        torch.manual_seed(0)
        return ProgressModel(bundle, steps=steps, device=str(where))

    embeddings = np.array(list(map(made(CPU).watch(frames[0], "sweep"), frames)))
    episodes = [LabelledEpisode(embeddings, True, True), LabelledEpisode(embeddings[:10], False, False)]

    def fitted(where: torch.device, steps: int = _STEPS) -> ProgressModel:
        (model := made(where, steps)).fit(episodes)
        return model

    here, there, loaded = fitted(CPU), fitted(device), made(device)
    loaded.load_weights(here.weights())
    require_on(device, there._head)
    return {
        "scores after fitting, gap": gap(there.score(embeddings), here.score(embeddings), AFTER_TRAINING),
        "scores, gap": gap(loaded.score(embeddings), here.score(embeddings), SAME_WEIGHTS),
        "steps a second": sizes.fit_steps * rate(partial(fitted, device, sizes.fit_steps), sizes),
        "ticks scored a second, one at a time": rate(partial(there.score, embeddings[:1]), sizes),
    }


def compact_vla(device: torch.device, sizes: Sizes, flow: bool = False) -> Figures:
    spec, (frames, states), shape = robot(sizes.at(64)), sweep(sizes.at(64)), KeypointConfig(("sweep",))
    cached = np.stack([shape.pictures(spec, images) for images in frames], axis=1)
    cameras, taught = dict(zip(frames[0], cached, strict=True)), np.ones(_TICKS, bool)
    data = Demonstrations(
        cameras, ["sweep"] * _TICKS, states, states + 1, states + 1, taught, ~taught, np.zeros(_TICKS, int)
    )

    def trained(where: torch.device) -> tuple[CompactVLA, Trainer, list[float]]:
        torch.manual_seed(0)
        vla = CompactVLA(KeypointEncoder(spec, shape), VLAConfig(8, 4, flow=flow)).to(where)
        trainable = TrainableCompactVLA(vla, noise=0.03)
        sampler = BatchSampler(data, MotionModel(spec), 4, trainable.ticks)
        trainer = Trainer(trainable, sampler, steps=10_000, batch_size=32, rate=3e-3, seed=0)
        return vla, trainer, [trainer.step()["action_loss"] for _ in range(_STEPS)]

    (_, _, wanted), (vla, trainer, losses) = trained(CPU), trained(device)
    here, there = (load_vla(vla_bundle(vla), str(where)) for where in (CPU, device))
    assert isinstance(there, CompactVLA)
    require_on(device, vla.encoder, vla.head, there.encoder, there.head)
    queries = [Query(Observation(frames[5], states[5], "sweep", 0), states[7])]

    def chunks(policy: Any) -> Array:
        torch.manual_seed(0)
        return policy.predict(queries)

    return {
        "losses, gap": gap(losses, wanted, AFTER_TRAINING),
        "actions, gap": gap(chunks(there), chunks(here), SAME_WEIGHTS),
        "steps a second": rate(trainer.step, sizes),
        "chunks a second": rate(partial(there.predict, queries), sizes),
        "chunks a second on the CPU": rate(partial(here.predict, queries), sizes),
    }


def robot(sizes: Sizes) -> RobotSpec:
    names = [f"joint_{index}" for index in range(_JOINTS)]
    state = tuple(StateChannel(name, "deg", -90, 90) for name in names)
    action = tuple(ActionChannel(name, "deg", -90, 90, "absolute", name) for name in names)
    cameras = tuple(Camera(f"camera_{index}", sizes.width, sizes.height) for index in range(sizes.cameras))
    return RobotSpec("arm", 30, "joint", state, action, cameras)


def sweep(sizes: Sizes) -> tuple[list[Images], Array]:
    """An episode's frames and states. Every joint turns, and a square crosses each picture."""
    rng, side, frames = np.random.default_rng(0), sizes.height // 4, []
    scenes = rng.integers(160, size=(sizes.cameras, sizes.height, sizes.width, 3), dtype=np.uint8)
    for left in np.linspace(0, sizes.width - side, _TICKS).astype(int):
        pictures = scenes.copy()
        pictures[:, side : 2 * side, left : left + side] = 230, 30, 30
        frames.append({f"camera_{index}": picture for index, picture in enumerate(pictures)})
    return frames, np.arange(_TICKS, dtype=np.float32)[:, None].repeat(_JOINTS, axis=1)


def require_on(device: torch.device, *networks: torch.nn.Module) -> None:
    """A network that had stayed on the CPU would agree with it all too well."""
    for network in networks:
        if device_of(network) != device:
            raise AssertionError(f"{type(network).__name__} is on {device_of(network)}, not {device}")


def gap(found: Any, wanted: Any, tolerance: float) -> float:
    """The largest difference, as a share of the largest value `wanted`."""
    share = float(np.abs(np.subtract(found, wanted)).max() / np.abs(wanted).max())
    if not share <= tolerance:
        raise AssertionError(f"the result differs from the CPU's by {share:.3g}, and may by {tolerance}")
    return share


def rate(work: Callable[[], object], sizes: Sizes) -> float:
    """Calls a second. `work` has been warmed up, and ends by reading a result back from its device."""
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - began < sizes.seconds:
        work()
        calls += 1
    return calls / (time.perf_counter() - began)
