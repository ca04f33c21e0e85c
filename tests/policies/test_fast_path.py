"""The networks that the robot runs in NumPy, against the PyTorch networks whose weights they get."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch import nn
from torchvision.models import resnet18

from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera
from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.fast_path.controller import load_controller
from robot_rl.policies.fast_path.encoders import load_encoder, load_fitted_encoder
from robot_rl.policies.fast_path.resnet import ResNetConfig, ResNetEncoder
from robot_rl.policies.layers import weights_of
from robot_rl.policies.loading import fitted_part, load_compact, load_residual
from robot_rl.policies.normaliser import stack_frames
from robot_rl.policies.parts import FITTED, FittedConfig, ResidualConfig
from tests.fakes import SPEC, floats, slider_bundle

WIDE = replace(SPEC, cameras=(Camera("eye", 50, 35), Camera("hand", 90, 70)))


def noise_frames(spec):
    rng = np.random.default_rng(0)
    return {c.name: rng.integers(256, size=(c.height, c.width, 3), dtype=np.uint8) for c in spec.cameras}


def shaken(network):
    """So that no weight or statistic is left at a value that would hide a mistake."""
    for tensor in network.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.05 * torch.randn_like(tensor)
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize("cameras", [None, WIDE.cameras])
def test_the_keypoint_encoder(shipped, cameras):
    spec = replace(shipped.spec, cameras=cameras or shipped.spec.cameras)
    bundle, images = Bundle(spec, shipped.parts), noise_frames(spec)
    ours, theirs = load_encoder(bundle), load_compact(bundle).encoder.requires_grad_(False)
    for instruction in ("pick up the red cube", "lift the blue block"):
        wanted = theirs(
            torch.from_numpy(stack_frames(spec, images))[None], theirs.bag_of_words([instruction])
        )
        assert ours.encode(images, instruction) == pytest.approx(wanted[0].numpy(), abs=2e-4)
    with pytest.raises(InputError, match="knows no word"):
        ours.encode(images, "xyzzy")


def test_the_fitted_encoder_and_its_head():
    theirs, images, state = shaken(FittedEncoder(WIDE, FittedConfig(30))), noise_frames(WIDE), floats(1, 2, 0)
    theirs.units.measure(np.linspace(state, 2 * state, 9), np.linspace([0.1, 0], [0.3, 1], 9))
    ours = load_fitted_encoder(Bundle(WIDE, {FITTED: fitted_part(theirs)}))
    features = theirs.encode_all(theirs.pictures(images)[None], "go on")[0]
    assert ours.encode(images, "go on") == pytest.approx(features, abs=1e-3)
    for got, wanted in zip(ours.read(features, state), theirs.read(features, state), strict=True):
        assert got == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("pixels", [64, 45])
def test_the_resnet(pixels):
    spec, mix = replace(SPEC, cameras=(Camera("eye", pixels, pixels),)), torch.randn(128, 8)
    trunk, images = (
        shaken(nn.Sequential(OrderedDict(list(resnet18().named_children())[:6]))),
        noise_frames(spec),
    )
    weights = {f"trunk.{name}": array for name, array in weights_of(trunk).items()} | {"mix": mix.numpy()}
    frame = (images["eye"] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    cells = nn.functional.adaptive_avg_pool2d(trunk(torch.tensor(frame).float().permute(2, 0, 1)[None]), 4)
    wanted = nn.functional.layer_norm(cells.permute(0, 2, 3, 1), (128,)) @ mix / 2
    got = ResNetEncoder(spec, ResNetConfig(pixels), weights).encode(images, "go")
    assert got[:128] == pytest.approx(wanted.flatten().numpy(), abs=1e-3)


def test_the_residual_is_zero_until_it_gets_weights():
    bundle, config = slider_bundle(), ResidualConfig(scale=0.7)
    ours, theirs = load_controller(bundle, config).policy, shaken(load_residual(bundle, config))
    observed = torch.randn(5, ours.inputs)
    assert not ours(observed.numpy()).any()
    ours.load(weights_of(theirs), 1)
    assert ours(observed.numpy()) == pytest.approx(theirs(observed).numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fuse.0.bias": None}, "lack 'fuse.0.bias'"),
        ({"fuse.0.bias": np.zeros(3)}, r"'fuse.0.bias', of shape \(3,\), does not fit"),
        ({"extra": np.zeros(3)}, "'extra', of shape"),
        ({"fuse.0.bias": np.full(256, np.nan)}, "'fuse.0.bias' is not finite"),
        ({"cameras.0.see.0.1.running_var": np.full(16, -1.0)}, "running_var' is negative"),
    ],
)
def test_weights_that_do_not_fit_are_refused_by_name(change, message):
    part = slider_bundle().parts["encoder"]
    weights = {name: array for name, array in (part.weights | change).items() if array is not None}
    with pytest.raises(InputError, match=message):
        load_encoder(Bundle(SPEC, {"encoder": Part(part.kind, part.config, weights)}))
