"""LeRobot's real policy classes, fine-tuned through the adapter."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import load_file

from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import Camera
from robot_rl.core.types import Query
from robot_rl.data.bundle import Bundle
from robot_rl.policies.devices import Device
from robot_rl.policies.imitation.batches import BatchSampler, Demonstrations
from robot_rl.policies.imitation.config import FinetuneConfig
from robot_rl.policies.imitation.trainer import Trainer
from robot_rl.policies.lerobot import training
from robot_rl.policies.lerobot.memory import recompute_activations
from robot_rl.policies.lerobot.policy import LeRobotPolicy
from robot_rl.policies.lerobot.training import TrainableLeRobot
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
    load,
    noise,
    observe,
)
from tests.policies.checkpoints import (
    ACTION,
    IMAGES,
    STATE,
    act_checkpoint,
    edit_json,
    edit_tensors,
    opened_by_lerobot,
    variant,
)

DELAY = 3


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


def enrol(folder, spec=ARM, data=None, names=None, **options):
    data = data or demonstrations(spec)
    config = FinetuneConfig(**{"max_delay": DELAY, "offsets": 3, "device": "cpu"} | options)
    pupil = TrainableLeRobot(bundle(folder, spec, **names or {}), data, config)
    return pupil, BatchSampler(data, MotionModel(spec), DELAY, pupil.ticks, pupil.history)


def train(pupil, sampler, steps, rate=1e-3):
    trainer = Trainer(pupil, sampler, steps=20, batch_size=2, rate=rate, seed=0)
    for _ in range(steps):
        trainer.step()


def loss(pupil, batch):
    torch.manual_seed(1)
    (losses,) = pupil.losses(batch)
    return losses["action"]


@pytest.mark.parametrize("kind", MAKERS)
def test_fine_tuning_shares_the_frames_learns_and_saves_a_plain_checkpoint(kind, saved, loaded, tmp_path):
    pupil, sampler = enrol(saved(kind))
    batch = sampler.at(np.array([2, 10]))  # The second has only two offsets left in its episode.
    stem = next(module for module in pupil.network.modules() if isinstance(module, torch.nn.Conv2d))
    encoded = []
    hook = stem.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[0])))
    first, shared = loss(pupil, batch).item(), sum(encoded)
    with torch.no_grad():  # Frames are shared only where there is a gradient.
        assert loss(pupil, batch).item() == pytest.approx(first, rel=1e-4)
    hook.remove()
    frames = len(ARM.cameras) * (pupil.history + 1)
    assert (shared, sum(encoded) - shared) == (2 * frames, 5 * frames)

    train(pupil, sampler, 4)
    assert loss(pupil, batch).item() < first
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
        pupil, sampler = enrol(folder)
        loss(pupil, sampler.at(np.array([2, 10]))).backward()
        return {name: p.grad for name, p in pupil.network.named_parameters() if p.grad is not None}

    shared = gradients()
    monkeypatch.setattr("robot_rl.policies.lerobot.sharing.vision_towers", lambda _: [])
    torch.testing.assert_close(shared, gradients())
    assert any(gradient.any() for name, gradient in shared.items() if "vision_tower" in name)


def one_step(pupil, batch):
    """Its loss, its gradients, and the most bytes of activations that it held for a backward pass."""
    trainer = Trainer(pupil, SimpleNamespace(draw=lambda _: batch), steps=20, batch_size=1, rate=0, seed=0)
    weights, held, most = {p.untyped_storage().data_ptr() for p in pupil.network.parameters()}, {}, [0]

    def keep(tensor):
        if (storage := tensor.untyped_storage()).data_ptr() not in weights:
            held[storage.data_ptr()] = storage.nbytes()
            most[0] = max(most[0], sum(held.values()))
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: held.clear() or tensor):
        found = trainer.step()["action"]
    return found, {n: p.grad for n, p in pupil.network.named_parameters() if p.grad is not None}, most[0]


@pytest.mark.parametrize("kind", ["act", "diffusion", "pi05", "smolvla"])
def test_accumulation_and_checkpointing_give_the_large_batchs_step_in_less_memory(kind, saved, monkeypatch):
    pupil, sampler = enrol(saved(kind), gradient_checkpointing=False)
    batch = sampler.at(np.array([2, 10, 11, 20]))  # Their numbers of rows and of valid targets all differ.
    # Noise must not depend on the pass that a row is in.
    monkeypatch.setattr(torch, "randn", lambda size, **_: torch.full(size, 0.3))
    monkeypatch.setattr(torch, "randn_like", lambda tensor: torch.full_like(tensor, 0.3))
    monkeypatch.setattr(torch, "normal", lambda size, **_: torch.full(size, 0.3))
    monkeypatch.setattr(torch, "randint", lambda size, **_: torch.full(size, 7))
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda _, size: torch.full(size, 0.6))
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda tensor, *_, **__: tensor)
    for module in pupil.network.modules():
        if isinstance(module, torch.nn.MultiheadAttention):
            module.dropout = 0
    *whole, most = one_step(pupil, batch)
    pupil._micro_batch = 3
    *accumulated, less = one_step(pupil, batch)
    recompute_activations(pupil.network, True)
    *recomputed, least = one_step(pupil, batch)
    torch.testing.assert_close(accumulated, whole, rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(recomputed, whole, rtol=1e-3, atol=1e-5)
    assert least < 0.7 * less and less < 0.9 * most


def test_a_vla_is_trained_in_passes_of_eight_rows_and_recomputes_them(saved, monkeypatch):
    def passes(**options):
        pupil, sampler = enrol(saved("pi05"), offsets=4, **options)
        count = len(list(pupil.losses(sampler.at(np.arange(6)))))
        return count, pupil.network.model.gradient_checkpointing_enabled

    assert passes() == (1, False)
    monkeypatch.setattr(training, "VLA", 1000)
    assert passes() == (3, True)
    assert passes(micro_batch=4, gradient_checkpointing=False) == (2, False)


def test_running_out_of_memory_names_the_keys_to_change(saved):
    def full(*_):
        raise torch.OutOfMemoryError

    pupil, sampler = enrol(saved("diffusion"))
    pupil.network.diffusion.unet.register_forward_hook(full)
    with pytest.raises(InputError, match=r"lower finetune\.micro_batch"):
        train(pupil, sampler, 1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_bf16_halves_frozen_weights_trains_in_float32_and_saves_what_runs(
    dtype, saved, tmp_path, monkeypatch
):
    """With the CPU in the place of a GPU that has bf16."""
    folder = variant(saved("pi05"), tmp_path / "base")
    edit_json(folder / "config.json", lambda table: table.update(dtype=dtype))
    if dtype == "bfloat16":
        rounded = lambda found: found.update({n: t.bfloat16() for n, t in found.items() if "_proj" in n})  # noqa: E731
        edit_tensors(folder / "model.safetensors", rounded)
    monkeypatch.setattr(Device, "named", lambda _: Device(torch.device("cpu"), bf16=True))
    (exact, _), (pupil, sampler) = (enrol(folder, lora=2, bf16=bf16) for bf16 in (False, True))
    assert {p.dtype for p in exact.network.parameters()} == {torch.float32}
    for module in pupil.network.modules():
        if isinstance(module, torch.nn.Linear):
            assert module.weight.dtype == (torch.float32 if module.weight.requires_grad else torch.bfloat16)
    batch = sampler.at(np.array([2, 10]))
    first = loss(pupil, batch).item()
    assert first == pytest.approx(loss(exact, batch).item(), rel=0.02) and first != loss(exact, batch).item()
    train(pupil, sampler, 3, rate=0.02)
    assert loss(pupil, batch).item() < first
    tuned = Bundle(ARM, pupil.parts(tmp_path / "tuned"))
    found = LeRobotPolicy(tuned).predict([ask(0)], noise("pi05"))
    monkeypatch.undo()
    wanted = LeRobotPolicy(tuned, device="cpu").predict([ask(0)], noise("pi05"))
    np.testing.assert_allclose(found, wanted, atol=0.2 if dtype == "bfloat16" else 1e-5)


def test_training_and_inference_give_the_model_the_same_input(saved, loaded, monkeypatch):
    pupil, sampler = enrol(saved("diffusion"), offsets=DELAY + 1)
    batch, policy, seen = sampler.at(np.array([5])), loaded("diffusion"), []
    for model in (pupil.network.diffusion, policy._network.diffusion):
        condition = model._prepare_global_conditioning
        monkeypatch.setattr(
            model, "_prepare_global_conditioning", lambda b, f=condition: seen.append(b) or f(b)
        )
    loss(pupil, batch)
    policy.predict([Query(observe(5), future, earlier=(observe(4),)) for future in batch.futures[0]])
    for key in (STATE, "observation.images"):
        assert torch.equal(seen[0][key], seen[1][key])
    assert len(seen[0][STATE].unique(dim=0)) == DELAY + 1


@pytest.mark.parametrize(
    ("kind", "module"), [("diffusion", "diffusion.unet"), ("pi05", "model.action_out_proj")]
)
def test_targets_that_are_not_valid_are_not_learned(kind, module, saved):
    data = dataclasses.replace(demonstrations(), taught=np.arange(24) < 5)
    pupil, sampler = enrol(saved(kind), data=data, offsets=DELAY + 1)
    batch, outputs = sampler.at(np.array([3])), []
    pupil.network.get_submodule(module).register_forward_hook(lambda _, __, output: outputs.append(output))
    (gradient,) = torch.autograd.grad(loss(pupil, batch), outputs)
    np.testing.assert_array_equal(gradient.any(dim=2), batch.valid[0, :2])


def test_lora_is_automatic_for_a_large_model_and_is_merged(saved, loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "LARGE", 1000)
    pupil, sampler = enrol(saved("pi05"))
    assert all("lora_" in name for name, p in pupil.network.named_parameters() if p.requires_grad)
    train(pupil, sampler, 3, rate=0.02)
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
    pupil, sampler = enrol(saved("pi05"), spec, data)
    train(pupil, sampler, 1)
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
    pupil, _ = enrol(folder, SHUFFLED, data, {"state": JOINTS, "action": JOINTS})
    LeRobotPolicy(Bundle(SHUFFLED, pupil.parts(tmp_path / "tuned")))
    found = load_file(next((tmp_path / "tuned").glob("policy_preprocessor*.safetensors")))
    close(found[ACTION + ".mean"][SHUFFLE], data.labels.mean(axis=0))
    close(found[IMAGES + "wrist.std"].flatten(), data.frames["wrist"].std(axis=(0, 1, 2)) / 255)
