"""The compact VLA's input size is its own, unless its bundle states none."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import Camera
from robot_rl.core.types import Observation, Query
from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.compact_vla.model import CompactVLA, VLAConfig
from robot_rl.policies.compact_vla.training import TrainableCompactVLA
from robot_rl.policies.encoders.keypoints import KeypointEncoder
from robot_rl.policies.fast_path.encoders import load_encoder
from robot_rl.policies.imitation.batches import BatchSampler
from robot_rl.policies.loading import load_compact, vla_bundle
from robot_rl.policies.parts import KeypointConfig, cloning_pixels
from robot_rl.runtime.bc_dataset import open_demonstrations
from tests.data.layouts import EYE, identify, write_dataset
from tests.fakes import SPEC, floats

LARGE = replace(SPEC, cameras=(Camera("eye", 160, 120),))
FRAMES = {"eye": np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)}


def new_vla(spec):
    encoder = KeypointEncoder(spec, KeypointConfig(("go", "stop"))).eval()
    return CompactVLA(encoder, VLAConfig(4, 1, hidden=16))


def seen_by(bundle):
    """The size of the pictures that reach the convolutions. The actor's encoder must see the same."""
    vla, seen, state = load_compact(bundle), [], floats(0, 0, 0)
    vla.encoder.register_forward_hook(lambda _, inputs, features: seen.extend([inputs[0], features[0]]))
    vla.predict([Query(Observation(FRAMES, state, "go", 0), state)])
    assert load_encoder(bundle).encode(FRAMES, "go") == pytest.approx(seen[1].numpy(), abs=1e-4)
    return seen[0].shape[2:4]


def test_a_new_one_shrinks_large_frames_and_one_that_states_no_size_does_not():
    new = vla_bundle(new_vla(LARGE))
    part = new.parts["encoder"]
    unstated = {key: value for key, value in part.config.items() if key != "pixels"}
    old = Bundle(LARGE, {**new.parts, "encoder": Part(part.kind, unstated, part.weights)})
    assert (seen_by(new), seen_by(old)) == ((64, 64), (120, 160))
    assert [cloning_pixels(bundle) for bundle in (Bundle(LARGE, {}), new, old)] == [64, 64, None]
    assert vla_bundle(load_compact(old)).parts["encoder"].version == old.parts["encoder"].version


def test_a_bundle_of_small_cameras_is_saved_again_with_the_same_hashes(shipped):
    again = vla_bundle(load_compact(shipped))
    assert all(part.version == shipped.parts[name].version for name, part in again.parts.items())
    assert cloning_pixels(Bundle(shipped.spec, {})) is None


def test_frames_that_were_shrunk_when_cached_teach_the_same(tmp_path):
    root, losses = write_dataset(tmp_path / "d", cameras={EYE: (120, 160)}), {}
    trainable = TrainableCompactVLA(new_vla(LARGE))
    for pixels, size in ((64, (64, 64)), (None, (120, 160))):
        with open_demonstrations([str(root)], LARGE, tmp_path, pixels) as (data, _), torch.no_grad():
            [frame] = data.frames["eye"][np.array([5])]
            assert (frame.shape[:2], identify(frame)) == (size, (0, 5))
            batch = BatchSampler(data, MotionModel(LARGE), 1, trainable.ticks).at(np.arange(20))
            losses[pixels] = trainable.losses(batch)["action_loss"].item()
    assert losses[64] == pytest.approx(losses[None], rel=0.01)
