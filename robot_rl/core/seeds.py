"""Episode seeds, drawn apart for each purpose so that evaluation never meets a layout from training."""

import zlib

import numpy as np


def episode_seed(purpose: str, seed: int, episode: int) -> int:
    sequence = np.random.SeedSequence([zlib.crc32(purpose.encode()), seed, episode])
    return int(sequence.generate_state(1, np.uint64)[0] >> np.uint64(1))
