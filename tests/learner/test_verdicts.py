from contextlib import closing

import pytest
from msgspec.structs import replace

from robot_rl.core.types import Outcome
from robot_rl.data.bundle import Bundle
from robot_rl.data.store import EpisodeStore
from robot_rl.rl.targets import ReturnConfig
from robot_rl.runtime.learner import open_learner
from robot_rl.transport.messages import Amendment, OutcomeReport, TickReport
from tests.fakes import make_tick
from tests.learner.fakes import join, play


def stored_done(tmp_path, episode):
    with closing(EpisodeStore(tmp_path / "run/episodes.sqlite")) as store:
        return [label[4] for label in store.labels("robot", episode)]


def batch(learner):
    return learner.learner.buffer.replay.sample(256, ReturnConfig(1, 0.9, 0.0, 0.5))


def test_a_verdict_overrides_the_model_and_no_refit_undoes_it(learner, tmp_path):
    play(learner, 1, [0, 10, 20], True)
    play(learner, 2, [0, 200, 200, 0, 200, 200, 200], True)
    assert stored_done(tmp_path, 2) == [False] * 5 + [True] * 2
    play(learner, 3, [0, 250, 250], False)
    assert stored_done(tmp_path, 1) == [False, False, True]
    assert not any(stored_done(tmp_path, 3))


def test_done_ends_episodes_only_while_its_record_earns_that(recipe, tmp_path):
    recipe = replace(recipe, done=replace(recipe.done, record=2))
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250, 250], True)
        assert [play(learner, n, [0, 200, 200], True)[-1] for n in (1, 2, 3)] == [False, False, True]
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        assert play(learner, 4, [0, 200, 200], False, terminated=True)[-1]
        assert not play(learner, 5, [0, 250, 250], True)[-1]


def test_holds_neither_break_nor_lengthen_the_streak_of_done(learner):
    controls = ["policy", "hold", "hold", "policy"]
    ticks = [make_tick(i, 200, episode=1, control=control) for i, control in enumerate(controls)]
    assert [learner.respond(b"a", TickReport(tick)).done for tick in ticks] == [False, False, False, True]


@pytest.mark.parametrize(
    ("violations", "discount"), [(["reflex"], 0), (["speed"], 0.9), (["truncated"], 0.9)]
)
def test_a_crash_is_final_and_a_timeout_is_not(learner, violations, discount):
    learner.respond(b"a", TickReport(make_tick(0, episode=1)))
    learner.respond(b"a", TickReport(make_tick(1, episode=1, truncated=True, violations=violations)))
    drawn = batch(learner)
    assert drawn.discount[drawn.human == 0].unique().tolist() == pytest.approx([discount])


def test_a_failed_demonstration_is_not_cloned(learner):
    for index in range(9):
        shown = make_tick(index, episode=1, demonstration=True, control="human", executed=[-0.5, 0.0])
        learner.respond(b"a", TickReport(shown))
    assert batch(learner).action.min() == -1
    learner.respond(b"a", OutcomeReport(Outcome("robot", 1, True, 8, 9, False, False)))
    assert batch(learner).action.min() == 0


@pytest.mark.parametrize("improved", [True, False])
def test_the_bundle_is_the_starting_one_if_the_tests_got_worse(recipe, tmp_path, improved):
    with open_learner(recipe, tmp_path / "run") as learner:
        join(learner, recipe)
        play(learner, 0, [0, 100, 250, 250], True)
        for number, test in enumerate(["start"] * 3 + ["latest"] * 3, 1):
            learner.respond(b"a", TickReport(make_tick(episode=number)))
            verdict = improved == (test == "latest")
            learner.respond(
                b"a", OutcomeReport(Outcome("robot", number, False, 0, 0, False, verdict, test=test))
            )
    assert ("residual" in Bundle.load(tmp_path / "run/bundle").parts) == improved


def test_the_reward_model_learns_from_the_operators_verdict_and_not_from_its_own(learner, tmp_path):
    for number in range(1, 12):
        play(learner, number, [0, 200, 200], False, judge="model")
    assert stored_done(tmp_path, 1) == [False, False, True]
    assert play(learner, 12, [0, 200, 200], True, judge="model")[-1]
    learner.respond(b"a", Amendment(Outcome("robot", 1, False, 2, 0, False, False)))
    assert not any(stored_done(tmp_path, 1) + stored_done(tmp_path, 12))


def test_the_dones_record_outlasts_a_night_of_its_own_verdicts(learner):
    registry = learner.learner.registry
    for number in range(1, 600):
        registry.conclude(Outcome("robot", number, False, 2, 0, True, True, judge="model"))
    assert [outcome.episode for outcome in registry.latest()] == [0]


def test_the_actor_is_told_how_sure_the_model_was(learner):
    for number, brightness, sure in ((1, [0, 200, 0, 200], 0), (2, [0, 200, 200, 0], 1)):
        ticks = (make_tick(index, each, episode=number) for index, each in enumerate(brightness))
        acks = [learner.respond(b"a", TickReport(tick)) for tick in ticks]
        assert [ack.assessment.done for ack in acks] == [each / 200 for each in brightness]
        ack = learner.respond(b"a", OutcomeReport(Outcome("robot", number, False, 3, 0, False, None)))
        assert ack.outcome.done_probability == sure
