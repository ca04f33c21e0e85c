import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.types import Observation
from robot_rl.data.bundle import Bundle
from robot_rl.policies.compiled import for_real_time
from robot_rl.policies.layers import weights_of
from robot_rl.policies.loading import load_corrector
from robot_rl.policies.residual import ResidualConfig
from robot_rl.recipes.reading import load_recipe


def corrector_at(rate_hz):
    bundle = load_recipe("pick").load_bundle()
    return load_corrector(Bundle(replace(bundle.spec, rate_hz=rate_hz), bundle.parts), ResidualConfig())


def test_a_slow_robot_is_spared_the_wait():
    plain = corrector_at(10.0)
    assert for_real_time(plain) is plain


def test_the_compiled_fast_path_follows_instructions_and_new_weights_as_the_plain_one():
    plain, rng = corrector_at(30.0), np.random.default_rng(0)
    compiled, spec = for_real_time(plain), plain.encoder.spec
    images = {camera.name: rng.integers(256, size=(64, 64, 3), dtype=np.uint8) for camera in spec.cameras}
    state, base, residuals = np.zeros(len(spec.state), "f"), np.zeros(len(spec.action), "f"), []
    for version, colour in enumerate(["red", "blue"], 1):
        weights = {k: rng.normal(0, 0.1, v.shape).astype("f") for k, v in weights_of(plain.policy).items()}
        plain.policy.load(weights, version)
        seen = Observation(images, state, f"pick up the {colour} cube", 0.0)
        features = plain.features(seen)
        assert compiled.features(seen) == pytest.approx(features, abs=1e-4)
        residuals.append(compiled.residual(features, state, base))
        assert residuals[-1] == pytest.approx(plain.residual(features, state, base), abs=1e-6)
    assert compiled is not plain and not np.allclose(*residuals)
    with pytest.raises(InputError, match="knows no word"):
        compiled.features(Observation(images, state, "xyzzy", 0.0))
