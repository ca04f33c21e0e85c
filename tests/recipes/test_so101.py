from pathlib import Path

import pytest

from robot_rl.core.errors import InputError
from robot_rl.recipes.loader import load_recipe
from robot_rl.recipes.schema import AUTO_KEYS

EXAMPLE = Path(__file__).parents[2] / "examples/so101.toml"


def test_the_twin_and_the_real_arm_have_one_spec():
    assert load_recipe(EXAMPLE).describe_robot() == load_recipe("so101-twin").describe_robot()


def test_the_twins_cameras_can_follow_a_labs():
    sizes = {"width": 320, "height": 240}
    real = load_recipe(EXAMPLE, {"robot.options.cameras": {"front": sizes, "wrist": sizes}})
    twin = load_recipe("so101-twin", {"robot.options.pixels": [320, 240]})
    assert real.describe_robot() == twin.describe_robot() != load_recipe("so101-twin").describe_robot()


@pytest.mark.parametrize(
    ("given", "message"),
    [({}, "needs the option port"), ({"robot.options.port": "arm"}, "'front' needs either device")],
)
def test_the_real_recipe_names_no_port_and_no_device(given, message):
    recipe = load_recipe("so101", given)
    assert (recipe.clock, recipe.teleop.options) == ("realtime", {"type": "so101_leader"})
    with pytest.raises(InputError, match=message):
        recipe.describe_robot()


def test_the_twin_learns_from_nothing_with_the_defaults():
    recipe = load_recipe("so101-twin")
    assert (recipe.bundle, recipe.auto) == ("", AUTO_KEYS)
