"""The parts of `make gpu` that need large libraries. Each imports its own, and downloads nothing."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import torch

from benchmarks.gpu_parts import (
    AFTER_TRAINING,
    FULL,
    SAME_WEIGHTS,
    Figures,
    Sizes,
    gap,
    rate,
    require_on,
    robot,
    sweep,
)
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Observation, Query
from robot_rl.data.bundle import Bundle
from robot_rl.policies.devices import CPU
from robot_rl.policies.lerobot.checkpoint import Names, lerobot_part
from robot_rl.policies.loading import load_vla
from robot_rl.reward_models.progress import ProgressModel


def siglip(device: torch.device, sizes: Sizes) -> Figures:
    """The pretrained backbone of the reward model, with random weights."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast, SiglipConfig, SiglipModel

    torch.manual_seed(0)
    narrow = {"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1}
    vision = {"num_hidden_layers": 4} if sizes is FULL else narrow
    words = Tokenizer(models.WordLevel({"pad": 0, "sweep": 1}, unk_token="pad"))
    bundle, (frames, _) = Bundle(robot(sizes), {}), sweep(sizes)
    with TemporaryDirectory() as folder:
        SiglipModel(SiglipConfig(text_config=narrow, vision_config=vision)).save_pretrained(folder)
        PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad").save_pretrained(folder)
        made = [ProgressModel(bundle, folder, device=str(where)) for where in (CPU, device)]
    require_on(device, made[1]._backbone._model)
    here, there = (partial(model.watch(frames[0], "sweep"), frames[-1]) for model in made)
    return {
        "embeddings, gap": gap(there(), here(), SAME_WEIGHTS),
        "ticks a second": rate(there, sizes),
        "ticks a second on the CPU": rate(here, sizes),
    }


class Recorded:
    """The robot of the tests' small dataset, with a camera of any size."""

    @staticmethod
    def describe(width: int, height: int) -> RobotSpec:
        from tests.fakes import SPEC

        return msgspec.structs.replace(SPEC, cameras=(Camera("eye", width, height),))


def lerobot(device: torch.device, sizes: Sizes) -> Figures:
    """`robot-rl finetune` on a small ACT with random weights, and then the bundle that it makes."""
    from robot_rl.cli.main import main
    from tests.data.layouts import EYE, actions, picture, states, write_dataset
    from tests.policies.checkpoints import act_checkpoint

    size, steps = (sizes.height, sizes.width), 100 if sizes is FULL else 20
    spec, state = Recorded.describe(sizes.width, sizes.height), np.float32(states(1)[2])
    query = Query(Observation({"eye": picture(1, 2, size)}, state, "stop", 0), state)
    with TemporaryDirectory() as scratch:
        start, data, out, recipe = (Path(scratch, name) for name in ("start", "data", "out", "recipe.toml"))
        act_checkpoint(start, spec)
        write_dataset(data, cameras={EYE: size})
        options = {"width": sizes.width, "height": sizes.height}
        settings = {
            "bundle": str(start),
            "device": str(device),
            "robot": {"class": f"{__name__}:Recorded", "options": options},
            "finetune": {"steps": steps, "batch_size": 8, "learning_rate": 1e-3, "max_delay": 2}
            | {"micro_batch": 4, "gradient_checkpointing": True, "bf16": True},
        }
        recipe.write_bytes(msgspec.toml.encode(settings))
        began = time.perf_counter()
        if status := main(["finetune", str(recipe), f"--data={data}", f"--out={out}"]):
            raise AssertionError(f"robot-rl finetune ended with status {status}")
        seconds = time.perf_counter() - began
        if device.type == "cuda" and not torch.cuda.max_memory_allocated(device) > 1e7:
            raise AssertionError("robot-rl finetune did not use the GPU")
        tuned = Bundle.load(out)
        here, there = (load_vla(tuned, str(where)) for where in (CPU, device))
        untuned = load_vla(Bundle(spec, {"vla": lerobot_part(str(start), Names())}), "cpu")
    before, after = (np.abs(p.predict([query])[0, :4] - actions(1)[2:6]).mean() for p in (untuned, there))
    if not after < before:
        raise AssertionError(f"fine-tuning took the actions' error from {before:.3g} to {after:.3g}")
    return {
        "error of the actions, as a share of that before": float(after / before),
        "actions, gap": gap(there.predict([query]), here.predict([query]), AFTER_TRAINING),
        f"seconds for the command, with {steps} steps": seconds,
        "chunks a second": rate(partial(there.predict, [query]), sizes),
    }


def warp_franka(device: torch.device, sizes: Sizes) -> Figures:
    """What `make warp` checks: states and frames follow plain MuJoCo's, and the scripted expert succeeds."""
    from tests.sim.test_collect import follow_in_both

    figures = {}
    for task in ("pick", "stack", "insert", "conveyor") if sizes is FULL else ("pick",):
        began = time.perf_counter()
        follow_in_both(task, _backend(device), 1e-3)
        figures[f"seconds for {task}, with compiling"] = time.perf_counter() - began
    return figures


def warp_go2(device: torch.device, sizes: Sizes) -> Figures:
    """The shipped policy walks in many worlds at once."""
    from robot_rl.policies.loading import load_mlp
    from robot_rl.recipes.schema import find_bundle
    from robot_rl.sim.go2.walk import Walk

    worlds, ticks = Walk(4096 if sizes is FULL else 2, _backend(device), 0, staggered=False), 50
    policy, fell = load_mlp(find_bundle("shipped:go2-walk")).to(worlds.device), []

    @torch.no_grad()
    def walk() -> None:
        state, down = worlds.reset().state, torch.zeros(worlds.count, dtype=torch.bool, device=worlds.device)
        for _ in range(ticks):
            step = worlds.step(policy.act(state))
            state = step.seen.state
            down |= step.terminated | ~state.isfinite().all(1)
        fell.append(down.float().mean().item())

    walk()
    if fell[0] > 0.1:
        raise AssertionError(f"{fell[0]:.0%} of the robots fell within {ticks} ticks")
    return {
        "share that fell": fell[0],
        "ticks a second, in all worlds": worlds.count * ticks * rate(walk, sizes),
    }


def _backend(device: torch.device) -> str:
    return "warp" if device.type == "cuda" else "warp-cpu"
