import pytest

from robot_rl.core.records import done_has_earned_trust, done_quality, worse_than_start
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
