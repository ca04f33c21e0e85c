"""Cameras whose frames are kept as video, from the recording to the learner and out again."""

import json
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np

from robot_rl.api import load_recipe, train
from robot_rl.cli.main import main
from robot_rl.data.bundle import Bundle
from robot_rl.data.run import RunFolder
from robot_rl.data.run_episodes import read_run
from robot_rl.data.spool import Spool
from robot_rl.data.store import EpisodeStore
from robot_rl.jobs.data_import import import_dataset
from tests.waiting import until

RECIPE = Path(__file__).parents[2] / "benchmarks/lab_arm.toml"
SMALL = {"robot.options": {"ticks": 35, "width": 192, "height": 128}, "actor.max_ticks": 40}
SMALL |= {"finetune.steps": 20, "encoder.steps": 3, "encoder.pixels": 32, "practice.demonstrations": 1}
SMALL |= {"practice.episodes": 1, "practice.evaluation_episodes": 1, "practice.video_episodes": 1}


def squares(run):
    """Where the red square begins in each frame of the first episode."""
    frames = read_run(RunFolder(run)).episodes[0].frames(cameras=["top"])
    red = (np.abs(each["top"][35].astype(int) - (230, 30, 30)).max(axis=1) < 40 for each in frames)
    return [int(np.convolve(row, np.ones(25), "valid").argmax()) for row in red]


def test_a_run_keeps_video_through_recording_practice_export_and_import(tmp_path, capsys):
    recipe, run, dataset = load_recipe(RECIPE, SMALL), tmp_path / "run", tmp_path / "dataset"
    assert train(recipe, run).episodes == 1
    assert main(["data", "export", str(run), "--out", str(dataset)]) == 0
    import_dataset(str(dataset), load_recipe(RECIPE, SMALL | {"bundle": run / "base"}), tmp_path / "again")
    for folder in (run / "demonstrations", run, tmp_path / "again"):
        with closing(EpisodeStore(RunFolder(folder).store)) as store:
            assert all(bool(tick.frames) == (tick.index == 0) for tick in store.ticks())
        assert np.abs(squares(folder) - np.linspace(0, 192 - 25, 36)).max() < 3
    capsys.readouterr()
    main(["reward", "eval", str(run / "bundle"), "--data", str(run), "--json"])
    assert len(json.loads(capsys.readouterr().out)["episodes"]) == 1, "the demonstration is known again"


def test_by_the_real_clock_the_bundle_is_fitted_to_the_last_episode_too(tmp_path):
    settings = {"clock": "realtime", "practice.refit_every": 1, "safety.max_observation_age": 30}
    train(load_recipe(RECIPE, SMALL | settings | {"encoder.steps": 20}), tmp_path / "run")
    assert Bundle.load(tmp_path / "run/bundle").parts["fitted_encoder"].weights["fits"] == 2


def test_a_spool_keeps_nothing_in_memory_that_it_has_written(tmp_path):
    tracemalloc.start()
    with closing(Spool(tmp_path / "spool")) as spool:
        for _ in range(20):
            spool.append(bytes(2**20))
        until(lambda: spool.path.exists() and spool.path.stat().st_size > 20 * 2**20)
        held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 4 * 2**20
