"""Finding a LeRobot checkpoint and opening its files, whole or damaged."""

import subprocess
import sys
from fnmatch import fnmatch

import numpy as np
import pytest
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import load_file

from robot_rl.core.errors import InputError
from robot_rl.policies.devices import Device
from robot_rl.policies.lerobot import checkpoint
from robot_rl.policies.lerobot.checkpoint import Names, is_checkpoint, lerobot_part
from robot_rl.policies.lerobot.opening import read_config
from robot_rl.policies.lerobot.policy import LeRobotPolicy
from tests.policies.arm import (
    ask,
    bundle,
    close,
    lerobots_actions,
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
