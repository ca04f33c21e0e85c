"""docs/deploy.md as it is written, on the demo's bundle and the twin."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from robot_rl import api
from robot_rl.runtime import deployed_policy, robot
from robot_rl.runtime.subprocesses import inference_process
from tests.demo import save_demo_bundle

EPISODES, OWN_LOOP = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/deploy.md").read_text(), re.S
)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """One inference worker serves every test."""
    folder = tmp_path_factory.mktemp("deploy")
    recipe = api.load_recipe("pick", {"bundle": save_demo_bundle(folder / "runs/demo/bundle")})
    with inference_process(recipe) as address, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for module in (robot, deployed_policy):
            patch.setattr(module, "serving", lambda _: nullcontext(address))
        yield recipe


def test_the_model_ends_episodes_as_done_and_the_simulator_agrees(recipe):
    result = api.deploy(recipe, episodes=5)
    assert result.confirmed == result.done >= 4


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        (EPISODES, lambda names: names["result"].succeeded),
        (OWN_LOOP, lambda names: names["robot"].succeeded()),
    ],
    ids=["episodes", "own loop"],
)
def test_so_do_the_python_lines(recipe, lines, verdict):
    said = []
    names = {"print": lambda done, ticks: said.append((done, verdict(names)))}
    exec(lines, names)
    confirmed = [succeeded for done, succeeded in said if done]
    assert len(confirmed) >= 2 and all(confirmed)
