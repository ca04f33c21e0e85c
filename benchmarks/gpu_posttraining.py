"""The parts of `make gpu` that check `posttrain`: its updates against the CPU's, and all of it on Warp."""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.gpu_parts import AFTER_TRAINING, FULL, Figures, Sizes, gap, rate, require_on, robot, sweep
from robot_rl.core.types import Array, Observation, Query
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.compact_vla.stochastic import StochasticCompactVLA
from robot_rl.policies.devices import CPU
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.parts import KeypointConfig
from robot_rl.rl.config import PosttrainConfig
from robot_rl.rl.hint_loss import HintLoss
from robot_rl.rl.ppo import Ppo, Rollout


def ppo(device: torch.device, sizes: Sizes, flow: bool = False) -> Figures:
    spec, (frames, states) = robot(sizes.at(64)), sweep(sizes.at(64))
    queries = [Query(Observation(*seen, "sweep", 0), seen[1]) for seen in zip(frames, states, strict=True)]

    def trained(where: torch.device) -> tuple[Ppo, Rollout, Array]:
        torch.manual_seed(0)
        vla = CompactVLA(KeypointEncoder(spec, KeypointConfig(("sweep",))), VLAConfig(8, 4, flow=flow)).to(
            where
        )
        policy, generator = StochasticCompactVLA(vla, 4, 0.25), torch.Generator().manual_seed(0)
        chunks, samples = policy.sample(queries, generator)
        rewards, ones = (
            np.float32(chunks[:, 0, 0] > np.median(chunks[:, 0, 0])),
            np.ones(len(states), np.float32),
        )
        samples["truth"] = samples["features"][:, :4] + 0.1
        rollout = Rollout(samples, np.arange(len(states)), states, rewards, ones, states)
        learner = Ppo(policy, PosttrainConfig(warm_up=0), states.shape[1], HintLoss(vla.encoder, 8))
        if "hint_loss" not in learner.update(rollout, generator):
            raise AssertionError("the encoder was not trained")
        learner.restore(learner.checkpoint(), 1)
        require_on(where, vla.encoder, vla.head)
        return learner, rollout, policy.log_likelihoods(samples).detach().cpu().numpy()

    here, (learner, rollout, there) = trained(CPU)[2], trained(device)
    return {
        "log-likelihoods after an update, gap": gap(there, here, AFTER_TRAINING),
        "updates a second": rate(partial(learner.update, rollout, torch.Generator()), sizes),
    }


def warp_posttrain(device: torch.device, sizes: Sizes) -> Figures:
    """The shipped VLA of `pick` succeeds in most episodes, and must still do so after a few updates."""
    from robot_rl.api import load_recipe, posttrain

    keys = {"device": str(device), "pretrain.backend": "warp" if device.type == "cuda" else "warp-cpu"}
    small = {"posttrain.iterations": 3, "posttrain.chunks": 8, "posttrain.worlds": 2}
    with TemporaryDirectory() as out:
        result = posttrain(
            load_recipe("pick", keys | ({"posttrain.iterations": 8} if sizes is FULL else small)), out
        )
    if not result or not result.last["success"] >= 0.5:
        raise AssertionError(f"the VLA fails: {result}")
    return {"success while exploring": result.last["success"], "ticks a second": result.ticks_per_second}
