import numpy as np
import pytest

from robot_rl.rl.replay import ReplayBuffer
from robot_rl.rl.targets import ReturnConfig
from tests.fakes import floats

GAMMA = 0.9


def add(replay, episode, humans, done=(), first=0, demonstration=False, label=True):
    """One row for each of `humans`; a row's observation is its number, counted from `first`."""
    rows = np.array(
        [
            replay.add(episode, floats(first + i), floats(0), human, demonstration)
            for i, human in enumerate(humans)
        ]
    )
    if label:
        replay.label(rows, np.linspace(0, 1, len(rows)), np.isin(np.arange(len(rows)), done))
    return rows


def transitions(replay, shaping=0.0):
    batch = replay.sample(2000, ReturnConfig(3, GAMMA, shaping, rescue_credit=0.5))
    columns = batch.observed[:, 0], batch.next_observed[:, 0], batch.reward, batch.discount
    return {int(start): rest for start, *rest in zip(*(column.tolist() for column in columns), strict=True)}


def test_a_timeout_bootstraps_from_the_final_observation_and_done_does_not():
    replay = ReplayBuffer(1, 1, 0)
    add(replay, "timeout", [False] * 3)
    add(replay, "done", [False] * 4, done=[2, 3], first=10)
    found = transitions(replay)
    assert found.keys() == {0, 1, 10, 11}
    assert found[0] == pytest.approx([2, 0, GAMMA**2])
    assert found[10] == pytest.approx([12, GAMMA, 0])
    assert found[11] == pytest.approx([12, 1, 0])


def test_a_rescue_is_not_credited_to_the_mistake():
    replay = ReplayBuffer(1, 1, 0)
    add(replay, 0, [False, False, True, True, False], done=[4])
    found = transitions(replay)
    assert found[1] == pytest.approx([2, 0, 0.5 * GAMMA])
    assert found[2] == pytest.approx([4, GAMMA, 0])


def test_unlabelled_ticks_are_not_drawn_and_new_labels_change_the_reward():
    replay = ReplayBuffer(1, 1, 0)
    rows = add(replay, 0, [False] * 4, label=False)
    assert not replay.ready()
    replay.label(rows[:2], floats(0.0, 0.5), np.array([False, False]))
    assert transitions(replay, shaping=1.0) == {0: pytest.approx([1, GAMMA * 0.5, GAMMA])}
    replay.label(rows[:2], floats(0.25, 0.5), np.array([False, True]))
    assert transitions(replay, shaping=1.0) == {0: pytest.approx([1, 0.75, 0])}


def test_half_of_a_batch_is_human_and_a_takeover_is_in_both_halves():
    replay = ReplayBuffer(1, 1, 0)
    add(replay, "demonstration", [True] * 3, demonstration=True)
    add(replay, "practice", [False, False, True, False], first=10)
    human, practice = replay.sample(400, ReturnConfig(1, GAMMA, 0.0, 0.5)).observed[:, 0].chunk(2)
    assert (set(human.tolist()), set(practice.tolist())) == ({0, 1, 12}, {10, 11, 12})


@pytest.mark.parametrize(("own_successes", "shown"), [(False, {0}), (True, {0, 10, 11})])
def test_own_successes_may_join_the_operators_half_until_the_verdict_changes(own_successes, shown):
    def first_half():
        return set(replay.sample(400, ReturnConfig(1, GAMMA)).observed[:200, 0].tolist())

    replay = ReplayBuffer(1, 1, 0, own_successes)
    add(replay, "demonstration", [True] * 2, demonstration=True)
    rows = add(replay, "won", [False] * 3, first=10)
    assert first_half() == {0}
    replay.credit(rows)
    assert first_half() == shown
    replay.reconsider(rows, excluded=False)
    assert first_half() == {0}


def test_interleaved_episodes_stay_apart_as_replay_grows():
    replay = ReplayBuffer(1, 1, 0)
    for step in range(1500):
        for actor in (0, 1):
            add(replay, actor, [False], first=10_000 * actor + step)
    assert all(0 < end - start <= 3 for start, (end, *_) in transitions(replay).items())


def test_only_what_the_policy_did_after_the_last_takeover_is_imitated():
    replay = ReplayBuffer(1, 1, 0)
    replay.credit(add(replay, "won", [False, True, False, False, False]))
    add(replay, "lost", [False] * 3, first=10)
    batch = replay.sample(400, ReturnConfig(1, GAMMA, 0.0, 0.5))
    assert set(batch.observed[batch.self_imitation_mask > 0, 0].tolist()) == {2, 3}


def test_a_reward_of_the_state_is_summed_while_the_episode_may_still_go_on():
    replay = ReplayBuffer(1, 1, 0)
    rows = np.array([replay.add("a", np.array([i]), np.zeros(1), False, False) for i in range(3)])
    replay.reward(rows, np.array([100.0, 1, 2]), np.array([0.1, 0.5, 0.8]))
    batch = replay.sample(32, ReturnConfig(2, 0.9, 0.0, 1.0))
    first = batch.observed[:, 0] == 0
    assert batch.reward[first].unique().tolist() == pytest.approx([1 + 0.5 * 0.9 * 2])
    assert batch.discount[first].unique().tolist() == pytest.approx([0.5 * 0.8 * 0.9**2])
