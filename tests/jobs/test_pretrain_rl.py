import json
import subprocess
import sys
import time

import numpy as np
import onnxruntime
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from robot_rl.core.errors import InputError
from robot_rl.core.types import Observation, Query
from robot_rl.data.bundle import Bundle
from robot_rl.jobs.export import export_onnx
from robot_rl.jobs.pretrain import pretrain
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.loading import load_mlp, load_whole
from robot_rl.policies.parts import blank_bundle
from robot_rl.recipes.loader import dump_recipe, load_recipe
from robot_rl.recipes.schema import find_bundle
from robot_rl.rl.agent import Agent
from robot_rl.rl.replay import ReplayBuffer
from robot_rl.robots.go2 import POLICY_INPUTS, SPEC
from tests.worlds import Points

FAR = torch.tensor([[-0.8, 0, 0, 0], [0.8, 0, 0, 0]])


def points(**keys):
    small = {"ppo.iterations": 20, "ppo.ticks": 12, "ppo.hidden": [16], "ppo.critic_hidden": [16]}
    small |= {"ppo.rate": 0.01, "ppo.gamma": 0.9, "pretrain.worlds": 64}
    return load_recipe("gym", {"worlds.class": "tests.worlds:Points"} | small | keys)


def moves(folder):
    return load_mlp(Bundle.load(folder)).act(FAR)[:, 0].tolist()


def test_ppo_learns_the_task_and_constraints_hold_it_back(tmp_path):
    right, left = moves(pretrain(points(), tmp_path / "free"))
    assert min(right, -left) > 0.9
    right, left = moves(pretrain(points(**{"worlds.options.limit": 0.5}), tmp_path / "limited"))
    assert 0 < min(right, -left) <= max(right, -left) < 0.5


def test_an_interrupted_pretraining_goes_on_and_a_finished_one_is_kept(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Points, "breaks", 19 * 12 + 5)
        pretrain(points(), tmp_path)
    with pytest.raises(InputError, match=r"recipe\.toml"):
        pretrain(points(seed=1), tmp_path)
    time.sleep(1)  # TensorBoard may read event files of the same second out of order.
    assert moves(pretrain(points(), tmp_path))[0] > 0.9, "one iteration from nothing would not get there"
    curves = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("pretrain/reward")] == list(range(1, 21))
    with pytest.raises(InputError, match="already holds a bundle"):
        pretrain(points(), tmp_path)


def test_under_torchrun_two_processes_make_one_bundle(tmp_path):
    (tmp_path / "points.toml").write_bytes(dump_recipe(points()))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    job = ["-m", "robot_rl", "pretrain", tmp_path / "points.toml", "--out", tmp_path / "out"]
    subprocess.run([*torchrun, *job], check=True, timeout=300, capture_output=True)
    assert moves(tmp_path / "out")[0] > 0.9
    assert len(list((tmp_path / "out/tensorboard").iterdir())) == 1


@pytest.fixture(scope="module")
def off_policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("off-policy")
    blank_bundle(Points.spec).save(folder / "blank")
    keys = {"bundle": str(folder / "blank"), "pretrain.algorithm": "off-policy", "pretrain.steps": 100}
    keys |= {"learner.warm_up_updates": 100, "learner.hidden": 32, "learner.gamma": 0.8}
    recipe = points(**keys, **{"reward.options.scale": 1.0})
    torch.manual_seed(0)
    return recipe, pretrain(recipe, folder / "out")


def test_off_policy_pretraining_learns_and_hands_its_critics_to_the_learner(off_policy):
    recipe, folder = off_policy
    bundle = Bundle.load(folder)
    whole = load_whole(bundle)
    right, left = whole(FAR)[:, 0].tolist()
    assert min(right, -left) > 0.7
    agent = Agent(whole.residual, recipe.learner)
    agent.load_critics(bundle)
    observed = whole.observe(FAR)[0].detach().numpy()
    towards, away = (agent.q_stats(observed, np.array([move], np.float32))[0] for move in (1, -1))
    assert towards > away + 0.1
    with pytest.raises(InputError, match=r"learner\.critics and \.hidden"):
        Agent(whole.residual, points().learner).load_critics(bundle)


def test_off_policy_pretraining_keeps_to_the_replay_buffers_capacity(tmp_path, monkeypatch):
    sizes, keep = [], ReplayBuffer.keep
    monkeypatch.setattr(
        ReplayBuffer, "keep", lambda replay, rows: sizes.append(len(replay)) or keep(replay, rows)
    )
    blank_bundle(Points.spec).save(tmp_path / "blank")
    keys = {"bundle": str(tmp_path / "blank"), "pretrain.algorithm": "off-policy", "pretrain.steps": 40}
    pretrain(
        points(**keys, **{"learner.capacity": 1000, "learner.hidden": 8, "pretrain.updates": 1}),
        tmp_path / "out",
    )
    assert 1000 < max(sizes) <= 1250 + 2 * 64


def run_onnx(exported, bundle, states):
    """Feeds it by the names in its layout, as a deployment would."""
    session = onnxruntime.InferenceSession(exported.onnx)
    layout = json.loads(session.get_modelmeta().custom_metadata_map["layout"])
    columns = [bundle.spec.state_index(channel["name"]) for channel in layout["state"]]
    return layout, session.run(["action"], {"state": states[:, columns]})[0]


def test_onnx_gives_the_actors_actions_from_the_inputs_that_it_names(tmp_path):
    bundle, exported = find_bundle("shipped:go2-walk"), export_onnx("shipped:go2-walk", tmp_path / "a.onnx")
    low, high = np.transpose([(channel.low, channel.high) for channel in SPEC.state])
    states = np.random.default_rng(0).uniform(low, high, (5, len(low))).astype(np.float32)
    layout, actions = run_onnx(exported, bundle, states)
    queries = [Query(Observation({}, state, "", 0), state) for state in states]
    assert actions == pytest.approx(load_mlp(bundle).predict(queries)[:, 0], abs=1e-4)
    assert tuple(channel["name"] for channel in layout["state"]) == POLICY_INPUTS
    assert json.loads((tmp_path / "a.json").read_text()) == layout
    assert b"/robot_rl/" not in (tmp_path / "a.onnx").read_bytes()


def test_onnx_includes_the_residual(off_policy, tmp_path):
    recipe, folder = off_policy
    bundle, rng = Bundle.load(folder), np.random.default_rng(0)
    states = rng.uniform(-0.2, 0.2, (5, 4)).astype(np.float32)
    controller, rest = load_controller(bundle, recipe.residual), np.zeros(1, np.float32)
    wanted = np.clip([controller.residual(np.zeros(0), state, rest) for state in states], -1, 1)
    assert np.abs(wanted).max() > 0.1
    _, actions = run_onnx(export_onnx(str(folder), tmp_path / "a.onnx"), bundle, states)
    assert actions == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("shipped:pick", "a.onnx", "holds a VLA"),
        ("shipped:go2-walk", "a.json", r"must end in \.onnx"),
        ("shipped:go2-walk", "mine.onnx", r"mine\.json"),
    ],
)
def test_a_bad_export_names_its_cause_and_overwrites_nothing(tmp_path, source, name, cause):
    (tmp_path / "mine.json").write_text("mine")
    with pytest.raises(InputError, match=cause):
        export_onnx(source, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
