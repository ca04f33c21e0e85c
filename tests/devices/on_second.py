"""The device paths, on a device that is not the CPU. test_devices.py runs these in a child process."""

from threading import Event

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from benchmarks import gpu_libraries, gpu_parts, gpu_posttraining
from robot_rl.data.bundle import Bundle
from robot_rl.jobs.pretrain_off_policy import OffPolicy
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.parts import FITTED, FittedConfig, ResidualConfig, blank_bundle
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.recipes.loader import load_recipe
from robot_rl.reward_models import head
from robot_rl.rl import agent
from robot_rl.rl.config import LearnerConfig, LimitConfig
from robot_rl.rl.encoder_dataset import EncoderEpisode
from robot_rl.rl.encoder_training import fit
from robot_rl.runtime.learner import open_learner
from tests.devices.second_device import SECOND, counts
from tests.fakes import SPEC, slider_bundle
from tests.learner.fakes import join, play
from tests.learner.test_refitting import DEMONSTRATION, fitted
from tests.rl.test_limits import greedy_batch
from tests.worlds import Points


@pytest.mark.parametrize(
    ("part", "options"),
    [
        (gpu_parts.learner, {}),
        (gpu_parts.encoder, {"pixels": 16}),
        (gpu_parts.reward_model, {}),
        (gpu_parts.compact_vla, {}),
        (gpu_parts.compact_vla, {"flow": True}),
        (gpu_posttraining.ppo, {}),
        (gpu_posttraining.ppo, {"flow": True}),
        (gpu_libraries.siglip, {}),
    ],
)
def test_each_network_gives_the_results_of_the_cpu(part, options):
    gaps = [value for name, value in part(SECOND, gpu_parts.SMALL, **options).items() if "gap" in name]
    assert gaps and max(gaps) < 1e-4


def test_a_misplaced_tensor_or_a_missing_cpu_is_found(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="two devices"):
        patch.setattr(agent, "noise_like", lambda tensor: torch.randn(tensor.shape))
        gpu_parts.learner(SECOND, gpu_parts.SMALL)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="two devices"):
        patch.setattr(head._Losses, "_sent", lambda _, drawn: drawn)
        gpu_parts.reward_model(SECOND, gpu_parts.SMALL)
    with monkeypatch.context() as patch, pytest.raises(TypeError, match=r"needs \.cpu\(\)"):
        patch.setattr(torch.Tensor, "cpu", lambda tensor: tensor)
        FittedEncoder(SPEC, FittedConfig(16)).to(SECOND).encode_all(np.zeros((1, 1, 16, 16, 3), np.uint8), "")


def waits(work, *arguments):
    counts.clear()
    work(*arguments)
    return counts["waits"]


def test_the_host_waits_once_for_an_update_and_never_for_a_step_of_the_encoder():
    config = LearnerConfig(warm_up_updates=0, limit=LimitConfig(penalty=1))
    learner = agent.Agent(ResidualPolicy(ResidualConfig(8), 7, 2), config, SECOND)
    assert [waits(learner.update, greedy_batch(7)) for _ in range(4)] == [1] * 4
    states, actions = np.zeros((8, 3), np.float32), np.zeros((8, 2), np.float32)
    pictures, human = np.zeros((8, 1, 16, 16, 3), np.uint8), np.ones(8, bool)
    shown = [EncoderEpisode(pictures, np.arange(8), "go", states, actions, actions, human, True, True)]
    start, rng = FittedEncoder(SPEC, FittedConfig(16)), np.random.default_rng(0)
    _, few, more = (waits(fit, start, shown, steps, SECOND, rng, Event()) for steps in (1, 1, 3))
    assert few == more


def test_the_recipes_device_runs_a_learner_whose_run_goes_on_on_the_cpu(tmp_path):
    slider_bundle().save(tmp_path / "start")
    changes = {"bundle": tmp_path / "start", "practice.demonstrations": 1, "practice.refit_every": 10}
    changes |= {"encoder.pixels": 16, "encoder.steps": 1, "reward.options.steps": 2}
    changes |= {"learner.warm_up_updates": 0, "learner.updates_per_tick": 1}
    recipe = load_recipe("debug", changes | {"device": "second"})
    recipe = replace(recipe, done=replace(recipe.done, state={}))
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        counts.clear()
        play(learner, 0, DEMONSTRATION, True)
        assert counts["convolution"] + counts["conv2d"], "ticks are encoded there"
        learner.learner._refitter.ends_within(None)  # Polling would starve the thread that fits.
        assert fitted(learner)
        play(learner, 1, DEMONSTRATION[:4], False)
        learner.work()
        updates = learner.learner.updates
    assert updates and counts["baddbmm"], "the critics"
    assert counts["convolution_backward"], "the encoder's fit"
    assert counts["gather"], "the reward model's fit"
    assert {"residual", "reward", FITTED} <= Bundle.load(tmp_path / "run/bundle").parts.keys()
    counts.clear()
    with open_learner(replace(recipe, device="cpu"), tmp_path / "run") as learner:
        assert (learner.learner.updates, counts.total()) == (updates, 0)


def test_off_policy_pretraining_learns_the_same_there(tmp_path):
    blank_bundle(Points.spec).save(tmp_path)
    metrics = {}
    for device in ("cpu", "second"):
        torch.manual_seed(0), counts.clear()
        recipe = load_recipe("gym", {"bundle": tmp_path, "device": device, "learner.warm_up_updates": 0})
        trainer = OffPolicy(Points(4, "auto", 0), recipe)
        metrics[device] = [trainer.iterate(0), trainer.iterate(0), trainer.bundle().parts["residual"].version]
    assert counts["baddbmm"] and metrics["second"] == metrics["cpu"]
