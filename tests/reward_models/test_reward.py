import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_rl.core.types import LabelledEpisode
from robot_rl.reward_models.progress import ProgressModel, targets
from robot_rl.reward_models.shaping import shaped_return
from tests.fakes import FEATURES, slider_bundle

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


def episode(rng, cheat=False):
    """The last feature tells a cheat from the real thing; the others follow progress."""
    embeddings = rng.normal(0, 0.03, (16, FEATURES)).astype(np.float32)
    embeddings[:, :-1] += np.linspace(-2, 2, 16)[:, None]
    embeddings[:, -1] += cheat * np.linspace(0, 0.5, 16)
    return embeddings


@pytest.fixture
def fitted():
    rng, model = np.random.default_rng(0), ProgressModel(slider_bundle())
    episodes = [LabelledEpisode(episode(rng), success=True, demonstration=True) for _ in range(5)]
    model.fit(episodes)
    return rng, model, episodes


def test_progress_and_done_are_learned_and_a_verdict_unlearns_a_cheat(fitted):
    rng, model, episodes = fitted
    honest, cheat, first = episode(rng), episode(rng, cheat=True), episodes[0].embeddings[0]
    progress, done = model.score(honest, first)
    assert progress == pytest.approx(np.linspace(0, 1, 16), abs=0.1)
    assert done[:12].max() < 0.2 < 0.9 < done[-2:].min()
    assert model.score(cheat, first)[1][-1] > 0.8

    model.fit([*episodes, LabelledEpisode(episode(rng, cheat=True), success=False, demonstration=False)])
    assert model.score(cheat, first)[1][-1] < 0.2 < 0.9 < model.score(honest, first)[1][-1]


def test_done_fires_after_a_first_frame_that_was_not_trained_on(fitted):
    rng, model, _ = fitted
    assert min(model.score(new, new[0])[1][-1] for new in (episode(rng) for _ in range(10))) > 0.9


@pytest.mark.parametrize(("terminated", "negatives"), [(True, 9), (False, 1)])
def test_a_success_that_timed_out_may_have_been_done_for_long(terminated, negatives):
    done = targets(LabelledEpisode(np.zeros((16, 1)), True, False, terminated))[:, 1]
    np.testing.assert_equal(done, [0] * negatives + [np.nan] * (15 - negatives) + [1])
