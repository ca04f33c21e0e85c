"""W&B's real client, offline. What it would upload is read back from its own log."""

import json
import shutil
import socket
import struct
import sys
from threading import Event

import pytest
import wandb
from msgspec.structs import replace
from wandb.proto.wandb_internal_pb2 import Record

from robot_rl.core.errors import InputError
from robot_rl.data.run import RunFolder
from robot_rl.jobs.train import train
from robot_rl.recipes.loader import load_recipe
from robot_rl.reporting import wandb as reporting
from robot_rl.runtime.learner import open_learner
from robot_rl.runtime.loggers import open_metrics
from tests.fakes import slider_bundle
from tests.learner.fakes import join, play


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """With a home of its own, and a server's address that is a closed port of this test's."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("API_KEY", "IDENTITY_TOKEN_FILE"):
            monkeypatch.delenv(f"WANDB_{name}", raising=False)
        for name in ("HOME", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            monkeypatch.setenv(name, str(tmp_path))
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("WANDB_MODE", "offline")
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        yield
        wandb.teardown()


@pytest.fixture
def recipe(tmp_path):
    slider_bundle().save(tmp_path / "start")
    changes = {"bundle": tmp_path / "start", "reward.class": "tests.learner.fakes:Brightness"}
    changes |= {"practice.demonstrations": 1, "encoder.fit": False, "log.wandb": "lab"}
    recipe = load_recipe("debug", changes | {"learner.warm_up_updates": 100, "learner.batch_size": 8})
    return replace(recipe, done=replace(recipe.done, state={}))


def records(file):
    """It is a LevelDB log: after a header, pieces of records in blocks of 32 KiB."""
    content, at, pieces = file.read_bytes(), 7, b""
    while at + 7 <= len(content):
        if (left := -at % 2**15) and left < 7:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pieces, at = pieces + content[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def logged(run, kind):
    files = sorted(run.glob("wandb/offline-run-*/*.wandb"), key=lambda file: file.stat().st_mtime_ns)
    return [getattr(record, kind) for file in files for record in records(file) if record.HasField(kind)]


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def points(run, group, name):
    rows = [values(row.item) for row in logged(run, "history")]
    return [(row[f"{group}/step"], row[f"{group}/{name}"]) for row in rows if f"{group}/{name}" in row]


def test_a_learners_curves_have_their_own_steps_and_go_on_in_the_same_run(recipe, tmp_path):
    run = tmp_path / "run"
    with open_learner(recipe, run) as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250, 250], True)
        play(learner, 1, [0, 10, 20], False)
    with open_learner(replace(recipe, practice=replace(recipe.practice, episodes=7)), run) as learner:
        join(learner, recipe)
        play(learner, 2, [0, 50, 100, 250, 250], True)
    assert points(run, "episode", "ticks") == [(2, 2), (3, 4)]
    assert points(run, "episode", "unassisted_success") == [(2, 0), (3, 1)]
    assert points(run, "actor_robot", "success") == [(1, 0), (2, 0.5)]
    assert [step for step, _ in points(run, "learner", "critic_loss")] == [100]
    axes = {metric.glob_name: metric.step_metric for metric in logged(run, "metric") if metric.glob_name}
    assert axes == {f"{group}/*": f"{group}/step" for group in ("learner", "episode", "actor_robot")}
    first, second = logged(run, "run")
    assert (first.project, first.display_name, first.run_id) == ("lab", "run", second.run_id)
    assert [values(each.config.update)["practice"]["episodes"] for each in (first, second)] == [3, 7]

    copy = shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("wandb"))
    open_metrics(recipe, RunFolder(copy)).close()
    assert logged(copy, "run")[0].run_id != first.run_id


def test_secrets_stay_out_of_the_config_and_nothing_else_is_taken(recipe, tmp_path, monkeypatch, capfd):
    options = {"api_token": "hunter1", "cameras": [{"source": "rtsp://me:hunter2@camera"}], "world": "twin"}
    recipe, run = replace(recipe, robot=replace(recipe.robot, options=options)), tmp_path / "run"
    run.mkdir()
    monkeypatch.setattr(sys, "argv", ["robot-rl", "--robot.options.api_token", "hunter3"])
    metrics = open_metrics(recipe, RunFolder(run))
    print("Console: /?token=hunter4", file=sys.stderr)
    metrics.add("actor a*/b", {"success": 0.5}, 3)
    metrics.close()
    assert values(logged(run, "run")[0].config.update)["robot"]["options"] == {
        "api_token": "(hidden)",
        "cameras": [{"source": "(hidden)"}],
        "world": "twin",
    }
    assert points(run, "actor_a__b", "success") == [(3, 0.5)]
    assert not [file for file in run.rglob("*") if file.is_file() and b"hunter" in file.read_bytes()]
    assert not logged(run, "stats")


def test_a_client_that_hangs_and_then_fails_costs_only_curves(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(reporting, "_BACKLOG", 5)
    logger, log, free = reporting.WandbLogger("lab", "id", tmp_path, {}), wandb.Run.log, Event()

    def troubled(run, row):
        assert free.wait(60)
        if row["learner/step"] == 0:
            raise OSError("No space left on device")
        log(run, row)

    monkeypatch.setattr(wandb.Run, "log", troubled)
    for step in range(100):
        logger.add("learner", {"q": step / 2}, step)
    free.set()
    logger.close()
    kept = points(tmp_path, "learner", "q")
    assert kept[:4] == [(1, 0.5), (2, 1), (3, 1.5), (4, 2)] and len(kept) <= 5
    assert caplog.text.count("learning goes on") == 1


def test_a_bad_name_or_a_missing_login_or_package_is_refused(recipe, tmp_path, monkeypatch):
    run = RunFolder(tmp_path)
    with pytest.raises(InputError, match=r"log\.wandb: Invalid project name"):
        open_metrics(replace(recipe, log=replace(recipe.log, wandb="team/lab")), run)
    monkeypatch.delenv("WANDB_MODE")
    with pytest.raises(InputError, match="wandb login"):
        open_metrics(recipe, run)
    with pytest.raises(InputError, match="wandb login"):  # Before it would look for this robot.
        train(replace(recipe, bundle="", robot=replace(recipe.robot, name="absent:Robot")), tmp_path / "new")
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r"\.\[wandb\]"):
        open_metrics(recipe, run)
    assert not run.store.exists()


def test_without_the_key_it_is_not_even_imported(tmp_path, monkeypatch):
    for name in ("wandb", reporting.__name__):
        monkeypatch.setitem(sys.modules, name, None)
    metrics = open_metrics(load_recipe("debug"), RunFolder(tmp_path))
    metrics.add("learner", {"q": 1.0}, 1)
    metrics.close()
    assert {"tensorboard", "wandb"} & {path.name for path in tmp_path.iterdir()} == {"tensorboard"}
