"""A small LeRobot checkpoint of each kind, made when a test first asks for it."""

import functools
import shutil
from types import SimpleNamespace
from unittest import mock

import pytest
from transformers import AutoTokenizer

from tests.policies.arm import ARM, MAKERS, load
from tests.policies.checkpoints import tiny_pi, variant


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    root = tmp_path_factory.mktemp("lerobot")
    saved = functools.cache(lambda kind: MAKERS[kind](root / kind, ARM))
    loaded = functools.cache(lambda kind: load(saved(kind)))
    tokenizer = functools.cache(AutoTokenizer.from_pretrained)  # It takes longer than a tiny policy does.
    yield SimpleNamespace(saved=saved, loaded=loaded, tokenizer=tokenizer)
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def saved(caches):
    """The checkpoints outlast a module, and the patches that they need do not."""
    tokenizers = "lerobot.processor.tokenizer_processor.AutoTokenizer"
    with tiny_pi("pi05"), tiny_pi("pi0"), mock.patch(tokenizers, from_pretrained=caches.tokenizer):
        yield caches.saved


@pytest.fixture(scope="module")
def loaded(saved, caches):
    return caches.loaded


@pytest.fixture
def act(saved, tmp_path):
    return variant(saved("act"), tmp_path / "act")
