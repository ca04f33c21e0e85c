from types import SimpleNamespace

import numpy as np
import pytest

from robot_rl.cli.main import main
from robot_rl.recipes.loader import load_recipe
from robot_rl.reward_models.progress import ProgressModel
from robot_rl.runtime import ray_workers
from tests.system.test_faults import benchmark


class Slow(ProgressModel):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.slow = True


class Summing:
    """A reward model whose embedder has a memory."""

    def __init__(self, bundle, **options):
        pass

    def watch(self, first, instruction):
        seen = []
        return lambda images: seen.append(images["eye"]) or np.array([sum(seen), first["eye"]])


def test_training_goes_on_when_a_node_is_killed(tmp_path):
    workers = "--servers", 1, "--rewards", 1, "--reward.class", "tests.system.test_cluster:Slow"
    result = benchmark("cluster", "--out", tmp_path, "--recipe", "debug", "--episodes", 5, *workers)
    assert "act" in result["killed"]
    assert min(result["episodes_at_kill"].values()) < 5
    assert result["episodes"] == {"sim-0": 5, "sim-1": 5}


def test_a_reward_worker_that_restarts_in_mid_episode_gives_the_same_embeddings(monkeypatch):
    terms = ray_workers.WorkerConfig(load_recipe("debug", {"reward.class": f"{__name__}:Summing"}), None)
    handle = SimpleNamespace()

    def restart():
        host = ray_workers.RewardHost(terms)
        handle.begin, handle.embed = SimpleNamespace(remote=host.begin), SimpleNamespace(remote=host.embed)

    monkeypatch.setattr(ray_workers.ray, "get", lambda value, timeout: value)
    restart()
    embed = ray_workers.RemoteEmbedder(handle, 1.0, {"eye": 1}, "lift")
    before = [embed({"eye": value}).tolist() for value in (1, 2)]
    restart()
    after = [embed({"eye": value}).tolist() for value in (4, 8)]
    assert before + after == [[1, 1], [3, 1], [7, 1], [15, 1]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["go2", "--actors", "1"], "only simulated robots"),
        (
            ["debug", "--actors", "1", "--teleop.class", "robot_rl.console.takeover:Browser"],
            "scripted operators",
        ),
        (["debug", "--actors", "0"], "--actors must be from 1"),
        (["debug", "--actors", "1", "--bind", "tcp://0.0.0.0:0"], "needs keys"),
        (["debug", "--actors", "1", "--link.keys", "nowhere"], "must name the folder server"),
    ],
)
def test_what_cannot_be_placed_is_refused_before_ray_is_asked(flags, cause, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(ray_workers.ray, "init", None)
    assert main(["cluster", *flags, "--ray", "unused", "--out", str(tmp_path / "run")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
