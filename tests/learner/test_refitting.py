import time
from threading import Event

import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.data.arrays import read_arrays
from robot_rl.data.bundle import Bundle
from robot_rl.learner import encoder_fitter
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import Poll, TickReport
from tests.fakes import make_tick, slider_bundle
from tests.learner.fakes import join, play

DEMONSTRATION = [0, 40, 80, 120, 160, 250, 250, 250]


@pytest.fixture
def recipe(tmp_path):
    slider_bundle().save(tmp_path / "start")
    changes = {"bundle": tmp_path / "start", "practice.demonstrations": 1, "practice.refit_every": 1}
    changes |= {"encoder.pixels": 16, "encoder.steps": 3, "done.record": 0, "done.frames": 1}
    recipe = load_recipe("debug", changes | {"reward.class": "tests.learner.fakes:Brightness"})
    return replace(recipe, done=replace(recipe.done, state={}))


def fitted(learner, poll=None):
    """The weights that come until the learner has finished fitting."""
    deadline, weights = time.monotonic() + 60, []
    while time.monotonic() < deadline:
        learner.work()
        ack = learner.respond(b"a", poll or Poll())
        weights += [ack.weights] * bool(ack.weights)
        if not ack.fitting:
            return weights
    raise TimeoutError


def fits(weights):
    return [int(read_arrays(w.encoder.safetensors)["fits"].item()) for w in weights if w.encoder]


@pytest.fixture
def learner(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run") as learner:
        assert not join(learner, recipe).weights.safetensors
        play(learner, 0, DEMONSTRATION, True)
        assert fits(fitted(learner)) == [1]
        yield learner


def test_acknowledgements_and_done_come_while_a_fit_is_under_way(learner, monkeypatch):
    allowed, fit = Event(), encoder_fitter.fit
    monkeypatch.setattr(encoder_fitter, "fit", lambda *arguments: allowed.wait(30) and fit(*arguments))
    play(learner, 1, [0, 10, 20], False)
    acks = [learner.respond(b"a", TickReport(make_tick(i, b, episode=2))) for i, b in enumerate([0, 250])]
    assert [(ack.done, ack.fitting) for ack in acks] == [(False, True), (True, True)]
    allowed.set()
    assert fits(fitted(learner)) == [2]


def test_a_refit_replaces_the_features_in_replay(learner):
    before = learner.learner.buffer.replay.observed(np.arange(8)).copy()
    play(learner, 1, [0, 10, 20], False)
    fitted(learner)
    after = learner.learner.buffer.replay.observed(np.arange(8))
    assert (before != after).any(axis=1).all()


@pytest.mark.parametrize("damage", [np.nan, 100.0])
def test_a_refit_that_fails_its_check_never_reaches_the_robot(learner, monkeypatch, caplog, damage):
    def spoiled(*arguments, fit=encoder_fitter.fit):
        encoder, losses = fit(*arguments)
        encoder.head[-1].bias.data[:] = -damage
        return encoder, losses

    monkeypatch.setattr(encoder_fitter, "fit", spoiled)
    with caplog.at_level("INFO"):
        play(learner, 1, [100] * 90, True, state=[1.0, 1.0, 0.5])
        assert fits(fitted(learner)) == []
    assert "is not used" in caplog.text


def test_a_resumed_run_has_its_encoder_and_the_same_features(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, DEMONSTRATION, True)
        [weights] = fitted(learner)
        before = learner.learner.buffer.replay.observed(np.arange(8))
    with open_learner(recipe, tmp_path / "run") as learner:
        assert join(learner, recipe).weights == weights
        assert learner.learner.buffer.replay.observed(np.arange(8)) == pytest.approx(before, abs=1e-5)
    assert Bundle.load(tmp_path / "run/bundle").parts["fitted_encoder"].content == weights.encoder.safetensors


def test_an_encoder_begins_anew_once_there_is_more_data(learner, monkeypatch):
    def first_layer(episode):
        play(learner, episode, DEMONSTRATION, True)
        return read_arrays(fitted(learner)[-1].encoder.safetensors)["cameras.0.see.0.0.weight"].ravel()

    monkeypatch.setattr(encoder_fitter, "_RESTARTS", (3,))
    monkeypatch.setattr(encoder_fitter, "objection", lambda *_: "")
    likeness = np.corrcoef([first_layer(episode) for episode in (1, 2, 3)])
    assert (likeness[0, 1] < 0.5, likeness[1, 2] < 0.5) == (True, False)


def test_uncorrected_failures_call_for_exploration_also_after_a_resume(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, DEMONSTRATION, True)
        assert learner.respond(b"a", Poll()).need_to_explore == 0
        for episode in range(1, 7):
            fitted(learner)
            play(learner, episode, [0, 10, 20], False)
        assert learner.respond(b"a", Poll()).need_to_explore == 1
    with open_learner(recipe, tmp_path / "run") as learner:
        assert join(learner, recipe).need_to_explore == 1


def test_a_refit_is_published_after_as_many_updates_as_it_had_steps(learner):
    before = learner.learner.updates
    learner.learner.config = replace(learner.learner.config, updates_per_tick=0)
    play(learner, 1, [0, 10, 20], False)
    assert (fits(fitted(learner)), learner.learner.updates - before) == ([2], 3)


def test_an_actor_that_has_finished_waits_for_a_refit_that_was_put_off(learner, recipe):
    join(learner, recipe, lockstep=False)
    learner.learner._refitting._not_before = np.inf
    play(learner, 1, [0, 10, 20], False)
    assert fits(fitted(learner)) == []
    assert fits(fitted(learner, Poll(finished=True))) == [2]


def test_new_starts_wait_for_more_practice_than_demonstrations_and_the_last_is_longest(learner, monkeypatch):
    steps, fit = [], encoder_fitter.fit
    monkeypatch.setattr(encoder_fitter, "fit", lambda *given: steps.append(given[2]) or fit(*given))
    monkeypatch.setattr(encoder_fitter, "_RESTARTS", (2, 3, 4))
    for episode in (1, 2, 3, 4):
        play(learner, episode, DEMONSTRATION, True)
        fitted(learner)
    assert steps == [3, 15, 45, 3]
