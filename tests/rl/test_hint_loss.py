import numpy as np
import pytest
import torch

from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.layers import weights_of
from robot_rl.policies.parts import KeypointConfig
from robot_rl.rl.hint_loss import HintLoss
from tests.fakes import SPEC

ROWS = 16


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return KeypointEncoder(SPEC, KeypointConfig(("go",))).eval()


@torch.no_grad()
def seen(encoder):
    frames = np.zeros((ROWS, 1, 16, 16, 3), np.uint8)
    frames[np.arange(ROWS), 0, np.arange(ROWS)] = 255
    bags = encoder.bag_of_words(["go"] * ROWS)
    features = encoder(torch.from_numpy(frames), bags)[:, : encoder.config.features]
    return {"frames": frames, "bags": bags.numpy(), "features": features.numpy()}


def test_features_that_estimate_the_truth_come_nearer_to_it(encoder):
    truth = seen(encoder)["features"][:, :3] + 0.5
    hints, generator = HintLoss(encoder, ROWS), torch.Generator().manual_seed(0)
    losses = [hints.update(seen(encoder) | {"truth": truth}, 0.5, generator)["hint_loss"] for _ in range(3)]
    assert losses[0] == pytest.approx(0.5) and losses[-1] < 0.25


def test_an_encoder_whose_features_mean_something_else_stays_as_it_is(encoder):
    samples, before = seen(encoder), weights_of(encoder)
    samples["truth"] = -samples["features"][:, :3]
    assert HintLoss(encoder, ROWS).update(samples, 0.5, torch.Generator()) == {}
    np.testing.assert_equal(weights_of(encoder), before)
