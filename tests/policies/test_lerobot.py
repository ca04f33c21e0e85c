"""LeRobot's real policy classes, opened and run through the adapter, against LeRobot's own answers."""

import dataclasses
import json
import shutil
import subprocess
import sys
from fnmatch import fnmatch

import numpy as np
import pytest
import torch
from huggingface_hub import save_torch_state_dict
from lerobot.policies.rtc.configuration_rtc import RTCConfig
from msgspec.structs import replace
from safetensors.torch import load_file

from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera, StateChannel
from robot_rl.core.types import Observation, Query, Timing
from robot_rl.data.bundle import Bundle
from robot_rl.policies.devices import Device
from robot_rl.policies.lerobot import checkpoint
from robot_rl.policies.lerobot.checkpoint import Names, is_checkpoint, lerobot_part, require_names
from robot_rl.policies.lerobot.opening import read_config
from robot_rl.policies.lerobot.policy import LeRobotPolicy
from tests.policies.arm import (
    ARM,
    JOINTS,
    LARGER,
    LONGER,
    MAKERS,
    SHUFFLE,
    SHUFFLED,
    ask,
    bundle,
    close,
    lerobots_actions,
    lerobots_input,
    load,
    noise,
)
from tests.policies.checkpoints import (
    ACTION,
    IMAGES,
    STATE,
    edit_json,
    edit_tensors,
    opened_by_lerobot,
    variant,
)
from tests.policies.checkpoints import checkpoint as any_checkpoint
from tests.policies.lerobot_0_6 import KINDS, SAMPLES, unpack


@pytest.fixture
def act(saved, tmp_path):
    return variant(saved("act"), tmp_path / "act")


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


def name_in_a_dataset(folder, state=JOINTS, action=JOINTS):
    names = {STATE: state, ACTION: action}
    features = {key: {"dtype": "float32", "shape": [3], "names": value} for key, value in names.items()}
    info = {"codebase_version": "v3.0", "fps": 10, "data_path": "data", "features": features}
    root = folder.with_name("dataset")
    (root / "meta").mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    dataset = {"repo_id": "a/b", "root": str(root.parent), "subfolder": root.name}
    (folder / "train_config.json").write_text(json.dumps({"dataset": dataset}))
    return root


@pytest.mark.parametrize("told_by", ["recipe", "dataset", "config"])
def test_shuffled_joints_give_the_same_command(told_by, saved, loaded, act, tmp_path):
    kind = "pi05" if told_by == "config" else "act"
    if told_by == "dataset":
        dataset = name_in_a_dataset(act, action=[f"{joint}.pos" for joint in JOINTS])
        bundle(act, SHUFFLED).save(tmp_path / "bundle")
        shutil.rmtree(dataset)  # As on another host.
        policy = LeRobotPolicy(Bundle.load(tmp_path / "bundle"))
    else:
        policy = load(saved(kind), SHUFFLED, **{"state": JOINTS, "action": JOINTS} if kind == "act" else {})
    query = ask(0)
    seen = dataclasses.replace(query.observation, state=query.observation.state[SHUFFLE])
    found = policy.predict([Query(seen, query.future_state[SHUFFLE])], noise(kind))
    close(found, loaded(kind).predict([query], noise(kind))[..., SHUFFLE])


def test_a_real_robot_is_refused_a_checkpoint_that_leaves_its_order_to_be_guessed(act, capsys):
    with pytest.raises(InputError, match=r"does not name its actions.*set lerobot\.action"):
        require_names(bundle(act))
    require_names(bundle(act, action=JOINTS))
    load(act)
    assert not capsys.readouterr().out


def test_statistics_in_other_units_are_refused(act):
    state = tuple(replace(c, unit="deg", low=-180, high=180) for c in ARM.state)
    action = tuple(replace(c, unit="deg", low=-180, high=180) for c in ARM.action)
    with pytest.raises(InputError, match="its statistics are in other units"):
        load(act, replace(ARM, state=state, action=action))


def test_names_pick_cameras_and_a_part_of_the_state(act, loaded):
    cameras = (Camera("side", 64, 64), Camera("hand", 32, 24), ARM.cameras[0])
    spec = replace(ARM, state=(StateChannel("force", "N", 0, 9), *ARM.state), cameras=cameras)
    query = ask(0)
    images = {"hand": query.observation.images["wrist"], "front": query.observation.images["front"]}
    state = np.float32([7, *query.future_state])
    policy = load(act, spec, cameras={"wrist": "hand"}, state=JOINTS)
    close(policy.predict([Query(Observation(images, state, "", 0), state)]), loaded("act").predict([query]))


def test_a_renamed_camera_is_found_under_its_recorded_name(act, loaded):
    swap = {IMAGES + "front": IMAGES + "wrist", IMAGES + "wrist": IMAGES + "front"}
    edit_json(act / "policy_preprocessor.json", lambda t: t["steps"][0]["config"].update(rename_map=swap))
    query = ask(0)
    images = dict(zip(("wrist", "front"), query.observation.images.values(), strict=True))
    swapped = Query(dataclasses.replace(query.observation, images=images), query.future_state)
    close(load(act).predict([swapped]), loaded("act").predict([query]))


