import pytest

from robot_rl.actor.base_policy import BasePolicyClient
from robot_rl.actor.config import ActorConfig
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Observation, Timing
from tests.fakes import SPEC, Chunks, floats, images


def play(timing, ticks=20, voids=(), **config):
    source = Chunks(2, (0.1, 0.0))
    source.timing = timing
    base, queued = BasePolicyClient(ActorConfig(**config), MotionModel(SPEC), source, 2), []
    for tick in range(ticks):
        if tick in voids:
            base.flush()
        queued.append(base.next(tick, Observation(images(), floats(0, 0, 0), "go", tick)))
    return queued, source.queries


def test_a_policy_trained_for_no_delay_gets_a_warning_and_runs_its_own_horizon_in_sync(caplog):
    queued, queries = play(Timing(horizon=6), 16)
    assert [action is not None for action in queued] == 2 * ([False] * 2 + [True] * 6)
    assert {query.lead for query in queries} == {0}
    assert "trained for no delay" in caplog.text


def test_one_that_is_trained_for_the_delay_rolls_forward_without_a_word(caplog):
    queued, queries = play(Timing(horizon=6, trained_delay=2))
    assert all(queued[2:])
    assert {query.lead for query in queries} == {2}
    assert not caplog.records


def test_a_lead_beyond_the_training_is_reported_once(caplog):
    play(Timing(horizon=6, trained_delay=4), quantisation=3)
    [record] = caplog.records
    assert "a delay of 4 ticks, not 6" in record.getMessage()


def test_history_is_the_ticks_before_and_starts_afresh_after_a_void():
    _, queries = play(Timing(horizon=6, trained_delay=2, history=2), 8, voids=[6])
    seen = [[moment.captured_at for moment in (*query.earlier, query.observation)] for query in queries]
    assert seen == [[0, 0, 0], [2, 3, 4], [6, 6, 6]]


def test_a_request_is_put_off_only_while_an_action_is_queued_and_nothing_else_changes():
    usual, queries = play(timing := Timing(horizon=6, trained_delay=2))
    source, early = Chunks(2, (0.1, 0.0)), []
    source.timing = timing
    base = BasePolicyClient(ActorConfig(), MotionModel(SPEC), source, 2)
    for tick, expected in enumerate(usual):
        before = len(source.queries)
        queued = base.next(tick, Observation(images(), floats(0, 0, 0), "go", tick), command_first=True)
        early += [tick] * (len(source.queries) - before)
        base.ask()
        assert (queued and (queued.chunk, queued.asked)) == (expected and (expected.chunk, expected.asked))
    assert early == [0]
    assert len(queries) > 3
    assert [q.observation.captured_at for q in source.queries] == [q.observation.captured_at for q in queries]


@pytest.mark.parametrize(
    ("rtc", "quantisation", "cause"), [(False, 1, "flow policy"), (True, 2, "quantisation")]
)
def test_rtc_is_refused_where_it_cannot_work(rtc, quantisation, cause):
    with pytest.raises(InputError, match=cause):
        play(Timing(horizon=6, rtc=rtc), inference="rtc", quantisation=quantisation)
