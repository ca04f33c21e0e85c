import numpy as np
import pytest

from robot_rl.actor.curriculum import HelpConfig, StartStateCurriculum, trouble
from robot_rl.actor.episode import TickInfo
from robot_rl.core.types import Assessment, Observation, Outcome
from tests.fakes import floats, images


def judged(progress, values=None, disagreement=0.01):
    pairs = zip(progress, progress if values is None else values, strict=True)
    return [Assessment(index, *pair, disagreement) for index, pair in enumerate(pairs)]


RISING = np.linspace(0, 1, 31)
STUCK = judged([*0.8 * RISING, *[0.8] * 10, *[0.3] * 10])


def attempt(curriculum, assessments, verdict=False, helped_from=None, human_ticks=0, seed=7):
    start = curriculum.plan(seed)
    for index in range(len(assessments)):
        control = "human" if helped_from is not None and index >= helped_from else "policy"
        seen = Observation(images(index), floats(0, 0, 0), "go", 0)
        curriculum.note(TickInfo(seen, index, control, floats(index, 0), []))
    curriculum.review(start, Outcome("robot", 0, False, 50, human_ticks, False, verdict), assessments)
    return start


def test_trouble_is_where_progress_and_value_together_stop_rising():
    assert trouble(STUCK) == 29
    assert trouble(judged(RISING, [*RISING[:11], *[-1] * 20])) == 10


@pytest.mark.parametrize(("helped_from", "tick"), [(None, 15), (22, 10)])
def test_a_return_repeats_the_attempt_up_to_a_second_before_its_trouble_and_only_once(helped_from, tick):
    curriculum = StartStateCurriculum(HelpConfig(returns=1.0), rate_hz=10)
    attempt(curriculum, STUCK, helped_from=helped_from)
    start = attempt(curriculum, STUCK, seed=8)
    assert (start.seed, [command[0] for command in start.roll_in]) == (7, list(range(tick)))
    assert start.picture["eye"].max() == tick
    assert curriculum.plan(9).seed == 9


def test_there_is_no_return_to_a_success():
    curriculum = StartStateCurriculum(HelpConfig(returns=1.0), rate_hz=10)
    attempt(curriculum, STUCK, verdict=True)
    assert not curriculum.plan(8).roll_in


def test_the_guide_withdraws_as_the_policy_finishes_alone():
    curriculum = StartStateCurriculum(HelpConfig(guide_ticks=20), rate_hz=10)
    assert {attempt(curriculum, [], True, human_ticks=25).guided for _ in range(8)} == {20}
    guided = [attempt(curriculum, [], True).guided for _ in range(16)]
    assert guided == [ticks for ticks in (20, 16, 12, 8, 4) for _ in range(3)] + [0]


def test_help_is_asked_for_when_progress_stalls_or_the_critics_disagree():
    curriculum = StartStateCurriculum(HelpConfig(), rate_hz=10)
    assert [curriculum.alarm(STUCK[:ticks]) for ticks in (0, 45, 51)] == ["", "", "Progress has stalled"]
    doubtful = judged(RISING, disagreement=0.05)
    assert curriculum.alarm(doubtful) == "", "nothing to compare with yet"
    attempt(curriculum, judged(RISING), True)
    assert curriculum.alarm(doubtful) == "The critics disagree"
