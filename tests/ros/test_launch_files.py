import os
import re
import tomllib
from xml.etree import ElementTree

import pytest

from robot_rl.core.errors import InputError
from robot_rl.ros.__main__ import NODES
from robot_rl.ros.parameters import ActorParameters, LearnerParameters, TwinParameters, read_parameters
from tests.ros.isolation import ROOT
from tests.ros.launching import LAUNCH, launch

PARAMETERS = {"actor": ActorParameters, "learner": LearnerParameters, "twin": TwinParameters}
FILES = {
    "actor": ["actor"],
    "franka": ["actor"],
    "go2": ["actor"],
    "learner": ["learner"],
    "sim": ["actor", "twin"],
    "teleop": ["actor", "game_controller_node"],
}
REQUIRED = {"actor": {"recipe": "franka-ros"}, "learner": {"recipe": "franka-ros", "out": "run"}}


def test_every_file_and_executable_is_checked_here_and_installed():
    assert {path.name for path in LAUNCH.glob("*.xml")} == {f"{name}.launch.xml" for name in FILES}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    scripts = [ROOT / path for path in project["tool"]["setuptools"]["data-files"]["lib/robot_rl"]]
    assert [script.name for script in scripts] == list(NODES) == list(PARAMETERS)
    for script in scripts:
        assert os.access(script, os.X_OK) and f"-m robot_rl.ros {script.name} " in script.read_text()
    assert f"foreach(node {' '.join(NODES)})" in (ROOT / "CMakeLists.txt").read_text()
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == project["project"]["version"]


@pytest.mark.parametrize("name", FILES)
def test_its_nodes_take_exactly_its_parameters_and_its_recipe_loads(name):
    nodes, arguments = launch(name, **REQUIRED.get(name, {}))
    assert [node.executable for node in nodes] == FILES[name]
    for node in nodes:
        if node.package == "robot_rl":
            kind = PARAMETERS[node.executable]
            assert node.parameters.keys() == set(kind.__struct_fields__)
            recipe = read_parameters(kind, node.parameters).load_recipe()
            assert recipe.attended and not recipe.safety.dry_run
    documented = re.findall(r"`(\w+)`", (ROOT / "docs/ros.md").read_text())
    assert arguments.keys() <= set(documented)


@pytest.mark.parametrize("name", FILES)
def test_its_arguments_reach_the_recipe(name, tmp_path):
    given = {"recipe": "franka", "bundle": "shipped:stack", "keys": str(tmp_path), "namespace": "left"}
    given |= {"learner": "tcp://127.0.0.1:5", "out": "run", "flags": "--episodes 7 --actor.name 'a b'"}
    if name != "learner":
        given |= {"dry_run": "true", "host": "127.0.0.1"}
    nodes, _ = launch(name, **given)
    assert {node.namespace for node in nodes} == {"left"}
    parameters = read_parameters(PARAMETERS[nodes[0].executable], nodes[0].parameters)
    recipe = parameters.load_recipe()
    assert (recipe.bundle, recipe.link.keys) == ("shipped:stack", str(tmp_path))
    assert (recipe.practice.episodes, recipe.actor.name) == (7, "a b")
    if name == "learner":
        assert parameters.bind == given["learner"]
    else:
        assert parameters.learner == given["learner"]
        assert recipe.safety.dry_run and recipe.robot.options["host"] == "127.0.0.1"


@pytest.mark.parametrize(("name", "recipe"), [("franka", "franka-joints-ros"), ("sim", "franka-joints-twin")])
def test_the_frankas_files_take_its_joint_space_recipes(name, recipe):
    for node in launch(name, recipe=recipe)[0]:
        loaded = read_parameters(PARAMETERS[node.executable], node.parameters).load_recipe()
        assert loaded.attended and loaded.describe_robot().action[0].name == "joint1"


@pytest.mark.parametrize("name", ["franka", "go2", "sim"])
def test_the_mode_reaches_every_node(name):
    for node in launch(name, mode="deploy")[0]:
        assert read_parameters(PARAMETERS[node.executable], node.parameters).mode == "deploy"


def test_the_default_of_dry_run_does_not_undo_a_recipes():
    [node], _ = launch("franka", flags="--safety.dry-run true")
    assert read_parameters(ActorParameters, node.parameters).load_recipe().safety.dry_run


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"recipe": "franka", "dryrun": True}, "did you mean 'dry_run'"),
        ({"recipe": "franka", "dry_run": "yes"}, "Expected `bool`"),
        ({"recipe": "franka", "mode": "deplyo"}, "Invalid enum value 'deplyo'"),
        ({"recipe": ""}, "missing required field `recipe`"),
        ({"recipe": "franka", "flags": "--actor.name 'a"}, "No closing quotation"),
        ({"recipe": "franka", "flags": "--learner tcp://127.0.0.1:5"}, "launch arguments of their own"),
    ],
)
def test_bad_parameters_are_named(given, complaint):
    with pytest.raises(InputError, match=complaint):
        read_parameters(ActorParameters, given).load_recipe()
