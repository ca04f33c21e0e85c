"""LeRobot's real policy classes, run through the adapter, against LeRobot's own answers."""

import shutil

import numpy as np
import pytest
import torch
from lerobot.policies.rtc.configuration_rtc import RTCConfig
from msgspec.structs import replace

from robot_rl.core.spec import Camera
from robot_rl.core.types import Timing
from robot_rl.policies.devices import Device
from tests.policies.arm import (
    ARM,
    MAKERS,
    ask,
    close,
    lerobots_actions,
    lerobots_input,
    load,
    noise,
)
from tests.policies.checkpoints import checkpoint as any_checkpoint
from tests.policies.checkpoints import (
    edit_json,
    opened_by_lerobot,
    variant,
)
from tests.policies.lerobot_0_6 import KINDS, SAMPLES, unpack


@pytest.mark.parametrize("kind", MAKERS)
def test_a_chunk_is_lerobots_own(kind, saved, loaded):
    policy, query = loaded(kind), ask(0)
    (chunk,) = policy.predict([query], noise(kind))
    close(chunk[:6], lerobots_actions(opened_by_lerobot(saved(kind)), query, noise(kind)))
    assert policy.timing == Timing(6, 0, history=kind == "diffusion", rtc=kind not in ("act", "diffusion"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_of_lerobot_0_6_gives_the_actions_that_it_gave_there(kind, saved, tmp_path):
    (chunk,) = load(unpack(kind, tmp_path / kind)).predict([ask(0)], noise(kind))
    close(chunk[:6], np.load(SAMPLES / "answers.npz")[kind])
    shutil.rmtree(tmp_path / kind)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_batch_equals_its_queries_one_by_one(kind, loaded):
    committed = np.float32([[1, 2, 3]] * 4)
    queries = [
        ask(0),
        ask(1, committed=committed, frozen=2),
        ask(2, instruction="put the red cube on top of the green one"),
        ask(3, committed=-committed, frozen=2),
        ask(4, committed=committed, frozen=1),
    ]
    policy, starts = loaded(kind), noise(kind, len(queries))
    together = policy.predict(queries, starts)
    for row in reversed(range(len(queries))):
        (alone,) = policy.predict([queries[row]], None if starts is None else starts[[row]])
        close(alone, together[row])
    assert np.abs(together[0] - together[2]).max() > 1e-3


@pytest.mark.parametrize("kind", ["pi05", "smolvla"])
def test_rtc_pulls_a_chunk_to_the_committed_actions(kind, loaded):
    committed = np.float32([[1, 4, -2]] * 20)  # More than a chunk holds.
    queries = [ask(0), ask(0, committed=committed, frozen=3)]
    free, guided = loaded(kind).predict(queries, noise(kind).repeat(2, 1, 1))
    assert np.abs(guided - committed[0])[:3].mean() < 0.3 * np.abs(free - committed[0])[:3].mean()


def test_rtc_with_relative_actions_is_lerobots_own(saved, loaded):
    from lerobot.policies.rtc.relative import reanchor_relative_rtc_prefix

    query = ask(0, committed=np.float32(np.arange(15).reshape(5, 3) / 8), frozen=2)
    policy, before, after = opened_by_lerobot(saved("pi05"))
    policy.config.rtc_config = RTCConfig()
    policy.init_rtc_processor()
    batch = before(lerobots_input(query.observation, query.future_state))
    committed, state = torch.tensor(query.committed[None]), torch.tensor(query.future_state)
    previous = reanchor_relative_rtc_prefix(committed, state, *before.steps[2:4], "cpu")
    options = {"prev_chunk_left_over": previous, "inference_delay": 2, "execution_horizon": 5}
    wanted = after(policy.predict_action_chunk(batch, noise=noise("pi05"), **options))
    close(loaded("pi05").predict([query], noise("pi05")), wanted)


def test_a_policy_that_reads_only_its_queues_gets_each_querys_history(tmp_path):
    small = {
        "n_obs_steps": 2,
        "action_chunk_size": 6,
        "crop_shape": None,
        "pretrained_backbone_weights": None,
    }
    sizes = {"gpt_n_layer": 1, "gpt_input_dim": 16, "gpt_output_dim": 16, "gpt_hidden_dim": 16}
    spec = replace(ARM, cameras=(Camera("front", 40, 40),))
    folder = any_checkpoint("vqbet", tmp_path, spec, vqvae_n_embed=1, **small, **sizes)
    queries = [ask(0, spec), ask(1, spec)]
    with pytest.warns(UserWarning, match="Residual VQ"):
        wanted = [lerobots_actions(opened_by_lerobot(folder), query, None) for query in queries]
    close(load(folder, spec).predict(queries), wanted)


@pytest.mark.parametrize("use_amp", [False, True])
def test_autocast_follows_the_checkpoints_use_amp(use_amp, act, loaded, monkeypatch):
    exact = loaded("act").predict([ask(0)])
    edit_json(act / "config.json", lambda table: table.update(use_amp=use_amp))
    monkeypatch.setattr(Device, "named", lambda _: Device(torch.device("cpu"), bf16=True))
    error = np.abs(load(act).predict([ask(0)]) - exact).max()
    assert 1e-4 < error < 0.1 if use_amp else error == 0


def test_no_query_compiles_a_graph_that_the_warm_up_did_not(loaded, monkeypatch):
    policy, graphs = loaded("pi05"), []
    chunks = policy._chunks

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph.forward)
    def compiled(actions, inference_delay=0, **_):
        return actions.roll(inference_delay, 1)

    monkeypatch.setattr(policy, "_chunks", lambda batch, **rtc: compiled(chunks(batch, **rtc), **rtc))
    policy._warm_up()
    policy.predict([ask(0), ask(1), ask(2, committed=np.float32([[1, 2, 3]] * 4), frozen=2)])
    assert len(graphs) == 1


def test_rtc_is_guided_at_a_delay_beyond_those_that_a_policy_was_trained_for(saved, loaded, tmp_path):
    folder = variant(saved("pi05"), tmp_path / "trained")
    changes = {"rtc_training_max_delay": 1, "rtc_config": {"mode": "trained"}}
    edit_json(folder / "config.json", lambda table: table.update(changes))
    query = ask(0, committed=np.float32([[1, 2, 3]] * 4), frozen=3)
    close(load(folder).predict([query], noise("pi05")), loaded("pi05").predict([query], noise("pi05")))
