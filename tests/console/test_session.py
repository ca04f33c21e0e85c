"""Whatever the operator presses, and whenever the job's events come."""

from itertools import accumulate, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from robot_rl.console.session import Button, Event, Phase, initial_state, transition

EPISODE = [Event.EPISODE_WANTED, Button.START, Event.RESET_DONE, Button.START]
MOVING = Phase.RESETTING, Phase.RUNNING
many = settings(max_examples=300)


@st.composite
def steps(draw, attended=st.booleans(), simulated=st.booleans(), resumed=st.booleans()):  # noqa: B008
    """Each event with the states before and after it. Random events alone would seldom reach an episode."""
    single = st.sampled_from([*Button, *Event]).map(lambda event: [event])
    pieces = draw(st.lists(single | st.integers(1, 4).map(lambda count: EPISODE[:count]), max_size=20))
    events = [event for piece in pieces for event in piece]
    first = initial_state(draw(attended), draw(simulated), draw(resumed))
    return list(zip(events, pairwise(accumulate(events, transition, initial=first)), strict=True))


def after(state, *events):
    return list(accumulate(events, transition, initial=state))[-1]


def begins_to_move(before, now):
    return now.phase in MOVING and now.phase is not before.phase


@many
@given(steps(attended=st.just(True), simulated=st.just(False)))
def test_beside_a_person_a_real_robot_begins_to_move_only_at_a_start(steps):
    for event, (before, now) in steps:
        assert event is Button.START or before.alone or not begins_to_move(before, now)
        if now.alone and not before.alone:
            assert (before.phase, event) == (Phase.AWAITING_HANDOVER, Button.START)


@many
@given(steps(simulated=st.just(False), resumed=st.just(True)))
def test_the_first_motion_of_a_resumed_real_robot_needs_a_start(steps):
    started = [
        event is Button.START or (s[0].alone and s[0].attended) for event, s in steps if begins_to_move(*s)
    ]
    assert all(started[:1])


@many
@given(steps())
def test_nothing_begins_or_waits_after_a_stop(steps):
    stopped = False
    for event, (before, now) in steps:
        stopped |= event is Button.STOP
        assert not (stopped and (begins_to_move(before, now) or now.waiting))


@many
@given(steps(attended=st.just(False), resumed=st.just(False)))
def test_a_script_is_never_waited_for(steps):
    assert not any(now.waiting for _, (_, now) in steps)


@many
@given(steps())
def test_an_episode_begins_with_no_ending_and_keeps_its_first(steps):
    for event, (before, now) in steps:
        if now.in_episode and not before.in_episode:
            assert now.ending is None
        elif before.in_episode and now.ending is not before.ending:
            assert (before.ending, now.ending) == (None, event)


@many
@given(steps())
def test_only_start_ends_a_pause_and_start_or_a_verdict_ends_any_wait(steps):
    for event, (before, now) in steps:
        assert now.paused == (event is Button.PAUSE or (before.paused and event is not Button.START))
        assert not after(now, Button.START, Button.FAILURE).waiting


def test_a_person_goes_through_every_phase():
    events = [*EPISODE, Event.VERDICT_WANTED, Event.EPISODE_ENDED, Event.JOB_DONE, Button.STOP]
    states = accumulate(events, transition, initial=initial_state(True, False, False))
    assert [state.phase for state in states] == [*list(Phase)[:6], Phase.IDLE, Phase.FINISHED, Phase.STOPPED]


def test_three_faults_in_a_row_end_a_job_only_if_nobody_attends():
    faulty, sound = ([*EPISODE, end] for end in (Event.EPISODE_FAULTED, Event.EPISODE_ENDED))
    script, person = (initial_state(attended, True, False) for attended in (False, True))
    assert after(script, *faulty * 3).gives_up
    assert not after(script, *faulty * 2, *sound, *faulty * 2).gives_up
    assert not after(person, *faulty * 3).gives_up


def test_a_robot_that_is_left_alone_waits_for_nobody_until_it_has_called():
    alone = after(initial_state(True, False, False), Event.HANDOVER_WANTED, Button.START)
    episode = Event.EPISODE_WANTED, Event.RESET_DONE, Event.VERDICT_WANTED, Event.EPISODE_FAULTED
    states = list(accumulate(episode * 3, transition, initial=alone))
    assert not any(state.waiting or state.gives_up for state in states)
    assert after(states[-1], Event.HANDOVER_WANTED, Event.EPISODE_WANTED).phase is Phase.AWAITING_HANDOVER
    assert after(states[-1], Event.OPERATOR_WANTED, Event.EPISODE_WANTED).phase is Phase.AWAITING_RESET
