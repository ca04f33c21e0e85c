from contextlib import closing

import numpy as np
import pytest
import torch

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor, PolicyStack
from robot_rl.core.clock import LockstepClock
from robot_rl.core.motion import MotionModel
from robot_rl.data.bundle import Bundle
from robot_rl.inference.client import LocalChunks
from robot_rl.policies.loading import load_vla
from robot_rl.recipes.loader import load_recipe
from robot_rl.reward_models.loading import reward_part
from robot_rl.reward_models.progress import ProgressModel
from robot_rl.runtime.posttraining import open_posttraining
from tests.fakes import SPEC, Operator, Recorder, Slider, pushing_controller, slider_bundle
from tests.worlds import Reaching

TICKS = 20


@pytest.fixture
def sliders(tmp_path):
    torch.manual_seed(0)
    slider_bundle().save(tmp_path / "start")
    (tmp_path / "sliders.toml").write_text(
        f'bundle = "start"\nrobot.class = "tests.worlds:Reaching"\nsafety.workspace.x = [-1, 1]\n'
        f"actor = {{ max_ticks = {TICKS}, exploration = 0.0 }}\nposttrain = {{ worlds = 2, noise = 1e-6 }}"
    )
    return lambda **keys: load_recipe(tmp_path / "sliders.toml", keys)


@pytest.mark.parametrize(
    "actor",
    [
        {"delay": 0},
        {"delay": 3},
        {"delay": 4, "horizon": 2},
        {"delay": 2, "inference": "naive"},
        {"delay": 2, "inference": "sync"},
        {"delay": 2, "quantisation": 2},
    ],
)
def test_a_world_gets_the_commands_that_the_actor_would_send(sliders, monkeypatch, actor):
    recipe, sent = sliders(**{f"actor.{key}": value for key, value in actor.items()}), []
    monkeypatch.setattr(Reaching, "goal", 99)
    monkeypatch.setattr(
        Reaching, "reset", lambda own, seed: (Slider.reset(own, seed), sent.append(own.commands))
    )
    with open_posttraining(recipe) as training:
        training.rollouts.collect(40)
    commands = next(each for each in sent if each)

    robot, bundle = Reaching(LockstepClock()), recipe.load_bundle()
    motion, source = MotionModel(SPEC, recipe.safety.workspace), LocalChunks(load_vla(bundle), actor["delay"])
    base = BasePolicyClient(recipe.actor, motion, source, actor["delay"])
    stack = PolicyStack(base, pushing_controller(bundle, [0.0]))
    with closing(robot):
        Actor(recipe.actor, recipe.safety, robot, robot.clock, stack).run(
            Episode(0, 0, False, Operator({}), Recorder())
        )
    assert np.abs(robot.commands).max() > 0.1
    assert np.array(commands) == pytest.approx(np.array(robot.commands[:TICKS]), abs=1e-4)


def test_a_reward_goes_to_the_chunk_that_ran_and_not_to_the_one_that_was_asked_for(sliders, monkeypatch):
    monkeypatch.setattr(Reaching, "succeeded", lambda robot: len(robot.commands) == 10)
    with open_posttraining(sliders(**{"actor.delay": 3, "posttrain.worlds": 1})) as training:
        rollout, ended = training.rollouts.collect(4)
    # Chunks are asked for on ticks 0, 4 and 8, and start on ticks 3, 7 and never.
    assert (rollout.rewards.tolist(), rollout.continues.tolist()) == ([0, 1, 0, 1], [1, 0, 1, 0])
    assert (rollout.seen[:, -1] * TICKS).tolist() == pytest.approx([3, 7, 3, 7])
    assert (rollout.next_seen[0] == rollout.seen[1]).all()
    assert [(each.reward, each.success) for each in ended] == [(1, True)] * 2


def test_progress_shaping_adds_the_same_to_every_episode_from_one_start(sliders, monkeypatch, tmp_path):
    monkeypatch.setattr(Reaching, "goal", 99)
    monkeypatch.setattr(
        ProgressModel,
        "score",
        lambda _, rows: (np.random.default_rng(int(abs(rows).sum() * 1e4)).random(1), 0),
    )
    bundle = slider_bundle()
    Bundle(SPEC, {**bundle.parts, "reward": reward_part(ProgressModel(bundle))}).save(tmp_path / "reward")
    keys = {"reward_model": tmp_path / "reward", "worlds": 1, "noise": 1.0, "gamma": 1.0}
    with open_posttraining(sliders(**{f"posttrain.{key}": value for key, value in keys.items()})) as training:
        rewards = training.rollouts.collect(15)[0].rewards.reshape(3, 5)
    assert rewards.std(0).max() > 0.05
    assert rewards.sum(1) == pytest.approx([rewards[0].sum()] * 3, abs=1e-5)
    assert rewards[0].sum() < 0
