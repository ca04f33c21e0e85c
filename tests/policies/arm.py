"""A three-joint arm to put to LeRobot policies, and the answers LeRobot itself gives."""

import functools

import numpy as np
import torch
from lerobot.policies.utils import prepare_observation_for_inference
from msgspec.structs import replace

from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel
from robot_rl.core.types import Observation, Query
from robot_rl.data.bundle import Bundle
from robot_rl.policies.lerobot.checkpoint import Names, lerobot_part
from robot_rl.policies.lerobot.policy import LeRobotPolicy
from tests.policies.checkpoints import (
    ACTION,
    IMAGES,
    STATE,
    act_checkpoint,
    diffusion_checkpoint,
    pi_checkpoint,
    smolvla_checkpoint,
)

JOINTS = ("shoulder", "elbow", "gripper")
ARM = RobotSpec(
    "arm",
    10,
    "base",
    tuple(StateChannel(name, "rad", -1 - i, 2 + 3 * i) for i, name in enumerate(JOINTS)),
    tuple(ActionChannel(name, "rad", -1 - i, 2 + 3 * i, "absolute", name) for i, name in enumerate(JOINTS)),
    (Camera("front", 32, 24), Camera("wrist", 32, 24)),
)
SHUFFLE = [2, 0, 1]
SHUFFLED = replace(
    ARM,
    state=tuple(ARM.state[i] for i in SHUFFLE),
    action=tuple(ARM.action[i] for i in SHUFFLE),
    cameras=ARM.cameras[::-1],
)
LARGER = replace(ARM, cameras=(Camera("front", 64, 40), ARM.cameras[1]))
LONGER = replace(ARM, state=(*ARM.state, StateChannel("force", "N", 0, 9)))
MAKERS = {
    "act": act_checkpoint,
    "diffusion": diffusion_checkpoint,
    "pi05": functools.partial(pi_checkpoint, use_relative_actions=True, action_feature_names=list(JOINTS)),
    "pi0": functools.partial(pi_checkpoint, kind="pi0"),
    "smolvla": smolvla_checkpoint,
}
NOISE = {"diffusion": (8, 3), "pi05": (8, 32), "pi0": (8, 32), "smolvla": (8, 32)}


def bundle(folder, spec=ARM, **names):
    return Bundle(spec, {"vla": lerobot_part(str(folder), Names(**names))})


def load(folder, spec=ARM, **names):
    return LeRobotPolicy(bundle(folder, spec, **names), device="cpu")


def observe(seed, spec=ARM, instruction="lift the cube"):
    random = np.random.default_rng(seed)
    images = {c.name: random.integers(0, 256, (c.height, c.width, 3), np.uint8) for c in spec.cameras}
    return Observation(images, random.random(len(spec.state), np.float32), instruction, 0.0)


def ask(seed, spec=ARM, instruction="lift the cube", **fields):
    now = observe(seed, spec, instruction)
    return Query(now, now.state + 0.25, 2, (observe(seed + 100, spec),), **fields)


def noise(kind, count=1):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(count, *NOISE[kind], generator=generator) if kind in NOISE else None


def lerobots_input(observation, state):
    raw = {STATE: state.copy()} | {IMAGES + name: image.copy() for name, image in observation.images.items()}
    return prepare_observation_for_inference(raw, torch.device("cpu"), observation.instruction)


def lerobots_actions(opened, query, start):
    """By LeRobot's control loop: one observation in and one action out at a time."""
    policy, before, after = opened
    policy.reset()
    if policy.config.n_obs_steps == 2:
        (earlier,) = query.earlier
        moved = earlier.state + query.future_state - query.observation.state
        policy.select_action(before(lerobots_input(earlier, moved)))
        policy._queues[ACTION].clear()
    batch = before(lerobots_input(query.observation, query.future_state))
    options = {} if start is None else {"noise": start}
    return np.concatenate([after(policy.select_action(dict(batch), **options)) for _ in range(6)])


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=2e-4)
