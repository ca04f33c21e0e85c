"""What each release stored, kept as it wrote it, still opens whole. The keys' secrets are dummies.

The run is of `task.toml`, and its spool holds three ticks that never reached the learner.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from robot_rl.api import load_recipe, train
from robot_rl.cli.main import main
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.runtime.runs import resumed_recipe
from robot_rl.transport.keys import Allowed, public_key, read_key


@pytest.fixture(
    params=sorted(path.parent for path in Path(__file__).parent.glob("*/task.toml")),
    ids=lambda path: path.name,
)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def ticks(run):
    with closing(EpisodeStore(run / "episodes.sqlite")) as store:
        return list(store.ticks())


def test_a_run_resumes_with_its_ticks_its_weights_and_its_spool(stored, capfd):
    run, before = stored / "run", ticks(stored / "run")
    own = resumed_recipe(RunFolder(run), load_recipe(run / "recipe.toml", {"encoder.steps": 10}))
    first = resumed_recipe(RunFolder(run), load_recipe(stored / "task.toml"))
    assert own == replace(first, link=own.link) and own.auto == ("actor.exploration", "residual.scale")
    summary = train(load_recipe(run / "recipe.toml", {"practice.episodes": 3}), str(run))
    after = ticks(run)
    assert (summary.demonstrations, summary.episodes, len(before)) == (1, 3, 85)
    assert after[: len(before)] == before
    assert [tick.index for tick in after if tick.episode == 3] == [0, 1, 2]
    assert after[len(before) + 3].residual_version == 46
    assert "critics and optimisers" in capfd.readouterr().err


def test_a_reward_model_scores_a_recording_as_it_did(stored, capsys):
    assert (
        main(["reward", "score", str(stored / "reward"), "--data", str(stored / "recording"), "--json"]) == 0
    )
    [episode] = json.loads(capsys.readouterr().out)["episodes"]
    assert episode["progress"][::5] == pytest.approx([0.009, 0.224, 0.534, 0.660, 0.934], abs=0.002)


def test_keys_let_their_actor_in(stored):
    assert Allowed(stored / "keys/server").name(public_key(read_key(stored / "keys/robot"))) == "robot"
