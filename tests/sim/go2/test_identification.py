import numpy as np
import pytest
import torch

from robot_rl.policies.loading import load_mlp
from robot_rl.recipes.schema import find_bundle
from robot_rl.sim.go2 import identification
from robot_rl.sim.go2.identification import identify
from robot_rl.sim.go2.replay import stretches_of
from robot_rl.sim.go2.walk import Walk


@pytest.fixture(scope="module")
def policy():
    return load_mlp(find_bundle("shipped:go2-walk")).act


@pytest.fixture(scope="module")
@torch.no_grad()
def walks(policy):
    conditions = {"payload": 4.0, "strength": {"FL_thigh": 0.6}, "delay": 0.5}
    worlds = Walk(8, "mujoco", 3, pushes=0, staggered=False, conditions=conditions)
    states = [worlds.reset().state]
    for _ in range(100):
        states.append(worlds.step(policy(states[-1])).seen.state)
    return torch.stack(states, 1).numpy()


def test_a_load_and_a_weak_motor_are_found_from_the_sensors(policy, walks, monkeypatch):
    monkeypatch.setattr(identification, "_REFINEMENTS", (10,) * 4)
    fit = identify(stretches_of(walks), policy, generations=2, seed=0)
    load, weak, sound = (fit.estimates[name] for name in ("payload", "FL_thigh", "FR_thigh"))
    assert 2 < load.low < 4 < load.high < 6
    assert (weak.value, sound.value) == pytest.approx((0.6, 1), abs=0.05)
    assert fit.mismatch_after < 0.7 * fit.mismatch_before


def test_a_stretch_with_a_pause_or_without_walking_is_left_out(walks):
    walk = next(each for each in walks if len(stretches_of([each])) == 4)
    assert len(stretches_of([np.delete(walk, slice(30, 35), 0)])) == 2
    assert not stretches_of([walk * (np.arange(walk.shape[1]) < walk.shape[1] - 2)])
