import pytest
from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.plugins import construct
from robot_rl.core.seeds import episode_seed
from robot_rl.core.spec import Camera, require_match
from tests.fakes import SPEC


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"rate_hz": 30}, "rate_hz"),
        ({"frame": "tool"}, "frame"),
        ({"state": SPEC.state[::-1]}, r"state\[0\].name"),
        ({"action": (replace(SPEC.action[0], unit="mm"), SPEC.action[1])}, r"action\[0\].unit"),
        ({"cameras": (Camera("eye", 16, 16, (0, 0, 8, 8)),)}, r"cameras\[0\].crop"),
        ({"cameras": ()}, "length of cameras"),
    ],
)
def test_a_mismatch_names_the_field(changes, field):
    with pytest.raises(InputError, match=field):
        require_match(SPEC, replace(SPEC, **changes), "the bundle")


def test_another_lag_is_not_the_mismatch():
    slower = (replace(SPEC.action[0], lag=0.9), SPEC.action[1])
    with pytest.raises(InputError, match="cameras"):
        require_match(SPEC, replace(SPEC, action=slower, cameras=()), "the bundle")


def test_evaluation_seeds_are_not_training_seeds():
    purposes = ("evaluation", "pretraining", "practice/robot")
    seeds = {episode_seed(p, seed, episode) for p in purposes for seed in range(3) for episode in range(500)}
    assert len(seeds) == 3 * 3 * 500


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tests.fakes:Slider", {"stail": []}, "did you mean 'stale'"),
        ("tests.fakes:Glider", {}, "cannot load the class"),
        ("robot_rl.sim.operator:ScriptedOperator", {"noise": "low"}, "'noise' .* Expected `float`"),
        ("not a name", {}, "cannot load the class"),
    ],
)
def test_a_bad_plugin_is_named(name, options, message):
    with pytest.raises(InputError, match=message):
        construct(name, None, options=options)
