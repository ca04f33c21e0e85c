"""Many actors, and more ticks than memory holds."""

from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome
from robot_rl.data.store import EpisodeStore
from robot_rl.learner.throttling import ThrottledTask
from robot_rl.policies.fast_path.encoders import load_encoder
from robot_rl.recipes.loader import load_recipe
from robot_rl.rl.targets import ReturnConfig
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import Ack, OutcomeReport, Refusal, TickReport
from tests.fakes import FEATURES, images, make_tick
from tests.learner.fakes import Brightness, join, play


def with_learner(recipe, **changes):
    return replace(recipe, learner=replace(recipe.learner, **changes))


def drawn(learner):
    """The marks of the practice episodes that replay gives, having checked that no return leaves its own."""
    batch = learner.learner.buffer.replay.sample(512, ReturnConfig(4, 0.9, 0.5, 0.5))
    assert batch.observed[:, 0].equal(batch.next_observed[:, 0])
    return set(batch.observed[batch.human == 0, 0].tolist())


def test_replay_keeps_the_demonstrations_and_the_newest_practice_and_the_store_all(recipe, tmp_path):
    recipe = with_learner(recipe, capacity=8)
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        for episode in range(7):
            play(learner, episode, [0, 100, 250, 250], True, True, features=[float(episode)] * FEATURES)
        assert drawn(learner) == {5, 6}
        assert learner.learner.buffer.replay.sample(8, ReturnConfig(1, 0.9, 0.5, 0.5)).human.any()
        assert isinstance(learner.respond(b"a", TickReport(make_tick(1, episode=1))), Ack)
    with open_learner(recipe, tmp_path / "run") as learner:
        assert drawn(learner) == {5, 6}
        assert join(learner, recipe).next_episode == 7
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        assert list(store.lengths().values()) == [4] * 7


def test_a_resumed_learner_embeds_only_the_episode_that_was_cut_off(recipe, tmp_path, monkeypatch):
    def watch(model, first, instruction):
        watched.append(instruction)
        return lambda images: np.zeros(1)

    watched = []
    with open_learner(recipe, tmp_path / "other") as first:
        join(first, recipe)
        play(first, 0, [0, 100, 250, 250], True)
        first.respond(b"a", TickReport(make_tick(episode=1, instruction="stop")))
    monkeypatch.setattr(Brightness, "watch", watch)
    with open_learner(recipe, tmp_path / "other") as second:
        assert second.learner.buffer.replay.ready()
    assert watched == ["stop"]


def test_updates_lost_with_a_learner_are_made_again(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250, 250], True)
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        store.add_tick(*(make_tick(index, episode=1) for index in range(3)))
    with open_learner(recipe, tmp_path / "run") as learner:
        assert sum(iter(learner.work, False)) == 3 * recipe.learner.updates_per_tick


def test_reports_taken_together_each_get_their_own_answer(learner, recipe):
    join(learner, recipe, lockstep=False)
    ticks = [make_tick(i, b, episode=e) for i in range(2) for e, b in ((1, 250), (2, 0))]
    requests = [(b"a", TickReport(tick)) for tick in ticks]
    requests.insert(1, (b"stranger", requests[0][1]))
    first, refused, *others = learner.respond_together(requests)
    assert isinstance(refused, Refusal)
    assert [(ack.episode, ack.done) for ack in (first, *others)] == [(1, True), (2, False)] * 2


def test_reused_features_embed_as_the_frames_would(recipe, tmp_path):
    def embeddings(reuse):
        default = with_learner(replace(recipe, reward=load_recipe("debug").reward), reuse_features=reuse)
        with open_learner(default, tmp_path / str(reuse)) as learner:
            join(learner, recipe)
            for index, brightness in enumerate((0, 128)):
                tick = make_tick(index, brightness, episode=1)
                features = load_encoder(recipe.load_bundle()).encode(images(brightness), "go").tolist()
                frames = {} if reuse else tick.frames
                learner.respond(b"a", TickReport(replace(tick, features=features, frames=frames)))
            learner.respond(b"a", OutcomeReport(Outcome("robot", 1, False, 1, 0, False, False)))
        with closing(EpisodeStore(tmp_path / str(reuse) / "episodes.sqlite")) as store:
            return store.embeddings("robot", 1)

    assert embeddings(True) == pytest.approx(embeddings(False), abs=1e-5)
    with (
        pytest.raises(InputError, match="needs the default reward"),
        open_learner(with_learner(recipe, reuse_features=True), tmp_path / "run"),
    ):
        pass


def test_a_task_waits_until_it_is_within_its_share_of_the_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    task, ran = ThrottledTask(lambda: now.insert(0, now[0] + 1), share=0.25), []
    for now[0] in (0.0, 3.9, 4.0):
        task.due = True
        ran.append(task.run(regardless=False))
    assert (ran, task.run(regardless=True)) == ([True, False, True], False)
    task.due = True
    assert not task.run(regardless=False)
    task.excuse()
    assert task.run(regardless=False)


def test_unattended_practice_does_not_push_the_operators_verdicts_out_of_memory(recipe, tmp_path):
    recipe = with_learner(recipe, capacity=12)
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        for episode in range(9):
            judge = "operator" if episode < 2 else "model"
            play(
                learner, episode, [0, 100, 250, 250], True, True, judge, features=[float(episode)] * FEATURES
            )
        assert drawn(learner) == {1, 7, 8}
    with open_learner(recipe, tmp_path / "run") as learner:
        assert drawn(learner) == {1, 6, 7, 8}
