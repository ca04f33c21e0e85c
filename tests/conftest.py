import os

import pytest
import torch
from hypothesis import settings

from robot_rl.core.garbage import collect_rarely
from robot_rl.recipes.loader import load_recipe
from tests.forking import fork_children

collect_rarely()
fork_children()
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    """Workers take files in this order. With the long ones first, they finish together."""
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/system/", "tests/ros/")))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def own_spool_folder(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture(autouse=True)
def usual_priority():
    """Run as root, the AV1 encoder gives its caller real-time priority, which later tests would inherit."""
    usual = os.sched_getscheduler(0), os.sched_getparam(0)
    yield
    os.sched_setscheduler(0, *usual)


@pytest.fixture(scope="session")
def shipped():
    return load_recipe("pick").load_bundle()
