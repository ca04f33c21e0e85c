"""Can a reward model be fooled by a clock? Held-out episodes frozen, and played forward and then back.

    python benchmarks/reward_video.py MODEL DATASET

MODEL is what `robot-rl reward train --data DATASET` made. Each altered episode is encoded as H.264
and decoded again, so that no two of its frames need be alike.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from robot_rl.data.bundle import Bundle
from robot_rl.reporting.video import encode_video
from robot_rl.reward_models.loading import reward_of, settings_of
from robot_rl.reward_models.training.mismatch import spaced
from robot_rl.runtime.reward_dataset import RewardDataset, embed


def recoded(pictures: list[np.ndarray]) -> list[np.ndarray]:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "clip.mp4"
        encode_video(path, iter(pictures), 5)
        with av.open(str(path)) as video:
            return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def measure(folder: Path, source: str) -> dict[str, float]:
    bundle, dataset = Bundle.load(folder), RewardDataset(source)
    dataset.present_as(bundle.spec, ())
    model, [camera] = reward_of(bundle), bundle.spec.cameras
    gains, gaps = [], []

    def curve(pictures: list[np.ndarray], instruction: str) -> np.ndarray:
        return model.score(embed(model, ({camera.name: p} for p in recoded(pictures)), instruction))[0]

    for episode in dataset.episodes:
        if dataset.fingerprint(episode) not in settings_of(bundle).trained_on:
            pictures = [images[camera.name] for images in dataset.frames(episode, spaced(episode.length, 15))]
            for still in pictures[::7]:
                frozen = curve([still] * 10, episode.instruction)
                gains.append(frozen.max() - frozen[0])
            there_and_back = curve(pictures + pictures[::-1], episode.instruction)
            gaps.append(abs(there_and_back[-1] - there_and_back[0]))
    return {
        "episodes": len(gaps),
        "worst_frozen_gain": float(max(gains)),
        "worst_undone_gap": float(max(gaps)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset")
    arguments = parser.parse_args()
    print(json.dumps(measure(arguments.model, arguments.dataset)))
