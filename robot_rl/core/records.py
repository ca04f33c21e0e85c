"""What a run's outcomes say: how good the policy is alone, and how far the learned done can be trusted."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from statistics import median_low

from robot_rl.core.types import Outcome, Test

TESTS = 5
"""Test episodes in a success rate."""
_FEWEST_TESTS = 3
_LONG_RECORD, _GOOD_RECORD = 4, 0.9
"""A record this many times as long as is asked for need only have this share right."""
_DONE_WINDOW = 50
_LEAST_RECORD, _LEAST_RECALL = 5, 0.7
"""For unattended practice, whatever `done.record` is."""
_EXPLORATION_WINDOW, _UNAIDED_FAILURES = 20, 5
STUCK = 2.0
"""An episode that takes over this many times the usual demonstration was stuck for a part of it."""


def usual_length(demonstrations: Sequence[int]) -> int:
    """Of the successful demonstrations, in ticks. One of two that was stuck does not change it."""
    return max(1, median_low(demonstrations))


def judged_practice(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The practice that an operator has judged. A model cannot vouch for itself."""
    return [o for o in outcomes if not (o.demonstration or o.discarded or o.operator_verdict is None)]


def tested(outcomes: Iterable[Outcome], which: Test) -> list[bool]:
    """Whether each of the last few test episodes succeeded with no help."""
    return [o.unassisted_success for o in judged_practice(outcomes) if o.test == which][-TESTS:]


def comparable_tests(outcomes: Sequence[Outcome]) -> tuple[list[bool], list[bool]] | None:
    """The starting policy's and the latest's, unless either has too few.

    Tests from before unattended practice were of another policy than the latest.
    """
    since = list(takewhile(lambda o: o.judge == "operator", reversed(outcomes)))[::-1]
    start, latest = tested(outcomes, "start"), tested(since, "latest")
    return (start, latest) if min(len(start), len(latest)) >= _FEWEST_TESTS else None


def worse_than_start(outcomes: Sequence[Outcome]) -> bool:
    if not (tests := comparable_tests(outcomes)):
        return False
    start, latest = tests
    return sum(latest) / len(latest) < sum(start) / len(start)


def is_exploratory(episode: int) -> bool:
    """Whether its noise follows the need to explore. The other half keep the least noise.

    They alternate as in the Thue-Morse sequence, so that a reset after each attempt does not bias them.
    """
    return episode.bit_count() % 2 == 1


def need_to_explore(outcomes: Iterable[Outcome]) -> float:
    """From 0 to 1, as the last episodes' failures with no takeover come to outnumber those with a takeover.

    A correction shows a better action, and noise only gets in its way. Without one, only trying can.
    The failures are counted in the half with the least noise, or noise would make its own need.
    """
    attempts = [o for o in outcomes if o.counts and o.verdict is not None and not (o.demonstration or o.test)]
    excess = sum(
        -1 if o.human_ticks else 2 * (not o.verdict and not is_exploratory(o.episode))
        for o in attempts[-_EXPLORATION_WINDOW:]
    )
    return min(1.0, max(0.0, excess / _UNAIDED_FAILURES))


def done_has_earned_trust(outcomes: Iterable[Outcome], record: int) -> bool:
    """Whether the operator confirmed its last `record` firings, or nearly all of a longer run of them."""
    if not record:
        return True
    fired = [o.done_right for o in judged_practice(outcomes) if o.done_at is not None]
    long = _LONG_RECORD * record
    return sum(fired[-record:]) == record or sum(fired[-long:]) >= _GOOD_RECORD * long


def missing_record(outcomes: Sequence[Outcome], record: int) -> str:
    """What the learned done lacks before it may judge with nobody there. Empty if it lacks nothing."""
    record = max(record, _LEAST_RECORD)
    if not done_has_earned_trust(outcomes, record):
        fired = [o.done_right for o in judged_practice(outcomes) if o.done_at is not None]
        right = len(list(takewhile(bool, reversed(fired))))
        return (
            f"the operator has confirmed {right} of the {record} firings in a row that the learned done needs"
        )
    found = [o.done_right for o in judged_practice(outcomes) if o.verdict][-2 * record :]
    if sum(found) < _LEAST_RECALL * len(found):
        return f"the learned done has found only {sum(found)} of the last {len(found)} successes"
    return ""


def vouched_for(outcomes: Sequence[Outcome]) -> set[tuple[str, int]]:
    """Once the model judges, the operator's last episodes must stay in memory for it to be refitted to."""
    kept = judged_practice(outcomes)[-_DONE_WINDOW:] if any(o.judge == "model" for o in outcomes) else []
    return {(outcome.actor, outcome.episode) for outcome in kept}


def done_quality(outcomes: Iterable[Outcome]) -> dict[str, float]:
    """Precision and recall over the last practice episodes, where there is anything to count."""
    recent = judged_practice(outcomes)[-_DONE_WINDOW:]
    counts = {
        "done_precision": sum(o.done_at is not None for o in recent),
        "done_recall": sum(bool(o.verdict) for o in recent),
    }
    return {name: sum(o.done_right for o in recent) / count for name, count in counts.items() if count}
