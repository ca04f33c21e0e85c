import shutil
from contextlib import closing

import numpy as np
import pytest
from filelock import FileLock
from msgspec.structs import replace

from robot_rl.cli.arguments import parse
from robot_rl.cli.data import run as run_command
from robot_rl.core.errors import InputError
from robot_rl.core.types import Observation, Query
from robot_rl.data.recordings import open_recordings
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import read_run
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.data_import import import_dataset
from robot_rl.policies.fast_path.encoders import load_encoder
from robot_rl.policies.loading import load_vla
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import PROTOCOL, Join, Poll
from tests.data.layouts import EYE, actions, change_info, change_rows, picture, states, write_dataset
from tests.fakes import SPEC

DATA = "data/chunk-000/episode_000001.parquet"


def stored(out):
    with closing(EpisodeStore(RunFolder(out).store)) as store:
        return list(store.ticks()), store.outcomes()


def test_episodes_become_demonstrations_with_features_and_base_actions(recipe, tmp_path):
    cameras = {EYE: (16, 16), "observation.images.spare": (8, 8)}
    root = write_dataset(tmp_path / "d", "v3.0", None, cameras, successes=(True, False, True))
    import_dataset(str(root), recipe, tmp_path / "fitted")
    assert not any(tick.features for tick in stored(tmp_path / "fitted")[0]), "its learner makes its own"
    recipe = replace(recipe, encoder=replace(recipe.encoder, fit=False))
    found, added = import_dataset(str(root), recipe, tmp_path / "run")
    assert (found.episodes, found.frames, found.cameras, added) == (3, 22, ["eye"], 3)
    ticks, outcomes = stored(tmp_path / "run")
    assert [(o.demonstration, o.ticks, o.verdict) for o in outcomes] == [
        (True, 5, True),
        (True, 8, False),
        (True, 6, True),
    ]
    ticks = [tick for tick in ticks if tick.episode == 1]
    assert [tick.state for tick in ticks] == states(1)
    assert [tick.executed for tick in ticks] == [*actions(1)[:-1], [0, 0.25]]
    assert [(tick.control, tick.last) for tick in ticks] == [("human", False)] * 8 + [("hold", True)]
    vla, state = load_vla(recipe.load_bundle()), np.float32(states(1)[0])
    assert np.allclose(
        ticks[4].features, load_encoder(recipe.load_bundle()).encode({"eye": picture(1, 4)}, "stop")
    )
    assert [tick.chunk_age for tick in ticks] == [None, None, 2, 3, 4, 5, 2, 3, 4]
    future = np.float32([1 - 0.25**2, 1, 0.5])  # Two holds, in which the slider nears its setpoint.
    chunk = vla.predict([Query(Observation({"eye": picture(1, 0)}, state, "stop", 0.0), future)])[0]
    assert np.allclose([tick.base for tick in ticks[2:6]], chunk[:4], atol=1e-6)
    assert [e.length for e in open_recordings(str(tmp_path / "run")).episodes] == [6, 9, 7]


def test_shuffled_channel_names_give_the_same_commands(recipe, tmp_path):
    root = write_dataset(tmp_path / "d")
    change_info(root, {"action": {"names": ["grip", "dx"]}})
    for path in root.glob("data/*/*.parquet"):
        change_rows(path, lambda row: {"action": row["action"][::-1]})
    import_dataset(str(root), recipe, tmp_path / "run")
    assert [t.executed for t in stored(tmp_path / "run")[0] if t.episode == 1][:-1] == actions(1)[:-1]


def test_the_learner_trains_on_an_import_and_asks_for_no_demonstrations(recipe, tmp_path):
    import_dataset(str(write_dataset(tmp_path / "d")), recipe, tmp_path / "run")
    join = Join(PROTOCOL, "robot", SPEC, recipe.load_bundle().parts["encoder"].version, True)
    with open_learner(recipe, tmp_path / "run") as learner:
        welcome = learner.respond(b"actor", join)
        while learner.respond(b"actor", Poll()).fitting:
            learner.work()
    assert (welcome.demonstrations_due, welcome.next_episode, welcome.outcomes) == (0, 0, [])
    episodes = read_run(RunFolder(tmp_path / "run")).episodes
    assert [(episode.success, len(episode.labels())) for episode in episodes] == [
        (True, 6),
        (True, 9),
        (True, 7),
    ]


