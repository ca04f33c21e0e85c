import numpy as np
import pytest
import safetensors.numpy

from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle
from robot_rl.policies.fast_path.encoders import load_encoder
from robot_rl.policies.fast_path.resnet import RESNET, resnet_part
from tests.fakes import SPEC, images


def test_the_features_tell_where_a_thing_is_and_what_was_asked(tmp_path):
    Bundle(SPEC, {"encoder": resnet_part(RESNET, SPEC)}).save(tmp_path)
    encoder, frame = load_encoder(Bundle.load(tmp_path)), images(128)
    blank = encoder.encode(frame, "lift the red one")
    assert blank.shape == (encoder.size,)
    frame["eye"][1:3, 13:15] = 255, 0, 0
    cells = np.abs(encoder.encode(frame, "Lift the red one!") - blank)
    assert cells[:128].reshape(16, 8).sum(axis=1).argmax() in (2, 3), "the top right"
    assert not cells[128:].any()
    assert (encoder.encode(images(128), "lift the blue one") != blank)[128:].any()
    assert (encoder.encode(frame, "red on blue") != encoder.encode(frame, "blue on red")).any()


def test_other_weights_are_refused(tmp_path):
    with pytest.raises(InputError, match="there is no file"):
        resnet_part(str(tmp_path), SPEC)
    safetensors.numpy.save_file({"other": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="not a ResNet-18"):
        resnet_part(str(tmp_path), SPEC)
