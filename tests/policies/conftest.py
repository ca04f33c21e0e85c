"""A small LeRobot checkpoint of each kind, made when a test first asks for it."""

import functools
import shutil
from unittest import mock

import pytest
from transformers import AutoTokenizer

from tests.policies.arm import ARM, MAKERS, load
from tests.policies.checkpoints import tiny_pi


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
