import shutil
from pathlib import Path

import pytest

from robot_rl.core.errors import InputError
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import find_bundle
from robot_rl.runtime.learner import open_learner

REWARD = Path(__file__).parents[1] / "released/0.1.0/reward"


def recipe_in(lab):
    reward = {"reward.class": "robot_rl.reward_models.loading:load_reward"}
    return load_recipe("debug", reward | {"reward.options.folder": lab / "reward", "bundle": lab / "vla"})


@pytest.fixture
def moved(tmp_path):
    lab = tmp_path / "lab"
    find_bundle("shipped:pick").save(lab / "vla")
    shutil.copytree(REWARD, lab / "reward")
    with open_learner(recipe_in(lab), lab / "run"):
        pass
    return lab.rename(tmp_path / "elsewhere")


def test_a_run_that_has_moved_with_its_policy_and_reward_goes_on(moved):
    with open_learner(recipe_in(moved), moved / "run"):
        assert load_recipe(moved / "run/recipe.toml") == recipe_in(moved)


def test_a_move_does_not_let_another_policy_in(moved):
    bundle = find_bundle("shipped:pick")
    bundle.parts["vla"] = find_bundle("shipped:conveyor").parts["vla"]
    bundle.save(moved / "vla")
    with (
        pytest.raises(InputError, match="holds a run with bundle"),
        open_learner(recipe_in(moved), moved / "run"),
    ):
        pass


def test_a_move_does_not_let_a_reward_with_other_cameras_in(moved):
    bundle = find_bundle(str(moved / "reward"))
    bundle.parts["reward"].config["cameras"] = ["wrist", "front"]
    bundle.save(moved / "reward")
    with (
        pytest.raises(InputError, match=r"reward\.options\.folder"),
        open_learner(recipe_in(moved), moved / "run"),
    ):
        pass
