"""The cost of an update and of a transition, beside LeRobot's SAC, in one process and on one thread.

    python -m benchmarks.beside_lerobot

Both draw batches of 256 from their replay, have two layers of 256, and update the policy on every step.
LeRobot first widens the state to 256 numbers, so ours is also timed with an input as wide. The camera job has
the twin's frames at 128 pixels, and LeRobot's ResNet-10 is built with random weights.
"""

import json
import time
from collections.abc import Callable, Iterator
from itertools import pairwise, repeat
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.gaussian_actor.configuration_gaussian_actor import GaussianActorConfig
from lerobot.policies.gaussian_actor.modeling_gaussian_actor import GaussianActorPolicy
from lerobot.rl.algorithms.sac.configuration_sac import SACAlgorithmConfig
from lerobot.rl.algorithms.sac.sac_algorithm import SACAlgorithm
from lerobot.rl.buffer import ReplayBuffer, random_shift
from lerobot.transport.utils import transitions_to_bytes
from msgspec.structs import replace
from transformers import ResNetConfig, ResNetModel

from robot_rl.core.clock import LockstepClock
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Images
from robot_rl.data.bundle import Bundle
from robot_rl.data.frames import encode_frames
from robot_rl.policies.fast_path.encoders import load_encoder
from robot_rl.policies.fast_path.resnet import RESNET, resnet_part
from robot_rl.policies.normaliser import Normaliser
from robot_rl.policies.parts import ResidualConfig
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.recipes.loader import load_recipe
from robot_rl.rl.agent import Agent
from robot_rl.rl.config import LearnerConfig
from robot_rl.rl.replay import ReplayBuffer as OurReplayBuffer
from robot_rl.rl.targets import ReturnConfig
from robot_rl.sim.cameras import SimCameras
from robot_rl.transport.messages import TickReport, encode
from tests.fakes import make_tick

BATCH, WIDTH, PIXELS, TICKS = 256, 256, 128, 300


def state_inputs(spec: RobotSpec) -> int:
    """The residual's inputs other than the features."""
    return Normaliser(spec).state_size + len(spec.action)


def episode() -> tuple[RobotSpec, list[Images]]:
    """The scripted expert's frames on the twin."""
    robot, frames = load_recipe("pick").robot(LockstepClock()), []
    cameras = SimCameras(robot._cell.model, PIXELS)
    for _ in range(25):
        frames.append(cameras.render(robot._cell.data))
        robot.command(robot.task.expert(robot.truth(), robot.observe().state))
    return robot.spec, frames


def transitions(frames: list[Images]) -> Iterator[dict[str, Any]]:
    """As LeRobot's actor makes them: a tick's next state is the following one's state, and is sent once."""
    states = [
        {f"observation.images.{k}": torch.tensor(v).permute(2, 0, 1)[None] / 255 for k, v in images.items()}
        | {"observation.state": torch.randn(1, 8)}
        for images in frames
    ]
    for state, following in pairwise(states):
        yield {
            **{"state": state, "action": torch.rand(1, 4), "reward": 0.0, "next_state": following},
            **{"done": False, "truncated": False},
        }


def theirs(frames: list[Images], critics: int, encoder: str | None) -> tuple[Callable[[], object], float]:
    """An update, and the bytes that replay has for a transition."""
    made = list(transitions(frames if encoder else [{}] * len(frames)))
    kinds = {3: FeatureType.VISUAL, 1: FeatureType.STATE}
    inputs = {k: PolicyFeature(kinds[v.ndim - 1], tuple(v.shape[1:])) for k, v in made[0]["state"].items()}
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (4,))}
    config = GaussianActorConfig(input_features=inputs, output_features=outputs, vision_encoder_name=encoder)
    sac = SACAlgorithmConfig.from_policy_config(config)
    sac.num_critics, sac.num_subsample_critics = critics, 2 if critics > 2 else None
    algorithm = SACAlgorithm(GaussianActorPolicy(config), sac)
    algorithm.make_optimizers_and_scheduler()
    replay = ReplayBuffer(TICKS, "cpu", list(inputs), optimize_memory=True)
    replay.image_augmentation_function = random_shift  # As it is, without the minute of compiling.
    for number in range(TICKS):
        replay.add(**made[number % len(made)])
    batches = map(replay.sample, repeat(BATCH))
    return lambda: algorithm.update(batches), sum(rows.nbytes for rows in replay.states.values()) / TICKS


def ours(spec: RobotSpec, critics: int, features: int) -> tuple[Callable[[], object], float]:
    policy = ResidualPolicy(ResidualConfig(hidden=WIDTH), features + state_inputs(spec), len(spec.action))
    config = LearnerConfig(warm_up_updates=0, batch_size=BATCH, critics=critics, hidden=WIDTH, policy_every=1)
    agent, replay, rng = (
        Agent(policy, config),
        OurReplayBuffer(policy.inputs, policy.actions, 0),
        np.random.default_rng(0),
    )
    rows = [replay.add(0, rng.random(policy.inputs), rng.random(4), False, False) for _ in range(TICKS)]
    replay.label(np.array(rows), 0.5, False)
    embedding = 2 * 4 * features
    return lambda: agent.update(
        replay.sample(BATCH, ReturnConfig(4, 0.95, 0.5, 0.5))
    ), replay._rows.itemsize + embedding


def milliseconds(update: Callable[[], object]) -> float:
    began = time.perf_counter()
    update()
    return 1000 * (time.perf_counter() - began)


def compare(job: str, rounds: int, **updates: Callable[[], object]) -> None:
    """In turns, so that both meet the same load."""
    times = [{name: milliseconds(update) for name, update in updates.items()} for _ in range(rounds + 1)][1:]
    figures = {name: round(median(each[name] for each in times), 1) for name in updates}
    print(json.dumps({"job": job, **figures, "times": round(figures["lerobot"] / figures["ours"], 1)}))


def tick_bytes(frames: list[Images], features: int) -> float:
    sizes = {"features": features, "state": 8, "base": 4, "residual": 4, "executed": 4}
    filled = make_tick(**{name: [0.1] * size for name, size in sizes.items()})
    return mean(len(encode(TickReport(replace(filled, frames=encode_frames(each))))) for each in frames)


if __name__ == "__main__":
    torch.set_num_threads(1)
    robot, shown = episode()
    for members in (2, 10):
        wide = WIDTH - state_inputs(robot)
        pair = {"lerobot": theirs(shown, members, None)[0], "ours": ours(robot, members, 0)[0]}
        compare(f"state, {members} critics", 40, **pair, ours_widened=ours(robot, members, wide)[0])
    with TemporaryDirectory() as folder:
        shape = {"hidden_sizes": [64, 128, 256, 512], "depths": [1] * 4, "layer_type": "basic"}
        ResNetModel(ResNetConfig(**shape)).save_pretrained(folder)
        size = load_encoder(Bundle(robot, {"encoder": resnet_part(RESNET, robot)})).size
        (their_update, their_row), (our_update, our_row) = theirs(shown, 2, folder), ours(robot, 2, size)
    compare("two cameras, 2 critics", 3, lerobot=their_update, ours=our_update)
    sent = len(transitions_to_bytes(list(transitions(shown)))) / (len(shown) - 1)
    print(json.dumps({"job": "wire bytes", "lerobot": round(sent), "ours": round(tick_bytes(shown, size))}))
    print(json.dumps({"job": "replay bytes", "lerobot": round(their_row), "ours": our_row}))
