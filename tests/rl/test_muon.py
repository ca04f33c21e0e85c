import pytest
import torch

from robot_rl.rl.muon import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_strong_and_weak_directions_come_out_alike(shape):
    u, _, v = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    [evened] = orthogonalise((u * torch.logspace(0, -2, 8) @ v)[None])
    assert u.T @ evened @ v.T == pytest.approx(torch.eye(8), abs=0.35)


def test_its_steps_follow_pytorchs_muon():
    random = torch.Generator().manual_seed(0)
    start = torch.randn(2, 8, 18, generator=random)
    ours, theirs = [w.view(8, 2, 3, 3).clone() for w in start], [w.clone() for w in start]
    muon = Muon(ours, decay=0.1)
    reference = torch.optim.Muon(theirs, 0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for gradients in torch.randn(3, 2, 8, 18, generator=random):
        for own, other, gradient in zip(ours, theirs, gradients, strict=True):
            own.grad, other.grad = gradient.view_as(own).clone(), gradient.clone()
        muon.step(0.1)
        reference.step()
    assert torch.stack(ours).flatten(2) == pytest.approx(torch.stack(theirs), abs=0.005)
