"""Samples that LeRobot 0.6.1 wrote, with its own answers. Run this module under that version to make them.

A checkpoint's weights are too large to keep, so the samples list their names and shapes, from which
`unpack` draws the same values again.
"""

import json
import shutil
import zlib
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from safetensors.numpy import load_file, save_file

from tests.policies.arm import ARM, JOINTS, MAKERS, ask, lerobots_actions, noise
from tests.policies.checkpoints import ACTION, IMAGES, STATE, opened_by_lerobot, tiny_pi

SAMPLES = Path(__file__).with_name("lerobot-0.6")
KINDS = ("act", "diffusion", "pi0", "pi05")


def unpack(kind, folder):
    shutil.copytree(SAMPLES / kind, folder)
    weights = {}
    for name, shape in json.loads((folder / "shapes.json").read_text()).items():
        drawn = np.random.RandomState(zlib.crc32(name.encode())).randn(1009).astype(np.float32)
        drawn = np.resize(drawn, shape)
        if len(shape) > 1:
            weights[name] = drawn / np.float32(np.prod(shape[1:]) ** 0.5)
        else:
            weights[name] = drawn / 10 + name.endswith(("weight", "running_var"))
    save_file(weights, folder / "model.safetensors")
    return folder


def _checkpoint(kind, scratch):
    weights = MAKERS[kind](SAMPLES / kind, ARM) / "model.safetensors"
    shapes = {name: array.shape for name, array in load_file(weights).items()}
    weights.with_name("shapes.json").write_text(json.dumps(shapes))
    weights.unlink()
    return lerobots_actions(opened_by_lerobot(unpack(kind, scratch / kind)), ask(0), noise(kind))


def _dataset():
    features = {key: {"dtype": "float32", "shape": (3,), "names": list(JOINTS)} for key in (STATE, ACTION)}
    for name, dtype in ("front", "video"), ("wrist", "image"):
        features[IMAGES + name] = {"dtype": dtype, "shape": (24, 32, 3), "names": ["h", "w", "c"]}
    dataset = LeRobotDataset.create("lab/arm", 10, features, SAMPLES / "dataset", "arm")
    for episode, task in enumerate(("lift the cube", "drop it")):
        for tick in range(4):
            frame, state = (
                np.full((24, 32, 3), 40 + 100 * episode, np.uint8),
                np.float32([tick, episode, 1]) / 4,
            )
            frame[8:16, 8 * tick : 8 * tick + 8] = 220, 30, 30
            images = {IMAGES + "front": frame, IMAGES + "wrist": 255 - frame}
            dataset.add_frame({STATE: state, ACTION: state + 0.25, "task": task, **images})
        dataset.save_episode()
    dataset.finalize()
    rows = list(LeRobotDataset("lab/arm", SAMPLES / "dataset", video_backend="pyav"))
    found = {key: np.stack([row[key] for row in rows]) for key in features}
    return {
        k: np.uint8(np.round(255 * v)).transpose(0, 2, 3, 1) if IMAGES in k else v for k, v in found.items()
    }


if __name__ == "__main__":
    assert version("lerobot") == "0.6.1"
    with tiny_pi("pi05"), tiny_pi("pi0"), TemporaryDirectory() as scratch:
        chunks = {kind: _checkpoint(kind, Path(scratch)) for kind in KINDS}
    np.savez_compressed(SAMPLES / "answers.npz", **chunks, **_dataset())
