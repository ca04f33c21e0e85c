"""Bad updates, damaged checkpoints, full disks and the best bundle."""

import errno
import shutil
from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy
import torch
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle
from robot_rl.data.checkpoints import roll_back
from robot_rl.data.run import RunFolder
from robot_rl.data.store import EpisodeStore
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import Ack, Stalled, TickReport, Welcome
from tests.fakes import make_tick
from tests.learner.fakes import join, play
from tests.waiting import until


def practise(recipe, run, verdicts):
    with open_learner(recipe, run.root) as learner:
        if not (first := join(learner, recipe).next_episode):
            play(learner, 0, [0, 100, 250, 250], True)
        for episode, verdict in enumerate(verdicts, first or 1):
            play(learner, episode, [0, 250 * verdict, 250 * verdict], verdict, terminated=verdict)
        return learner.learner.updates


@pytest.mark.parametrize("network", ["policy", "critics"])
def test_weights_that_are_not_finite_never_leave_the_learner(learner, recipe, network, caplog):
    with torch.no_grad():
        next(getattr(learner.learner.agent, network).parameters()).fill_(np.nan)
    play(learner, 1, [0, 10, 20], False)
    sent = safetensors.numpy.load(join(learner, recipe).weights.safetensors)
    assert all(np.isfinite(array).all() for array in sent.values())
    assert "not finite; went back" in caplog.text


@pytest.mark.parametrize("file", ["bundle.json", "learner-*"])
def test_a_truncated_checkpoint_gives_way_to_the_one_before(recipe, tmp_path, caplog, file):
    run = RunFolder(tmp_path / "run")
    earlier = practise(recipe, run, [True])
    assert practise(recipe, run, [True]) > earlier
    [path] = run.checkpoint.glob(file)
    path.write_bytes(path.read_bytes()[:100])
    with caplog.at_level("INFO"), open_learner(recipe, run.root) as learner:
        assert (learner.learner.updates, join(learner, recipe).next_episode) == (earlier, 3)
    assert "from previous/" in caplog.text
    assert (run.damaged / path.name).stat().st_size == 100


def test_a_tick_is_not_acknowledged_until_the_disk_has_it(learner, recipe, monkeypatch, tmp_path):
    def full(*_):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*_)

    room, real, report = False, EpisodeStore.add_tick, TickReport(make_tick(episode=1))
    monkeypatch.setattr(EpisodeStore, "add_tick", full)
    assert "No space left" in learner.respond(b"a", report).reason
    again = {"run": learner.learner.run, "connection_id": 0}
    assert isinstance(join(learner, recipe, **again), Stalled)
    room = True
    until(lambda: learner.work() is not None and isinstance(join(learner, recipe, **again), Welcome))
    assert isinstance(learner.respond(b"a", report), Ack)
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        assert [tick for tick in store.ticks() if tick.episode == 1] == [report.tick]


def test_a_run_that_got_worse_goes_back_to_its_best(recipe, tmp_path):
    run = RunFolder(tmp_path / "run")
    practise(recipe, run, [True])
    with pytest.raises(InputError, match="no best bundle yet"):
        roll_back(run)
    last = practise(recipe, run, [True] * 18 + [False] * 20)
    best = Bundle.load(run.best).parts["residual"].version
    assert best != Bundle.load(run.bundle).parts["residual"].version
    assert roll_back(run) == 1.0
    assert Bundle.load(run.bundle).parts["residual"].version == best
    with open_learner(recipe, run.root) as learner:
        assert 0 < learner.learner.updates < last
        assert join(learner, recipe).next_episode == 40


def test_updates_outlive_a_crash_between_saves(recipe, tmp_path):
    busy = replace(recipe, learner=replace(recipe.learner, warm_up_updates=260, batch_size=8, hidden=8))
    with open_learner(busy, tmp_path / "run") as learner:
        join(learner, busy)
        play(learner, 0, [0, 100, 250], True)
        shutil.copytree(tmp_path / "run", tmp_path / "crashed")
    with open_learner(busy, tmp_path / "crashed") as learner:
        assert learner.learner.updates == 250
