import pytest
from msgspec.structs import replace

from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.learner import open_learner
from tests.fakes import slider_bundle
from tests.learner.fakes import join, play


@pytest.fixture
def recipe(tmp_path):
    slider_bundle().save(tmp_path / "start")
    changes = {
        "bundle": tmp_path / "start",
        "practice.demonstrations": 1,
        "done.frames": 2,
        "done.record": 0,
        "encoder.fit": False,
        "reward.class": "tests.learner.fakes:Brightness",
    }
    recipe = load_recipe("debug", changes)
    return replace(recipe, done=replace(recipe.done, state={"grip": (0.25, 0.75)}))


@pytest.fixture
def learner(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        assert not any(play(learner, 0, [0, 100, 250, 250], True)), "nothing is labelled before the first fit"
        yield learner
