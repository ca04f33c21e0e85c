import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_rl.reward_models.shaping import shaped_return

GAMMA = 0.95


def summed(path, done):
    steps = len(path) - 1
    rewards = [
        shaped_return(path[t], path[t + 1], done and t == steps - 1, 1, GAMMA, 0.5) for t in range(steps)
    ]
    return sum(GAMMA**t * reward for t, reward in enumerate(rewards))


@given(st.lists(st.floats(0, 1), min_size=2, max_size=20), st.booleans())
def test_a_return_is_the_sum_of_its_rewards(path, done):
    assert shaped_return(path[0], path[-1], done, len(path) - 1, GAMMA, 0.5) == pytest.approx(
        summed(path, done)
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20), st.floats(0, 1))
def test_wiggling_earns_no_more_than_standing_still(wiggles, home):
    assert summed([home, *wiggles, home], False) == pytest.approx(summed([home] * (len(wiggles) + 2), False))


@given(st.floats(0, 1), st.floats(0, 1), st.integers(1, 10))
def test_hovering_or_dropping_earns_nothing_once_the_value_of_where_it_ends_is_counted(home, near, ticks):
    """A timeout bootstraps, and the shaped value of a state that leads nowhere is −λΦ."""

    def worth(path):
        return summed(path, False) - GAMMA ** (len(path) - 1) * 0.5 * path[-1]

    still = worth([home] * (ticks + 2))
    assert worth([home, *[near] * (ticks + 1)]) == pytest.approx(still)
    assert worth([home, *[near] * ticks, 0.0]) == pytest.approx(still)