@pytest.mark.parametrize(
    ("spec", "names", "cause"),
    [
        (LARGER, {}, "images.front at 32x24 and does not resize.*'front' is 64x40"),
        (replace(ARM, cameras=ARM.cameras[:1]), {}, "camera 'wrist'.*set lerobot.cameras"),
        (ARM, {"cameras": {"frnt": "front"}}, "'frnt'; did you mean 'front'"),
        (ARM, {"cameras": {"front": "wrst"}}, "'wrst'; did you mean 'wrist'"),
        (LONGER, {}, "state has 3 numbers, and the robot's has 4; set lerobot.state"),
        (replace(ARM, action=ARM.action[:2]), {}, "action has 3 numbers, and the robot's has 2"),
        (ARM, {"state": JOINTS[:2]}, "lerobot.state has 2 names"),
        (ARM, {"action": ("elbow", "elbow", "gripper")}, "'elbow' twice"),
        (ARM, {"action": ("knee", "elbow", "gripper")}, "lerobot.action has 'knee'"),
    ],
)
def test_a_robot_that_does_not_fit_is_refused(spec, names, cause, saved):
    with pytest.raises(InputError, match=cause):
        load(saved("act"), spec, **names)


def test_names_that_only_partly_match_are_not_guessed(act):
    name_in_a_dataset(act, state=("elbow", "knee", "gripper"))
    with pytest.raises(InputError, match=r"checkpoint's state has 'knee'.*set lerobot\.state"):
        load(act)


def test_only_the_policy_resizes(saved, loaded):
    query = ask(0, LARGER)
    (chunk,) = load(saved("pi05"), LARGER).predict([query], noise("pi05"))
    close(chunk[:6], lerobots_actions(opened_by_lerobot(saved("pi05")), query, noise("pi05")))
    with pytest.raises(InputError, match="camera 'front' gave a frame"):
        loaded("act").predict([query])


def test_a_camera_is_not_enlarged_for_a_policy_that_was_trained_on_more(saved, tmp_path):
    folder = variant(saved("pi05"), tmp_path / "vga")
    vga = {IMAGES + "front": {"type": "VISUAL", "shape": [3, 480, 640]}}
    edit_json(folder / "config.json", lambda table: table["input_features"].update(vga))
    with pytest.raises(InputError, match=r"640x480.*'front' enlarged"):
        load(folder)


def test_a_base_models_leftover_features_are_ignored(saved, loaded, tmp_path):
    """lerobot-train keeps the base model's state size and spare cameras in the config."""
    folder = variant(saved("pi05"), tmp_path / "tuned")
    leftovers = {
        STATE: {"type": "STATE", "shape": [32]},
        IMAGES + "spare": {"type": "VISUAL", "shape": [3, 224, 224]},
    }
    edit_json(folder / "config.json", lambda table: table["input_features"].update(leftovers))
    close(load(folder).predict([ask(0)], noise("pi05")), loaded("pi05").predict([ask(0)], noise("pi05")))


@pytest.mark.parametrize(
    ("side", "key"), [("pre", STATE + ".std"), ("pre", IMAGES + "wrist.mean"), ("post", ACTION + ".mean")]
)
def test_a_missing_statistic_is_named(side, key, act):
    (path,) = act.glob(f"policy_{side}processor*.safetensors")
    edit_tensors(path, lambda tensors: tensors.pop(key))
    with pytest.raises(InputError, match=f"{side}processor has no usable statistic {key}"):
        load(act)


@pytest.mark.parametrize(
    ("kind", "key"), [("act", "model.action_head.bias"), ("pi05", "model.time_mlp_in.bias")]
)
def test_wrong_weights_are_refused(kind, key, saved, tmp_path):
    path = variant(saved(kind), tmp_path / kind) / "model.safetensors"
    for change, cause in (
        (lambda tensors: tensors.update({key: torch.zeros(1)}), f"'{key}' has the shape"),
        (lambda tensors: tensors.update({"model.extra": torch.zeros(1)}), "no place for.*'model.extra'"),
        (lambda tensors: tensors.pop(key), f"lack '{key}'"),
    ):
        edit_tensors(path, change)
        with pytest.raises(InputError, match=cause):
            load(path.parent)
    path.rename(path.with_name("pytorch_model.bin"))
    with pytest.raises(InputError, match=r"there is no .*model\.safetensors"):
        load(path.parent)


@pytest.mark.parametrize(
    "step",
    [
        {"class": "this.Step"},
        {"class": "lerobot.processor.pipeline.Path"},
        {"registry_name": "action_tokenizer_processor"},
    ],
)
def test_a_checkpoint_names_no_code_to_run(step, act):
    edit_json(act / "policy_postprocessor.json", lambda table: table["steps"].append(step))
    with pytest.raises(InputError, match="would run code"):
        load(act)
    assert "this" not in sys.modules


@pytest.mark.parametrize(("kind", "cause"), [("tdmpc", "does not predict a chunk"), ("pi0_fast", "run code")])
def test_some_types_are_refused(kind, cause, act):
    edit_json(act / "config.json", lambda table: table.update(type=kind))
    with pytest.raises(InputError, match=cause):
        load(act)


