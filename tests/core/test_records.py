import msgspec
import pytest
from msgspec.structs import replace

from robot_rl.core.records import (
    done_has_earned_trust,
    done_quality,
    is_exploratory,
    missing_record,
    need_to_explore,
    worse_than_start,
)
from robot_rl.core.types import Outcome


def episodes(marks):
    """+ is a confirmed done, x a false one, e one that was taken back, and m a missed success."""
    return [
        Outcome(
            "robot", i, False, 9, 0, False, m != "x", done_at=None if m == "m" else 5, done_early=m == "e"
        )
        for i, m in enumerate(marks)
    ]


@pytest.mark.parametrize(
    ("marks", "trusted"),
    [("++++", False), ("++m+++", True), ("+++++x", False), ("++++e", False), ("+" * 19 + "x", True)],
)
def test_done_earns_trust_and_loses_it(marks, trusted):
    assert done_has_earned_trust(episodes(marks), 5) == trusted


def test_precision_and_recall_count_the_last_fifty_episodes():
    assert done_quality(episodes("x" * 9 + "+++xm" * 10)) == {"done_precision": 0.75, "done_recall": 0.75}
    assert done_quality([]) == {}


@pytest.mark.parametrize(
    ("latest", "worse"), [([1, 1, 0], False), ([1, 0, 0], True), ([0, 0], False), ([0] * 9 + [1] * 4, False)]
)
def test_the_last_tests_are_compared_with_the_starting_policys(latest, worse):
    tests = [("start", v) for v in (1, 0, 1)] + [("latest", v) for v in latest]
    outcomes = [Outcome("robot", 0, False, 9, 0, False, bool(v), test=which) for which, v in tests]
    assert worse_than_start(outcomes) == worse


def test_the_models_own_verdicts_neither_earn_nor_restore_its_record():
    own = [replace(outcome, judge="model") for outcome in episodes("+" * 30)]
    assert not done_has_earned_trust(own, 5)
    assert not done_has_earned_trust(episodes("+++++x") + own, 5)
    assert done_has_earned_trust(episodes("+++++") + own, 5)
    assert done_quality(own) == {}


def test_tests_from_before_unattended_practice_do_not_undo_it():
    tests = [("start", True)] * 3 + [("latest", False)] * 3
    outcomes = [Outcome("robot", 0, False, 9, 0, False, verdict, test=which) for which, verdict in tests]
    assert worse_than_start(outcomes)
    assert not worse_than_start([*outcomes, Outcome("robot", 6, False, 9, 0, True, True, judge="model")])


def test_an_outcome_that_was_stored_without_a_judge_is_the_operators():
    old = {"actor": "robot", "episode": 0, "demonstration": False, "ticks": 9, "human_ticks": 0}
    record = msgspec.msgpack.encode(old | {"terminated": True, "verdict": True})
    assert msgspec.msgpack.decode(record, type=Outcome).operator_verdict is True


@pytest.mark.parametrize(
    ("marks", "missing"),
    [
        ("+++++", ""),
        ("+++x++", "confirmed 2 of the 5"),
        ("mmmm+++++", "only 5 of the last 9"),
        ("", "0 of the 5"),
    ],
)
def test_to_judge_alone_the_done_must_be_right_and_find_most_successes(marks, missing):
    found = missing_record(episodes(marks), 0)
    assert missing in found
    assert bool(found) == bool(missing)


@pytest.mark.parametrize(
    ("marks", "need"),
    [
        ("", 0),
        ("+x+x", 0.8),
        ("+n+n", 0),
        ("x" * 9, 1),
        ("xnxhhh", 0.2),
        ("xhhh", 0),
        ("tdq", 0),
        ("x" * 9 + "+" * 19, 0.4),
    ],
)
def test_failures_that_nobody_corrects_call_for_exploration(marks, need):
    """x fails alone, n under more noise, h has help, t is a failed test, d is discarded, q has no verdict."""
    kinds = {"+": {"verdict": True}, "x": {}, "h": {"human_ticks": 2}, "t": {"test": "latest"}}
    kinds |= {"d": {"discarded": True}, "q": {"verdict": None}, "n": {"episode": 1}}
    failure = Outcome("robot", 0, False, 9, 0, False, False)
    assert need_to_explore(replace(failure, **kinds[mark]) for mark in marks) == pytest.approx(need)


@pytest.mark.parametrize("stride", [1, 2])
def test_half_of_the_attempts_explore_even_with_a_reset_between_each_two(stride):
    for first in range(40):
        assert 9 <= sum(is_exploratory(first + stride * attempt) for attempt in range(20)) <= 11
