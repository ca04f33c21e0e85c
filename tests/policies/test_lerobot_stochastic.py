"""LeRobot's real policy classes in PPO."""

import copy

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from robot_rl.core.errors import InputError
from robot_rl.policies.devices import Device
from robot_rl.policies.imitation.config import FinetuneConfig
from robot_rl.policies.lerobot.stochastic import StochasticLeRobot
from robot_rl.rl.config import PosttrainConfig
from robot_rl.rl.ppo import Ppo, Rollout
from tests.policies.arm import ask, bundle, close, lerobots_actions, load, noise
from tests.policies.checkpoints import opened_by_lerobot

ROWS, TICKS = 16, 4
BACKBONES = (".vlm.", ".paligemma.", ".backbone.")


def exploring(folder, **options):
    policy = StochasticLeRobot(bundle(folder), FinetuneConfig(**options), Device.named("cpu"))
    policy.explore(TICKS, 0.3)
    return policy


@pytest.mark.parametrize(("kind", "lora"), [("smolvla", 0), ("pi0", 0), ("pi05", 2), ("act", 0)])
def test_rewarded_chunks_get_likelier_and_lerobot_loads_the_result(saved, tmp_path, kind, lora):
    policy, generator = exploring(saved(kind), lora=lora), torch.Generator().manual_seed(0)
    frozen = {id(p): p for p in policy.network.parameters() if not p.requires_grad}
    chunks, samples = copy.deepcopy(policy, frozen).sample([ask(0)] * ROWS, generator)
    assert chunks.shape == (ROWS, 8, 3)
    assert samples["features"].shape == (ROWS, policy.features)

    opening = chunks[:, :TICKS, 2].sum(1)
    rewarded, seen = opening > np.median(opening), np.zeros((ROWS, 1), np.float32)
    rollout = Rollout(samples, np.arange(ROWS), seen, np.float32(rewarded), seen[:, 0], seen)
    metrics = Ppo(policy, PosttrainConfig(warm_up=0), 1).update(rollout, generator)
    assert metrics["ratio_error"] < 1e-3, "the likelihood ratio is 1 before the first update"
    with torch.no_grad():
        change = policy.log_likelihoods(samples).numpy() - samples["log_likelihood"]
    assert change[rewarded].mean() > 0 > change[~rewarded].mean()

    policy.parts(tmp_path)
    before, after = (load_file(folder / "model.safetensors") for folder in (saved(kind), tmp_path))
    changed = [name for name in before if not torch.equal(before[name].float(), after[name].float())]
    assert changed
    assert not [name for name in changed if any(part in name for part in BACKBONES)]
    theirs = lerobots_actions(opened_by_lerobot(tmp_path), ask(0), noise(kind))
    tolerance = 0.1 if kind == "smolvla" else 2e-4  # LeRobot rounds SmolVLA's expert to bf16.
    assert load(tmp_path).predict([ask(0)], noise(kind))[0, :6] == pytest.approx(theirs, abs=tolerance)


def test_acts_noise_is_a_share_of_one_ticks_step_in_the_robots_units(saved, loaded):
    chunks, _ = exploring(saved("act")).sample([ask(0)] * 64, torch.Generator().manual_seed(0))
    errors = chunks - loaded("act").predict([ask(0)])
    assert errors[:, :TICKS].std((0, 1)) == pytest.approx([0.3 * 0.3, 0.3 * np.pi / 10, 0.3 * 5.5], rel=0.15)
    close(errors[:, TICKS:], 0)


def test_a_policy_with_no_likelihood_is_refused(saved):
    with pytest.raises(InputError, match="this is a diffusion policy"):
        exploring(saved("diffusion"))
