"""An instruction as numbers, with no vocabulary to agree on."""

import zlib
from functools import lru_cache
from itertools import pairwise

import numpy as np

from robot_rl.core.types import Array
from robot_rl.policies.encoders.keypoints import words

BUCKETS = 256


def word_pairs(instruction: str) -> list[str]:
    """Neighbouring words, which tell "red on blue" from "blue on red"."""
    return [" ".join(pair) for pair in pairwise(words(instruction))]


@lru_cache(1024)
def hashed(instruction: str) -> Array:
    """`BUCKETS` numbers for its words, then as many for its pairs of words. A term sets two of them."""
    bag = np.zeros((2, BUCKETS), np.float32)
    for row, terms in enumerate((words(instruction), word_pairs(instruction))):
        for code in (zlib.crc32(term.encode()) for term in terms):
            bag[row, [code % BUCKETS, (code >> 16) % BUCKETS]] = 0.5**0.5
    return bag.flatten()
