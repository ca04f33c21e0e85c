import time
from contextlib import closing
from threading import Event

import pytest

from robot_rl.data.store import EpisodeStore
from robot_rl.recipes.loader import load_recipe
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import TickReport
from tests.fakes import make_tick, slider_bundle
from tests.learner.fakes import Brightness, join, play

ALLOWED = Event()


class Sluggish(Brightness):
    """Embeds nothing until the test allows it."""

    slow = True

    def watch(self, first, instruction):
        embed = super().watch(first, instruction)
        return lambda images: ALLOWED.wait(10) and embed(images)


@pytest.fixture
def recipe(tmp_path):
    ALLOWED.clear()
    slider_bundle().save(tmp_path / "start")
    (tmp_path / "slow.toml").write_text(
        f"""
        bundle = "start"
        robot.class = "none"
        teleop.class = "none"
        reward.class = "{__name__}:Sluggish"
        practice.demonstrations = 1
        learner.warm_up_updates = 3
        done = {{ frames = 1, record = 0 }}
        encoder.fit = false
        """
    )
    return load_recipe(tmp_path / "slow.toml")


def stored_progress(tmp_path, episode):
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        return store.progress("robot", episode)


def catch_up(learner, condition):
    ALLOWED.set()
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        learner.work()


def test_ticks_are_acknowledged_at_once_and_learned_from_only_when_labelled(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250], True)
        assert not any(play(learner, 1, [0, 255], None))
        assert not learner.work()
        assert stored_progress(tmp_path, 1) == []

        catch_up(learner, lambda: len(stored_progress(tmp_path, 1)) == 2)
        assert stored_progress(tmp_path, 1) == pytest.approx([0, 1])
        assert join(learner, recipe).demonstrations_due == 0


def test_a_late_done_comes_with_a_later_tick(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250], True)
        catch_up(learner, lambda: stored_progress(tmp_path, 0))
        ALLOWED.clear()
        bright = TickReport(make_tick(0, 250, episode=1))
        assert not learner.respond(b"a", bright).done
        catch_up(learner, lambda: learner.respond(b"a", bright).done)
        assert learner.respond(b"a", TickReport(make_tick(1, 0, episode=1))).done


def test_what_was_still_queued_is_labelled_when_the_run_goes_on(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250], True)
        ALLOWED.set()
    assert stored_progress(tmp_path, 0) == []
    with open_learner(recipe, tmp_path / "run") as learner:
        catch_up(learner, lambda: stored_progress(tmp_path, 0))
    assert stored_progress(tmp_path, 0) == pytest.approx([0, 100 / 255, 250 / 255], abs=0.01)
