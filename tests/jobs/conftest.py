import pytest

from robot_rl.recipes.loader import load_recipe
from tests.fakes import slider_bundle


@pytest.fixture
def recipe(tmp_path):
    slider_bundle().save(tmp_path / "bundle")
    (tmp_path / "slider.toml").write_text("""
        bundle = "bundle"
        robot.class = "tests.fakes:Slider"
        teleop.class = "tests.fakes:Operator"
        reward.options.steps = 5
        encoder.steps = 5
        actor.delay = 2
        practice.demonstrations = 2
        learner = { warm_up_updates = 3, batch_size = 8 }
        finetune = { steps = 30, batch_size = 8, max_delay = 3 }
    """)
    return load_recipe(tmp_path / "slider.toml")
