"""LeRobot's own policies on the `pick` twin, by the commands that a user would type.

    python -m benchmarks.checkpoints act|smolvla --out DIR

The scripted operator's demonstrations are exported. ACT is trained on them by `lerobot-train`, scored
as it is, fine-tuned for the delay and given practice. SmolVLA is fine-tuned, served and run in real time.
Stages that are already in DIR are not run again.
"""

import argparse
import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import safetensors.torch
from lerobot.datasets.dataset_metadata import LeRobotDatasetMetadata
from lerobot.policies import make_policy, make_policy_config, make_pre_post_processors

from robot_rl.data.hub import locate_model
from robot_rl.policies.fast_path.resnet import RESNET

NAME = "robot-rl/export"
SIZES = {
    "act": {
        "dim_model": 128,
        "n_heads": 4,
        "dim_feedforward": 512,
        "n_encoder_layers": 2,
        "n_vae_encoder_layers": 1,
        "optimizer_lr": 3e-4,
        "optimizer_lr_backbone": 3e-5,
        "pretrained_backbone_weights": None,
    },
    "smolvla": {
        "load_vlm_weights": True,
        "num_vlm_layers": 4,
        "expert_width_multiplier": 0.25,
        "resize_imgs_with_padding": (64, 64),
        "num_steps": 4,
        "optimizer_lr": 1e-3,
    },
}
"""Small enough for a CPU."""


def robot_rl(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "robot_rl", *map(str, arguments), "--json"]


def stage(result: Path, *arguments: object) -> dict[str, Any]:
    if not result.exists():
        result.write_bytes(subprocess.check_output(robot_rl(*arguments)))
    print(result.stem, result.read_text().strip(), flush=True)
    return json.loads(result.read_text())


def demonstrations(out: Path) -> Path:
    only = "--episodes", 0, "--practice.evaluation_episodes", 1, "--learner.warm_up_updates", 0
    stage(
        out / "shown.json", "train", "pick", "--out", out / "shown", "--practice.demonstrations", 100, *only
    )
    stage(out / "export.json", "data", "export", out / "shown", "--out", out / "dataset")
    return out / "dataset"


def untrained(kind: str, dataset: Path, folder: Path) -> Path:
    """On pretrained vision weights, with the dataset's features and statistics."""
    if not folder.exists():
        meta = LeRobotDatasetMetadata(NAME, dataset)
        config = make_policy_config(kind, device="cpu", chunk_size=16, n_action_steps=8, **SIZES[kind])
        policy = make_policy(config, meta)
        if kind == "act":
            weights = safetensors.torch.load_file(locate_model(RESNET, "model.safetensors"))
            policy.model.backbone.load_state_dict({k: weights[k] for k in policy.model.backbone.state_dict()})
        for part in (policy, *make_pre_post_processors(config, dataset_stats=meta.stats)):
            part.save_pretrained(folder)
    return folder


def act(out: Path, dataset: Path) -> None:
    trained, tuned = out / "act", out / "act-tuned"
    if not trained.exists():
        flags = {
            "policy.path": untrained("act", dataset, out / "act-untrained"),
            "policy.push_to_hub": "false",
            "trackio.enable": "false",  # By default it uploads the training's logs.
            "dataset.repo_id": NAME,
            "dataset.root": dataset,
            "output_dir": trained,
            "steps": 600,
            "batch_size": 16,
            "num_workers": 0,
        }
        command = [sys.executable, "-m", "lerobot.scripts.lerobot_train"]
        subprocess.run([*command, *(f"--{k}={v}" for k, v in flags.items())], check=True, stdout=sys.stderr)
    stage(out / "as-it-is.json", "eval", "pick", "--bundle", trained)
    tuning = "--data", dataset, "--out", tuned, "--steps", 200, "--finetune.batch_size", 16
    stage(out / "act-tuned.json", "finetune", "pick", "--bundle", trained, *tuning)
    policy = "--bundle", next(tuned.glob("vla-*")), "--inference", "rollforward"
    for name, flags in (
        ("fitted", ("--data", dataset)),
        ("keypoints", ("--lerobot.encoder", "shipped:pick")),
    ):
        stage(out / f"{name}.json", "train", "pick", *policy, *flags, "--out", out / name)


def smolvla(out: Path, dataset: Path) -> None:
    base, tuned = untrained("smolvla", dataset, out / "smolvla-untrained"), out / "smolvla"
    tuning = "--data", dataset, "--out", tuned, "--steps", 300, "--finetune.batch_size", 8
    stage(out / "smolvla.json", "finetune", "pick", "--bundle", base, *tuning)
    with subprocess.Popen(robot_rl("serve", "pick", "--bundle", tuned), stdout=subprocess.PIPE) as server:
        try:
            served = "--server", json.loads(server.stdout.readline())["address"], "--clock", "realtime"
            stage(out / "served.json", "eval", "pick", "--bundle", tuned, *served, "--episodes", 10)
        finally:
            server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", choices=SIZES)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    {"act": act, "smolvla": smolvla}[given.policy](given.out, demonstrations(given.out))
