import numpy as np
import pytest
import torch

from robot_rl.core.types import LabelledEpisode
from robot_rl.reward_models.one_shot import OneShot
from robot_rl.reward_models.progress import ProgressModel
from robot_rl.reward_models.training import metrics
from robot_rl.reward_models.training.mismatch import mismatches
from robot_rl.reward_models.training.pairs import Pairs
from robot_rl.reward_models.training.targets import steady_progress, targets
from tests.fakes import FEATURES, images, slider_bundle


def episode(rng, cheat=False):
    """The last feature tells a cheat from the real thing; the others follow progress."""
    features = rng.normal(0, 0.03, (16, FEATURES)).astype(np.float32)
    features[:, :-1] += np.linspace(-2, 2, 16)[:, None]
    features[:, -1] += cheat * np.linspace(0, 0.6, 16)
    return np.hstack([features, np.tile(features[0], (16, 1))])


@pytest.fixture
def fitted():
    rng, model = np.random.default_rng(0), ProgressModel(slider_bundle())
    episodes = [LabelledEpisode(episode(rng), success=True, demonstration=True) for _ in range(5)]
    model.fit(episodes)
    return rng, model, episodes


def test_progress_and_done_are_learned_and_a_verdict_unlearns_a_cheat(fitted):
    rng, model, episodes = fitted
    honest, cheat = episode(rng), episode(rng, cheat=True)
    progress, done = model.score(honest)
    assert progress == pytest.approx(np.linspace(0, 1, 16), abs=0.1)
    assert done[:12].max() < 0.2 < 0.9 < done[-2:].min()
    assert model.score(cheat)[1][-1] > 0.8

    model.fit([*episodes, LabelledEpisode(episode(rng, cheat=True), success=False, demonstration=False)])
    assert model.score(cheat)[1][-1] < 0.2 < 0.9 < model.score(honest)[1][-1]
    assert model.score(cheat)[0][-1] < 0.8 < model.score(honest)[0][-1]


def test_an_episode_under_the_wrong_instruction_learns_to_earn_nothing(fitted):
    rng, model, episodes = fitted
    model.fit([*episodes, LabelledEpisode(episode(rng, cheat=True), False, False, mismatched=True)])
    assert model.score(episode(rng, cheat=True))[0][-1] < 0.2


def test_a_paraphrase_is_not_a_wrong_instruction():
    class Listener:
        def watch(self, first, instruction):
            return lambda frame: np.array([frame["eye"].mean(), 100.0 * ("stop" in instruction)])

    frames, own = [images(0), images(200)], np.array([[0, 0], [200, 0]])
    [found] = mismatches(Listener(), frames, own, {"go on", "stop"}, np.random.default_rng(0))
    assert found.mismatched
    assert found.embeddings.tolist() == [[0, 100], [200, 100]]


def test_one_reference_orders_another_episode():
    rng, model = np.random.default_rng(0), OneShot(slider_bundle())
    model.fit([LabelledEpisode(episode(rng), success=True, demonstration=True)])
    progress, done = model.score(episode(rng))
    assert progress == pytest.approx(np.linspace(0, 1, 16), abs=0.12)
    assert done[:12].max() < 0.2 < 0.8 < done[-1]


def done_labels(frames, still=0, demonstration=False, **fields):
    """How many first frames are not done, and how many last ones are."""
    moved = np.minimum(np.arange(frames), frames - 1 - still)[:, None].astype(float)
    done = targets(LabelledEpisode(moved, True, demonstration, **fields), frames).done
    return int((done == 0).sum()), int((done == 1).sum())


def test_a_success_that_timed_out_may_have_been_done_for_long():
    assert done_labels(16, timed_out=True) == (1, 1)


def test_a_long_demonstration_is_done_only_in_its_last_moment():
    assert done_labels(600, demonstration=True, rate_hz=30) == (588, 9)
    assert done_labels(600, still=90, demonstration=True, rate_hz=30) == (509, 9)


def test_a_done_that_came_late_does_not_teach_that_the_goal_is_not_done():
    assert done_labels(100, terminated=True, done_at=69) == (66, 1)
    assert done_labels(100, still=30, terminated=True) == (69, 1)


def test_a_stall_is_no_progress():
    positions = np.array([0, 1, 2, 2, 2, 3, 9.0])[:, None]
    assert steady_progress(positions).tolist() == [0, 0.25, 0.5, 0.5, 0.5, 0.75, 1]


def test_pairs_are_static_near_far_and_reversed_and_stay_in_their_episode():
    first, second = Pairs(torch.arange(200), torch.arange(200) // 100).draw(4000)
    gaps = second - first
    assert (first // 100 == second // 100).all()
    for kind in (gaps == 0, (gaps > 0) & (gaps <= 10), (gaps < 0) & (gaps >= -10), gaps > 30, gaps < -30):
        assert kind.float().mean() > 0.07


def test_metrics():
    assert [metrics.voc(np.array(curve)) for curve in ([1, 2, 9], [3, 2, 1], [1, 1, 1])] == [1, -1, 0]
    assert (metrics.voc_f1(1, 0.6), metrics.voc_f1(-0.5, -0.5)) == (pytest.approx(0.75), 0)
    said, labels = np.array([1, 1, 1, 0, 0], bool), np.array([0, np.nan, 1, 1, 1])
    assert metrics.precision_and_recall(said, labels) == (1 / 2, 1 / 3)
    assert (metrics.auroc([0.9, 0.3], [0.1, 0.5]), metrics.auroc([1], [])) == (0.75, None)
