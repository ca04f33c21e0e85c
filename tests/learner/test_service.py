from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome
from robot_rl.data.store import EpisodeStore
from robot_rl.rl.targets import ReturnConfig
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import PROTOCOL, Amendment, Describe, Join, Ping, TickReport
from tests.fakes import SPEC, make_tick, slider_bundle
from tests.learner.fakes import join, play


def test_done_needs_two_frames_running_and_the_state_in_range(learner):
    assert play(learner, 1, [0, 200, 0, 200, 200], True) == [False, False, False, False, True]
    assert not any(play(learner, 2, [0, 200, 200], None, state=[0, 0, 0.9]))
    held = [make_tick(index, 200, episode=3, control="hold") for index in range(3)]
    assert not any(learner.respond(b"a", TickReport(tick)).done for tick in held)


def test_a_verdict_against_a_done_refits_the_model_at_once(learner):
    assert play(learner, 1, [0, 180, 180], False, terminated=True)[-1]
    assert play(learner, 2, [0, 180, 180, 250, 250], True) == [False, False, False, False, True]


def test_a_tick_is_stored_when_acknowledged_and_learned_from_once(learner, recipe, tmp_path):
    report = TickReport(make_tick(episode=1))
    learner.respond(b"a", report)
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        assert list(store.ticks())[-1] == report.tick
    assert sum(iter(learner.work, False)) == recipe.learner.updates_per_tick
    learner.respond(b"a", report)
    assert not learner.work()


@pytest.mark.parametrize("changes", [{"control": "hold"}, {"state": [np.nan, 0, 0]}, {"executed": None}])
def test_holds_and_non_finite_ticks_are_not_learned_from(learner, changes):
    learner.respond(b"a", TickReport(make_tick(episode=1, **changes)))
    assert not learner.work()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state": [0.0]}, "state must have 3"),
        ({"frames": {"eye": b"junk"}}, "not a whole JPEG"),
        ({"index": 3}, "came before tick 0"),
    ],
)
def test_a_bad_tick_is_refused_and_not_stored(learner, recipe, changes, message):
    with pytest.raises(InputError, match=message):
        learner.respond(b"a", TickReport(make_tick(episode=1, **changes)))
    assert join(learner, recipe).next_episode == 1


def test_strangers_and_mismatched_actors_are_refused(learner, recipe):
    for changes, message in [
        ({"protocol": 99}, "protocol 99"),
        ({"spec": replace(SPEC, rate_hz=30)}, "rate_hz"),
        ({"encoder_version": "other"}, "encoder"),
    ]:
        with pytest.raises(InputError, match=message):
            join(learner, recipe, **changes)
    with pytest.raises(InputError, match="has not joined"):
        learner.respond(b"stranger", TickReport(make_tick()))
    with pytest.raises(InputError, match="this is a learner"):
        learner.respond(b"a", Describe(PROTOCOL))


def test_a_second_learner_cannot_share_the_folder(learner, recipe, tmp_path):
    with pytest.raises(InputError, match="another learner"), open_learner(recipe, tmp_path / "run"):
        pass


def test_resume_restores_the_weights_the_reward_model_and_the_counts(recipe, tmp_path, caplog):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250, 250], True)
        play(learner, 1, [0, 180, 180], False, terminated=True)
        before = join(learner, recipe)
    with caplog.at_level("INFO"), open_learner(recipe, tmp_path / "run") as learner:
        assert join(learner, recipe) == replace(before, connection_id=before.connection_id + 1)
        assert not any(play(learner, 2, [0, 180, 180], False))
    assert (
        before.next_episode,
        before.demonstrations_due,
        len(before.outcomes) - 1,
        before.weights.version,
    ) == (
        2,
        0,
        1,
        3,
    )
    assert "resumed 2 episodes (7 ticks)" in caplog.text


def test_a_run_does_not_go_on_under_a_recipe_that_changes_its_meaning(recipe, tmp_path):
    with open_learner(recipe, tmp_path / "run"):
        pass
    with (
        pytest.raises(InputError, match="seed = 0, not 1"),
        open_learner(replace(recipe, seed=1), tmp_path / "run"),
    ):
        pass
    slider_bundle().save(tmp_path / "start")
    with pytest.raises(InputError, match="now has encoder"), open_learner(recipe, tmp_path / "run"):
        pass


