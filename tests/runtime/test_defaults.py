import pytest
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.policies.units import Units
from robot_rl.recipes.loader import dump_recipe, load_recipe
from robot_rl.runtime.defaults import derive
from tests.fakes import SPEC, slider_bundle


def derived(rate_hz, **keys):
    spec, recipe = replace(SPEC, rate_hz=rate_hz), load_recipe("pick", {"actor.max_ticks": "auto", **keys})
    return derive(recipe, spec, True, [seconds * rate_hz for seconds in (9, 10, 11)], Units(spec)).values


@pytest.mark.parametrize("rate_hz", [10, 30])
def test_durations_are_the_same_in_seconds_at_any_rate(rate_hz):
    values = derived(rate_hz)
    ticks = values["actor.max_ticks"], values["done.frames"], 1 / (1 - values["learner.gamma"])
    assert [each / rate_hz for each in ticks] == pytest.approx([22, 0.3, 7], rel=0.01)


def test_a_key_that_is_given_wins_even_at_its_usual_value():
    assert derived(10).keys() - derived(10, **{"learner.gamma": 0.95}).keys() == {"learner.gamma"}


def test_a_stored_recipe_leaves_the_same_keys(tmp_path):
    recipe = load_recipe("pick", {"learner.gamma": 0.95})
    (tmp_path / "recipe.toml").write_bytes(dump_recipe(recipe))
    assert load_recipe(tmp_path / "recipe.toml") == recipe


@pytest.mark.parametrize(
    ("keys", "fits"),
    [
        ({}, False),
        ({"encoder.fit": True}, True),
        ({"bundle": "mine"}, True),
        ({"bundle": "mine", "lerobot.encoder": "shipped:pick"}, False),
        ({"bundle": "mine", "practice.demonstrations": 0}, False),
    ],
)
def test_the_encoder_is_fitted_unless_a_frozen_one_is_named(keys, fits):
    assert load_recipe("pick", keys).fits_encoder(slider_bundle()) == fits


def test_fitting_without_a_demonstration_is_refused():
    with pytest.raises(InputError, match="needs a camera, a demonstration"):
        load_recipe("pick", {"encoder.fit": True, "practice.demonstrations": 0}).fits_encoder(slider_bundle())


@pytest.mark.parametrize("lengths", [(90, 100, 600), (100, 600)])
def test_a_demonstration_that_was_stuck_does_not_stretch_the_time_limit(lengths):
    recipe = load_recipe("pick", {"actor.max_ticks": "auto"})
    assert derive(recipe, SPEC, True, lengths, Units(SPEC)).max_ticks == 220
