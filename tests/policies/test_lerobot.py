"""LeRobot's real policy classes, run and fine-tuned through the adapter, against LeRobot's own answers."""

import dataclasses
import functools
import json
import shutil
import subprocess
import sys
from fnmatch import fnmatch
from unittest import mock

import numpy as np
import pytest
import torch
from lerobot.policies.rtc.configuration_rtc import RTCConfig
from lerobot.policies.utils import prepare_observation_for_inference
from msgspec.structs import replace
from safetensors.torch import load_file
from transformers import AutoTokenizer

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import ActionChannel, Camera, RobotSpec, StateChannel
from robot_rl.core.types import Observation, Query, Timing
from robot_rl.data.bundle import Bundle
from robot_rl.policies.imitation import Trainer
from robot_rl.policies.lerobot import checkpoint, student
from robot_rl.policies.lerobot.checkpoint import Names, is_checkpoint, lerobot_part
from robot_rl.policies.lerobot.policy import LeRobotPolicy
from robot_rl.policies.lerobot.student import LeRobotStudent
from robot_rl.policies.lessons import Demonstrations, Lessons
from tests.policies.checkpoints import (
    ACTION,
    IMAGES,
    STATE,
    act_checkpoint,
    diffusion_checkpoint,
    edit_json,
    edit_tensors,
    opened_by_lerobot,
    pi_checkpoint,
    smolvla_checkpoint,
    tiny_pi,
    variant,
)
from tests.policies.checkpoints import checkpoint as any_checkpoint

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
MAKERS = {
    "act": act_checkpoint,
    "diffusion": diffusion_checkpoint,
    "pi05": functools.partial(pi_checkpoint, use_relative_actions=True, action_feature_names=list(JOINTS)),
    "pi0": functools.partial(pi_checkpoint, kind="pi0"),
    "smolvla": smolvla_checkpoint,
}
NOISE = {"diffusion": (8, 3), "pi05": (8, 32), "pi0": (8, 32), "smolvla": (8, 32)}
DELAY = 3


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("lerobot")
    read_once = functools.cache(AutoTokenizer.from_pretrained)  # It takes longer than a tiny policy does.
    tokenizers = mock.patch("lerobot.processor.tokenizer_processor.AutoTokenizer", from_pretrained=read_once)
    with tiny_pi("pi05"), tiny_pi("pi0"), tokenizers:
        yield functools.cache(lambda kind: MAKERS[kind](root / kind, ARM))
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def loaded(saved):
    return functools.cache(lambda kind: load(saved(kind)))


@pytest.fixture
def act(saved, tmp_path):
    return variant(saved("act"), tmp_path / "act")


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
    if policy.name.startswith("pi0"):  # Their select_action takes no noise.
        return after(policy.predict_action_chunk(batch, noise=start))[0, :6].numpy()
    options = {} if start is None else {"noise": start}
    return np.concatenate([after(policy.select_action(dict(batch), **options)) for _ in range(6)])


def demonstrations(spec=ARM, ticks=24):
    seen = [observe(tick, spec) for tick in range(ticks)]
    states = np.stack([observation.state for observation in seen])
    labels = states[:, : len(spec.action)] / 4 + 1
    return Demonstrations(
        frames={c.name: np.stack([o.images[c.name] for o in seen]) for c in spec.cameras},
        instructions=["lift the cube"] * ticks,
        states=states,
        labels=labels,
        executed=labels,
        taught=np.ones(ticks, bool),
        disturbed=np.zeros(ticks, bool),
        episodes=np.arange(ticks) // 12,
    )


def enrol(folder, spec=ARM, data=None, lora=None, offsets=3, **names):
    data = data or demonstrations(spec)
    pupil = LeRobotStudent(
        bundle(folder, spec, **names), data, DELAY, lora=lora, offsets=offsets, device="cpu"
    )
    return pupil, Lessons(data, MotionModel(spec), DELAY, pupil.ticks, pupil.history)


def train(pupil, lessons, steps, rate=1e-3):
    trainer = Trainer(pupil, lessons, steps=20, batch_size=2, rate=rate, seed=0)
    for _ in range(steps):
        trainer.step()


def loss(pupil, lesson):
    torch.manual_seed(1)
    return pupil.losses(lesson)["action"]


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=2e-4)