def test_an_actor_replaces_one_of_the_same_name_and_no_other(learner, recipe, tmp_path):
    encoder = recipe.load_bundle().parts["encoder"].version
    learner.respond(b"other", Join(PROTOCOL, "other", SPEC, encoder, True))
    learner.respond(b"a", TickReport(make_tick(episode=1)))
    assert learner.respond(b"new", Join(PROTOCOL, "robot", SPEC, encoder, True)).next_episode == 2
    assert not learner.respond(b"other", TickReport(make_tick(actor="other"))).replaced
    assert learner.respond(b"a", TickReport(make_tick(1, episode=1))).replaced
    for peer, brightness in ((b"a", 10), (b"new", 20)):  # Both believe that episode 2 is theirs.
        learner.respond(peer, TickReport(make_tick(0, brightness, episode=2)))
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        assert [tick.actor for tick in store.ticks() if tick.episode == 2] == ["robot~0", "robot"]
    with pytest.raises(InputError, match="cannot report for"):
        learner.respond(b"other", TickReport(make_tick(1, episode=2)))


def test_a_new_run_overwrites_nothing(recipe, tmp_path):
    (tmp_path / "recipe.toml").write_text("# mine")
    with pytest.raises(InputError, match="would be overwritten"), open_learner(recipe, tmp_path):
        pass
    assert (tmp_path / "recipe.toml").read_text() == "# mine"


def amend(learner, episode, verdict, **fields):
    outcome = Outcome("robot", episode, episode == 0, 2, 0, False, verdict, **fields)
    return learner.respond(b"a", Amendment(outcome))


def test_an_amended_verdict_is_stored_and_relabels_the_episode(learner, tmp_path):
    def labels():
        with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
            return store.outcomes()[1].verdict, store.labels("robot", 1)[-1][4]

    play(learner, 1, [0, 180, 180], True, terminated=True)
    assert labels() == (True, True)
    amend(learner, 1, False)
    assert labels() == (False, False)
    with pytest.raises(InputError, match="episode 5 has no outcome"):
        amend(learner, 5, True)


def test_a_discarded_episode_teaches_nothing_until_it_is_restored(learner):
    def drawn():
        batch = learner.learner.buffer.replay.sample(64, ReturnConfig(1, 0.9, 0.5, 0.5))
        return bool((batch.human == 0).any()), bool(batch.self_imitation_mask.any())

    play(learner, 1, [0, 10, 20], True)
    assert drawn() == (True, True)
    amend(learner, 1, True, discarded=True)
    assert drawn() == (False, False)
    amend(learner, 1, False)
    assert drawn() == (True, False)
    assert amend(learner, 0, True, discarded=True).demonstrations_due == 1


def test_without_replay_demonstrations_teach_only_the_reward(recipe, tmp_path):
    with open_learner(replace(recipe, help=replace(recipe.help, replay=False)), tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250, 250], True)
        assert not learner.learner.buffer.replay.ready()
        assert play(learner, 1, [0, 200, 200], True)[-1]


def test_an_ack_carries_the_ticks_progress_and_the_critics_view(learner):
    assessment = learner.respond(b"a", TickReport(make_tick(brightness=51, episode=1))).assessment
    assert (assessment.index, assessment.progress) == (0, pytest.approx(0.2, abs=0.01))
    assert assessment.disagreement > 0


def test_a_ping_says_what_is_trained_and_displaces_no_actor(learner, recipe):
    pong = learner.respond(b"b", Ping(PROTOCOL))
    assert (pong.spec, pong.encoder_version) == (SPEC, recipe.load_bundle().parts["encoder"].version)
    assert play(learner, 1, [0, 200, 200], True)[-1]
    play(learner, 2, [0, 0], False)
    [health] = learner.respond(b"b", Ping(PROTOCOL)).actors
    assert (health.name, health.ticks, health.episodes, health.success) == ("robot", 9, 2, 0.5)
