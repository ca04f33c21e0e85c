import numpy as np
import pytest
import torch

from robot_rl.core.types import Observation, Query
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.compact_vla.stochastic import StochasticCompactVLA
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.parts import KeypointConfig
from robot_rl.policies.stochastic import FlowSde
from tests.fakes import SPEC, floats, images

QUERY = Query(Observation(images(90), floats(1, 1, 0), "go", 0), floats(2, 2, 0), 4)


def vla(flow):
    torch.manual_seed(0)
    encoder = KeypointEncoder(SPEC, KeypointConfig(("go",), keypoints=1, features=4))
    return CompactVLA(encoder, VLAConfig(8, 4, hidden=8, flow=flow))


def test_flow_sde_keeps_the_distribution_of_the_flow():
    """For data from N(2, 0.5²) the true velocity is known."""
    rows, steps, generator = 40_000, 40, torch.Generator().manual_seed(0)
    x, flow = torch.randn(rows, 1, 1, generator=generator), FlowSde(steps, 1, 1, noise=1.0)
    for step in range(steps):  # Every step is stochastic here, so that a wrong drift adds up.
        t = 1 - step / steps
        variance = (1 - t) ** 2 * 0.25 + t**2
        velocity = (t - (1 - t) * 0.25) / variance * (x - (1 - t) * 2) - 2
        mean, deviation = flow.gaussian(x, velocity, torch.full([rows], t))
        x = mean + deviation * torch.randn(rows, 1, 1, generator=generator)
    assert (x.mean().item(), x.std().item()) == pytest.approx((2, 0.5), abs=0.03)


def test_one_step_of_each_chunk_lands_on_what_was_drawn_and_padding_is_left_alone():
    flow, x, landed = FlowSde(4, 2, 1, 0.5), torch.zeros(32, 3, 2), {}
    sample = flow.begin(32, torch.Generator().manual_seed(0))
    for time in (1, 0.75, 0.5, 0.25):
        x = landed[time] = x - sample.steer(x, torch.ones_like(x), torch.full([32], float(time))) / 4
    kept = sample.samples
    assert set(kept["time"].tolist()) == landed.keys()
    for row, time in enumerate(kept["time"].tolist()):
        assert landed[time][row, :2, :1].numpy() == pytest.approx(kept["drawn"][row], abs=1e-6)
    assert (x[:, 2] == -1).all() and (x[..., 1] == -1).all()


@pytest.mark.parametrize("flow", [False, True])
def test_a_sampled_chunk_has_the_likelihood_that_its_update_starts_from(flow):
    policy = StochasticCompactVLA(vla(flow), 4, 0.2)
    _, samples = policy.sample([QUERY] * 200, torch.Generator().manual_seed(0))
    assert policy.log_likelihoods(samples).tolist() == pytest.approx(samples["log_likelihood"], abs=1e-3)
    assert samples["log_likelihood"].mean() == pytest.approx(-4, abs=0.4), "half of 4 ticks by 2 actions"


def test_gaussian_noise_lies_around_the_ticks_that_will_run_and_follows_the_step_limit():
    model = vla(flow=False)
    chunks, _ = StochasticCompactVLA(model, 4, 0.05).sample([QUERY] * 400, torch.Generator().manual_seed(0))
    errors = chunks - model.predict([QUERY])
    assert np.abs(errors[:, 4:]).max() < 1e-5
    assert np.median(errors[:, :4].std(0), 0) == pytest.approx([0.05 * 0.5, 0.05 * 0.4], rel=0.1)
