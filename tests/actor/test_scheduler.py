from itertools import cycle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_rl.actor.scheduler import Scheduler
from robot_rl.core.motion import MotionModel
from tests.fakes import SPEC, floats


def play(mode, latencies, guess, ticks=60, voids=()):
    """What is queued at each tick. An action's first number is the tick that it was made for."""
    scheduler, latencies = Scheduler(MotionModel(SPEC), mode, 4, guess), iter(latencies)
    due, played = [], []
    for tick in range(ticks):
        if tick in voids:
            scheduler.flush()
        for first in (True, False):
            for _, request in [entry for entry in due if entry[0] == tick]:
                scheduler.receive(tick, request.chunk, np.array([[request.start + k, 0] for k in range(8)]))
            if first and (request := scheduler.plan(tick, floats(0, 0, 0))):
                due.append((tick + next(latencies), request))
        played.append(scheduler.pop(tick))
    return played


@given(
    st.sampled_from(["rollforward", "rtc", "naive", "sync"]),
    st.lists(st.integers(0, 14), min_size=1, max_size=8),
    st.sets(st.integers(0, 59), max_size=4),
)
def test_an_action_runs_on_its_own_tick_and_never_outlives_a_void(mode, latencies, voids):
    played = play(mode, cycle(latencies), 2, voids=voids)
    for tick, queued in enumerate(played):
        if queued:
            assert queued.action[0] == tick or mode == "sync" or not played[queued.asked], "unless at rest"
            assert not any(queued.asked < flush <= tick for flush in voids)


@pytest.mark.parametrize("latency", range(9))
def test_rollforward_stalls_no_tick_after_the_first_chunk(latency):
    played = play("rollforward", cycle([latency]), latency)
    assert [queued is not None for queued in played] == [False] * latency + [True] * (60 - latency)


def test_requests_go_out_early_by_the_measured_latency():
    late = play("rollforward", cycle([3]), guess=1)[30:]
    assert {queued.action[0] - queued.asked for queued in late} == {3, 4, 5, 6}


def test_a_slow_first_inference_expires_and_does_not_set_the_pace():
    played = play("rollforward", [25] + [2] * 99, guess=2)
    assert not any(played[:27])
    assert all(played[27:])


def test_a_first_chunk_that_is_a_little_late_runs_whole_and_nothing_stalls_after_it():
    played = play("rollforward", [12] + [6] * 99, guess=6)
    assert (played[11], played[12].action[0]) == (None, 6)
    assert all(played[12:])


def test_sync_holds_still_while_it_waits():
    played = play("sync", cycle([2]), 2, ticks=12)
    assert [queued is not None for queued in played] == 2 * ([False] * 2 + [True] * 4)


def test_naive_drops_the_actions_that_expired_in_flight():
    assert all(queued.action[0] - queued.asked >= 3 for queued in play("naive", cycle([3]), 3)[3:])


def test_sync_runs_a_chunk_from_its_first_action_whenever_it_comes():
    scheduler = Scheduler(MotionModel(SPEC), "sync", 4, latency=2)
    scheduler.receive(5, scheduler.plan(0, floats(0, 0, 0)).chunk, np.arange(16.0).reshape(8, 2))
    assert [scheduler.pop(tick).action[0] for tick in range(5, 9)] == [0, 2, 4, 6]
    assert [scheduler.plan(tick, floats(0, 0, 0)) is None for tick in (8, 9)] == [True, False]


@given(st.lists(st.integers(2, 5), min_size=1, max_size=12))
def test_a_delay_that_varies_within_the_chunks_slack_stalls_no_tick(latencies):
    played = play("rollforward", cycle(latencies), guess=5)
    assert all(played[5:])


def test_rtc_offers_the_queue_and_says_how_much_of_it_will_have_run():
    scheduler = Scheduler(MotionModel(SPEC), "rtc", 4, latency=3)
    first = scheduler.plan(0, floats(0, 0, 0))
    assert first.committed is None
    scheduler.receive(3, first.chunk, np.arange(16.0).reshape(8, 2))
    scheduler.pop(3)
    second = scheduler.plan(4, floats(1, 1, 0))
    assert (second.start, second.frozen, second.future_state.tolist()) == (4, 3, [1, 1, 0])
    assert second.committed[:, 0].tolist() == [2, 4, 6, 8, 10, 12, 14]