@pytest.mark.parametrize("kind", MAKERS)
def test_a_chunk_is_lerobots_own(kind, saved, loaded):
    policy, query = loaded(kind), ask(0)
    (chunk,) = policy.predict([query], noise(kind))
    close(chunk[:6], lerobots_actions(opened_by_lerobot(saved(kind)), query, noise(kind)))
    assert policy.timing == Timing(6, 0, history=kind == "diffusion", rtc=kind not in ("act", "diffusion"))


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
    (folder / "train_config.json").write_text(json.dumps({"dataset": {"repo_id": "a/b", "root": str(root)}}))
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


def test_an_assumed_order_is_stated_and_stdout_stays_clean(act, caplog, capsys):
    load(act, SHUFFLED)
    assert "assuming gripper, shoulder, elbow. If that is wrong, set lerobot.action" in caplog.text
    assert not capsys.readouterr().out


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


LARGER = replace(ARM, cameras=(Camera("front", 64, 40), ARM.cameras[1]))
LONGER = replace(ARM, state=(*ARM.state, StateChannel("force", "N", 0, 9)))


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


@pytest.mark.parametrize("kind", MAKERS)
def test_fine_tuning_shares_the_frames_learns_and_saves_a_plain_checkpoint(kind, saved, loaded, tmp_path):
    pupil, lessons = enrol(saved(kind))
    lesson = lessons.at(np.array([2, 10]))  # The second has only two offsets left in its episode.
    stem = next(module for module in pupil.network.modules() if isinstance(module, torch.nn.Conv2d))
    encoded = []
    hook = stem.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[0])))
    first, shared = loss(pupil, lesson).item(), sum(encoded)
    with torch.no_grad():  # Frames are shared only where there is a gradient.
        assert loss(pupil, lesson).item() == pytest.approx(first, rel=1e-4)
    hook.remove()
    frames = len(ARM.cameras) * (pupil.history + 1)
    assert (shared, sum(encoded) - shared) == (2 * frames, 5 * frames)

    train(pupil, lessons, 4)
    assert loss(pupil, lesson).item() < first
    parts = pupil.parts(tmp_path)
    names = {"cameras": {"front": "front", "wrist": "wrist"}, "state": JOINTS, "action": JOINTS}
    assert parts["vla"].config == names | {"trained_delay": DELAY}
    assert not any(str(saved(kind).parent) in path.read_text() for path in tmp_path.glob("*.json"))
    policy = LeRobotPolicy(Bundle(ARM, parts), device="cpu")
    assert policy.timing.trained_delay == DELAY
    (chunk,) = policy.predict([ask(0)], noise(kind))
    opened = opened_by_lerobot(tmp_path)
    # LeRobot rounds SmolVLA's expert to bf16.
    tolerance = 0.05 if kind == "smolvla" else 2e-4
    np.testing.assert_allclose(chunk[:6], lerobots_actions(opened, ask(0), noise(kind)), atol=tolerance)
    assert np.abs(chunk - loaded(kind).predict([ask(0)], noise(kind))).max() > 2 * tolerance
    (kept,) = saved(kind).glob("policy_preprocessor*.safetensors")
    torch.testing.assert_close(load_file(tmp_path / kept.name), load_file(kept))
    (tmp_path / "model.safetensors").unlink()


def test_sharing_keeps_the_gradient_under_gradient_checkpointing(saved, tmp_path, monkeypatch):
    folder = variant(saved("pi05"), tmp_path / "lean")
    edit_json(folder / "config.json", lambda table: table.update(gradient_checkpointing=True))

    def gradients():
        pupil, lessons = enrol(folder)
        loss(pupil, lessons.at(np.array([2, 10]))).backward()
        return {name: p.grad for name, p in pupil.network.named_parameters() if p.grad is not None}

    shared = gradients()
    monkeypatch.setattr("robot_rl.policies.lerobot.sharing._towers", lambda _: [])
    torch.testing.assert_close(shared, gradients())
    assert any(gradient.any() for name, gradient in shared.items() if "vision_tower" in name)


def test_training_and_inference_give_the_model_the_same_input(saved, loaded, monkeypatch):
    pupil, lessons = enrol(saved("diffusion"), offsets=DELAY + 1)
    lesson, policy, seen = lessons.at(np.array([5])), loaded("diffusion"), []
    for model in (pupil.network.diffusion, policy._network.diffusion):
        condition = model._prepare_global_conditioning
        monkeypatch.setattr(
            model, "_prepare_global_conditioning", lambda b, f=condition: seen.append(b) or f(b)
        )
    pupil.losses(lesson)
    policy.predict([Query(observe(5), future, earlier=(observe(4),)) for future in lesson.futures[0]])
    for key in (STATE, "observation.images"):
        assert torch.equal(seen[0][key], seen[1][key])
    assert len(seen[0][STATE].unique(dim=0)) == DELAY + 1