def test_importing_again_adds_only_what_is_new(recipe, tmp_path):
    root, out = write_dataset(tmp_path / "d", codec=None), tmp_path / "run"
    shutil.copytree(root, tmp_path / "copy")
    change_rows(root / DATA, lambda row: {EYE: {"bytes": b"junk"}} if row["timestamp"] == 0.4 else {})
    found, added = import_dataset(str(root), recipe, out)
    assert (found.episodes, added, len(stored(out)[0])) == (2, 2, 13)
    assert "frame 4" in found.broken["episode_000001"]
    assert import_dataset(str(tmp_path / "copy"), recipe, out)[1] == 1
    before = stored(out)
    found, added = import_dataset(str(write_dataset(tmp_path / "converted", "v3.0")), recipe, out)
    assert (found.episodes, added, stored(out)) == (3, 0, before)


@pytest.mark.parametrize(
    ("layout", "features", "message"),
    [
        ({"fps": 30}, {}, "fps is 30.0, the robot's is 10"),
        (
            {"cameras": {"observation.images.top": (16, 16)}},
            {},
            r"cameras is \['top'\], the robot's is \['eye'\]",
        ),
        ({"cameras": {EYE: (16, 32)}}, {}, "camera eye is 32 by 16, the robot's is 16 by 16"),
        ({}, {"action": {"names": ["dy", "grip"]}}, r"name of action\[0\] is 'dy', the robot's is 'dx'"),
        ({}, {"action": {"names": {"dy": 1, "grip": 0}}}, r"name of action\[0\] is 'grip'"),
        (
            {},
            {"observation.state": {"shape": [4]}},
            r"shape of observation.state is \[4\], the robot's is \[3\]",
        ),
    ],
)
def test_a_dataset_of_another_robot_is_refused_and_leaves_no_run(layout, features, message, recipe, tmp_path):
    change_info(write_dataset(tmp_path / "d", **layout), features)
    with pytest.raises(InputError, match=message):
        import_dataset(str(tmp_path / "d"), recipe, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"observation.state": [0.0, np.nan, 0.0]}, "observation.state is not finite in frame 0"),
        ({"action": [0.0, 90.0]}, "action grip is 90, far outside the robot's 0 to 1 m"),
        ({"action": [0.0]}, "action has 1 numbers"),
    ],
)
def test_an_episode_with_unusable_numbers_is_left_out(change, cause, recipe, tmp_path):
    change_rows(write_dataset(tmp_path / "d") / DATA, lambda row: change)
    found, added = import_dataset(str(tmp_path / "d"), recipe, tmp_path / "run")
    assert added == 2
    assert cause in found.broken["episode_000001"]


def test_a_run_that_is_in_use_or_has_another_recipe_is_refused(recipe, tmp_path):
    source, out = str(write_dataset(tmp_path / "d")), tmp_path / "run"
    with FileLock(out / "learner.lock"), pytest.raises(InputError, match="another learner is using"):
        import_dataset(source, recipe, out)
    command = ["data", "import", source, "--recipe", str(tmp_path / "slider.toml"), "--out", str(out)]
    results = []
    run_command(*parse([*command, "--seed", "3", "--actor.delay", "0"]), lambda data, _: results.append(data))
    assert (results[0]["added"], results[0]["tasks"], stored(out)[0][0].chunk_age) == (3, ["go", "stop"], 0)
    with pytest.raises(InputError, match="seed = 3, not 0"):
        import_dataset(source, recipe, out)


def test_a_dataset_that_was_renumbered_adds_nothing(recipe, tmp_path):
    root, out = write_dataset(tmp_path / "d", codec=None), tmp_path / "run"
    import_dataset(str(root), recipe, out)
    lines = (root / "meta/episodes.jsonl").read_text().splitlines()
    (root / "meta/episodes.jsonl").write_text(lines[1].replace('"episode_index": 1', '"episode_index": 0'))
    (root / DATA).replace(root / DATA.replace("1.", "0."))
    change_info(root, total_episodes=1)
    found, added = import_dataset(str(root), recipe, out)
    assert (found.frames, added, len(stored(out)[1])) == (9, 0, 3)


def test_a_policys_episode_is_imported_as_practice_with_its_corrections(recipe, tmp_path):
    for path in write_dataset(tmp_path / "d").glob("data/*/*.parquet"):
        change_rows(path, lambda row: {"intervention": row["timestamp"] == 0.2})
    import_dataset(str(tmp_path / "d"), recipe, tmp_path / "run")
    ticks, outcomes = stored(tmp_path / "run")
    assert {(o.demonstration, o.human_ticks, o.verdict) for o in outcomes} == {(False, 1, None)}
    assert [tick.control for tick in ticks if tick.episode == 0][1:4] == ["policy", "human", "policy"]