def test_a_compiled_cuda_checkpoint_loads_on_a_cpu_with_no_download(saved, loaded, tmp_path):
    folder = variant(saved("diffusion"), tmp_path / "cuda")
    changes = {"device": "cuda", "compile_model": True, "pretrained_backbone_weights": "no such weights"}
    edit_json(folder / "config.json", lambda table: table.update(changes))
    edit_json(folder / "policy_preprocessor.json", lambda t: t["steps"][2]["config"].update(device="cuda"))

    def as_compiled(tensors):
        for name in list(tensors):
            tensors[name.replace(".unet.", ".unet._orig_mod.")] = tensors.pop(name)

    edit_tensors(folder / "model.safetensors", as_compiled)
    found, wanted = (p.predict([ask(0)], noise("diffusion")) for p in (load(folder), loaded("diffusion")))
    close(found, wanted)
    with pytest.raises(InputError, match="device 'cuda:99'"):
        LeRobotPolicy(bundle(folder), device="cuda:99")


def test_a_checkpoint_with_use_amp_opens_on_a_gpu_with_an_index(act, monkeypatch):
    edit_json(act / "config.json", lambda table: table.update(use_amp=True))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    config = read_config(act, Device(torch.device("cuda:1"), bf16=True))
    assert (config.device, config.use_amp) == ("cuda:1", True)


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


def test_a_policy_with_a_memory_is_refused(saved, tmp_path):
    folder = variant(saved("pi05"), tmp_path / "memory")
    edit_json(folder / "config.json", lambda table: table.update(use_visual_memory=True))
    with pytest.raises(InputError, match="remembers observations of 150 ticks ago"):
        load(folder)


def test_weights_may_be_in_shards(saved, loaded, tmp_path):
    folder = variant(saved("pi05"), tmp_path / "shards")
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    save_torch_state_dict(weights, folder, max_shard_size="20MB")
    assert len(list(folder.glob("model-*"))) > 1
    close(load(folder).predict([ask(0)], noise("pi05")), loaded("pi05").predict([ask(0)], noise("pi05")))


def test_a_peft_checkpoint_is_merged_into_its_base(saved, loaded, tmp_path):
    policy, before, after = opened_by_lerobot(saved("pi05"))
    policy.config.pretrained_path = saved("pi05")
    adapted = policy.wrap_with_peft(peft_cli_overrides={"r": 2, "init_lora_weights": False})
    for piece in (adapted, policy.config, before, after):
        piece.save_pretrained(tmp_path)
    (chunk,) = load(tmp_path).predict([ask(0)], noise("pi05"))
    close(chunk[:6], lerobots_actions((policy, before, after), ask(0), noise("pi05")))
    assert np.abs(chunk - loaded("pi05").predict([ask(0)], noise("pi05"))).max() > 0.01
    edit_tensors(tmp_path / "adapter_model.safetensors", lambda tensors: tensors.popitem())
    with pytest.raises(InputError, match=r"lack .*lora"):
        load(tmp_path)


def test_a_training_folder_leads_to_its_last_checkpoint(saved, tmp_path):
    step = tmp_path / "checkpoints/000100"
    folder = variant(saved("act"), step / "pretrained_model")
    (tmp_path / "checkpoints/last").symlink_to(step.name)
    for source in (tmp_path, step, folder):
        assert is_checkpoint(str(source))
        assert lerobot_part(str(source), Names()).folder == folder
    (folder / "config.json").write_text('{"model_type": "bert"}')
    assert not is_checkpoint(str(tmp_path))
    with pytest.raises(InputError, match="not a LeRobot checkpoint"):
        lerobot_part(str(tmp_path), Names())


def test_only_a_policys_json_and_safetensors_are_downloaded(act, tmp_path, monkeypatch):
    wanted = {path.name for path in act.iterdir()}
    for name in ("replay.mp4", "optimizer.pt"):
        (act / name).touch()

    def download(name, allow_patterns, **_):
        (cache := tmp_path / name).mkdir(parents=True, exist_ok=True)
        for path in act.iterdir():
            if any(fnmatch(path.name, pattern) for pattern in allow_patterns):
                (cache / path.name).write_bytes(path.read_bytes() if path.suffix == ".json" else b"")
        return str(cache)

    monkeypatch.setattr(checkpoint, "snapshot_download", download)
    assert {path.name for path in lerobot_part("lerobot:lab/act", Names()).folder.iterdir()} == wanted
    (act / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="on the hub is not a LeRobot checkpoint"):
        lerobot_part("lerobot:lab/bert", Names())
    assert list((tmp_path / "lab/bert").iterdir()) == [tmp_path / "lab/bert/config.json"]


def test_lerobot_is_needed_only_to_run_the_policy(act, monkeypatch):
    code = "import sys, robot_rl.policies.lerobot.checkpoint; sys.exit('lerobot' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setitem(sys.modules, "lerobot.policies", None)
    with pytest.raises(InputError, match=r"pip install .*\[lerobot\]"):
        load(act)
