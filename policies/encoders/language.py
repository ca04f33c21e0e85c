"""An instruction as numbers: by a vocabulary, or hashed so that none has to be agreed on."""

import re
import zlib
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array

BUCKETS = 256


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def vocabulary_of(instructions: Iterable[str]) -> tuple[str, ...]:
    """Their words and, if only the order of words tells two of them apart, their runs of three words."""
    sentences = {tuple(words(instruction)) for instruction in instructions}
    terms = {word for sentence in sentences for word in sentence or [""]}  # "" matches only no instruction.
    if len(set(map(frozenset, sentences))) < len(sentences):
        terms |= {" ".join(sentence[i : i + 3]) for sentence in sentences for i in range(len(sentence) - 2)}
    return tuple(sorted(terms))


@lru_cache(1024)
def bag_of_words(vocabulary: tuple[str, ...], instruction: str) -> Array:
    """Which terms of the vocabulary the instruction has. Other words are ignored."""
    sentence = f" {' '.join(words(instruction))} "
    bag = np.array([f" {term} " in sentence for term in vocabulary], np.float32)
    if not bag.any():
        raise InputError(f"the policy knows no word of {instruction!r}; it knows {', '.join(vocabulary)}")
    return bag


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
