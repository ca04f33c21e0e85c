"""What set-up's recipe does to the robots that are shipped. tests/page has the page."""

import numpy as np
import pytest

from robot_rl.actor.cropping import CroppedRobot
from robot_rl.console.state import Command, ConsoleState
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.spec import require_match
from robot_rl.jobs.setup import set_up
from robot_rl.jobs.setup_editor import RecipeEditor
from robot_rl.recipes.loader import load_recipe
from tests.fakes import Slider
from tests.hardware.test_franka import START, franka, ready
from tests.page.fakes import Bench


def editing(robot, recipe, tmp_path):
    console = ConsoleState(10, [], "robot")
    return RecipeEditor(robot, console, recipe, tmp_path / "recipe.toml").follow, console


@pytest.mark.parametrize(("name", "move", "near"), [("debug", 0.02, 0.002), ("so101-twin", 8, 2)])
def test_a_twin_starts_at_the_marked_pose_until_that_is_undone(name, move, near, tmp_path):
    recipe = load_recipe(name)
    robot = recipe.robot(LockstepClock())
    first, (follow, _) = robot.observe().state, editing(robot, recipe, tmp_path)
    for _ in range(3):
        robot.command(np.array([move, move, 0, 0.08]) if name == "debug" else first + move)
    marked = robot.observe().state[:2]
    assert np.abs(marked - first[:2]).min() > 2 * near
    follow(Command("pose"))
    later = load_recipe(tmp_path / "recipe.toml").robot(LockstepClock())
    for each in robot, later:
        each.reset(7)
        assert each.observe().state[:2] == pytest.approx(marked, abs=near)
    follow(Command("revert"))
    robot.reset(0)
    assert robot.observe().state == pytest.approx(first)
    assert load_recipe(tmp_path / "recipe.toml") == recipe


def test_a_franka_resets_to_the_marked_pose_and_one_outside_the_workspace_is_named(tmp_path):
    robot, arm = ready()
    follow, console = editing(robot, load_recipe("debug", {"safety.workspace.z": [0.02, 0.2]}), tmp_path)
    arm.pose = np.array([0.45, 0.1, 0.22, 0, 0, 0])
    follow(Command("pose"))
    assert (console.setup.pose, console.setup.outside) == ("0.45, 0.1, 0.22", ["z"])
    start = load_recipe(tmp_path / "recipe.toml").robot.options["start"]
    for each in robot, franka(arm, start=start):
        arm.pose = np.array([*START, 0, 0, 0])
        each.reset(0)
        assert arm.pose[:3] == pytest.approx([0.45, 0.1, 0.22])
    follow(Command("revert"))
    robot.reset(0)
    assert arm.pose[:3] == pytest.approx(START)


def test_a_robot_without_reset_to_says_so(recipe, tmp_path):
    follow, console = editing(Slider(LockstepClock()), recipe, tmp_path)
    assert console.setup.pose is None
    with pytest.raises(InputError, match="chooses its own reset pose"):
        follow(Command("pose"))


def test_cameras_that_swap_names_swap_pictures_and_the_bundle_still_fits():
    view = CroppedRobot(Bench(LockstepClock()), {}, names={"usb0": "usb1", "usb1": "usb0"})
    require_match(Bench.spec, view.spec, "the bundle")
    assert {name: image.min() for name, image in view.observe().images.items()} == {"usb0": 120, "usb1": 20}


@pytest.mark.parametrize(
    ("names", "cause"),
    [({"usb0": ""}, "letters, digits"), ({"usb0": "usb1"}, "two cameras"), ({"usb": "a"}, "did you mean")],
)
def test_a_bad_name_is_refused(names, cause):
    with pytest.raises(InputError, match=cause):
        CroppedRobot(Bench(LockstepClock()), {}, names=names)


def test_a_runs_recipe_is_not_set_up_over(recipe, tmp_path):
    (tmp_path / "episodes.sqlite").touch()
    with pytest.raises(InputError, match="holds a run"):
        set_up(recipe, tmp_path)
