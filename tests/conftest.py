import pytest
import torch
from hypothesis import settings

from robot_rl.core.garbage import collect_rarely
from robot_rl.recipes.reading import load_recipe

collect_rarely()
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def own_spool_folder(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture(scope="session")
def shipped():
    return load_recipe("pick").load_bundle()