@pytest.mark.parametrize(
    ("kind", "module"), [("diffusion", "diffusion.unet"), ("pi05", "model.action_out_proj")]
)
def test_targets_that_are_not_valid_are_not_learned(kind, module, saved):
    """LeRobot's own loss for these would learn them."""
    data = dataclasses.replace(demonstrations(), taught=np.arange(24) < 5)
    pupil, lessons = enrol(saved(kind), data=data, offsets=DELAY + 1)
    lesson, outputs = lessons.at(np.array([3])), []
    pupil.network.get_submodule(module).register_forward_hook(lambda _, __, output: outputs.append(output))
    (gradient,) = torch.autograd.grad(loss(pupil, lesson), outputs)
    np.testing.assert_array_equal(gradient.any(dim=2), lesson.valid[0, :2])


def test_lora_is_automatic_for_a_large_model_and_is_merged(saved, loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(student, "LARGE", 1000)
    pupil, lessons = enrol(saved("pi05"))
    assert all("lora_" in name for name, p in pupil.network.named_parameters() if p.requires_grad)
    train(pupil, lessons, 3, rate=0.02)
    _, *processors = opened_by_lerobot(saved("pi05"))
    unmerged = lerobots_actions((pupil.network, *processors), ask(0), noise("pi05"))
    (chunk,) = LeRobotPolicy(Bundle(ARM, pupil.parts(tmp_path))).predict([ask(0)], noise("pi05"))
    close(chunk[:6], unmerged)
    assert np.abs(chunk - loaded("pi05").predict([ask(0)], noise("pi05"))).max() > 0.01
    assert all(p.requires_grad for p in enrol(saved("pi05"), lora=0)[0].network.parameters())
    assert all(p.requires_grad for p in enrol(saved("act"))[0].network.parameters())
    with pytest.raises(InputError, match=r"set finetune\.lora to 0"):
        enrol(saved("act"), lora=4)


def test_a_base_model_takes_the_robots_features_and_the_datas_statistics(saved, tmp_path):
    spec = replace(LONGER, action=ARM.action[:2], cameras=(Camera("top", 40, 40),))
    with pytest.raises(InputError):
        load(saved("pi05"), spec)
    data = demonstrations(spec)
    data.states[:, 3] = 5
    data.labels[:] = data.states[:, :2] + 1
    pupil, lessons = enrol(saved("pi05"), spec, data)
    train(pupil, lessons, 1)
    assert LeRobotPolicy(Bundle(spec, pupil.parts(tmp_path))).predict([ask(0, spec)]).shape == (1, 8, 2)
    policy, *_ = opened_by_lerobot(tmp_path)
    assert list(policy.config.input_features) == [STATE, IMAGES + "top"]
    found = load_file(next(tmp_path.glob("policy_preprocessor*.safetensors")))
    close(found[STATE + ".q99"][:3], np.quantile(data.states[:, :3], 0.99, axis=0))
    assert found[STATE + ".q01"][3] < 5 < found[STATE + ".q99"][3]
    # Its actions are relative, so they lie around 1 and not around 1.5.
    np.testing.assert_allclose(found[ACTION + ".mean"], 1, atol=0.2)


def test_a_checkpoint_without_statistics_can_only_be_fine_tuned(tmp_path):
    folder = act_checkpoint(tmp_path / "new", ARM, stats=None)
    with pytest.raises(InputError, match=f"statistic {IMAGES}front.mean"):
        load(folder)
    with pytest.raises(InputError, match="does not resize"):
        enrol(folder, LARGER)
    data = demonstrations(SHUFFLED)
    pupil, _ = enrol(folder, SHUFFLED, data, state=JOINTS, action=JOINTS)
    LeRobotPolicy(Bundle(SHUFFLED, pupil.parts(tmp_path / "tuned")))
    found = load_file(next((tmp_path / "tuned").glob("policy_preprocessor*.safetensors")))
    close(found[ACTION + ".mean"][SHUFFLE], data.labels.mean(axis=0))
    close(found[IMAGES + "wrist.std"].flatten(), data.frames["wrist"].std(axis=(0, 1, 2)) / 255)
