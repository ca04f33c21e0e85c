import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.actor.resets import ResetGuide
from robot_rl.actor.unattended import CoverCheck, UnattendedConfig, UnattendedMonitor, doubt_about
from robot_rl.core.types import Assessment, Outcome
from tests.fakes import SPEC, Slider, floats

CONFIRMED = Outcome("robot", 0, False, 20, 0, True, True, done_at=20, final_state=[1.0, 1.0, 0.5])
FIRED = replace(CONFIRMED, judge="model")


def first_call(marks):
    monitor = UnattendedMonitor(UnattendedConfig())
    calls = ((count, monitor.review(replace(FIRED, verdict=m == "y"))) for count, m in enumerate(marks, 1))
    return next((call for call in calls if call[1]), None)


def test_a_collapse_calls_and_a_poor_but_steady_policy_does_not():
    assert first_call("y" * 20 + "nnny" * 9) == (33, "success has collapsed from 20 to 10 of 20 episodes")
    assert first_call("nnnnnnny" * 9) is None


def test_resets_that_keep_failing_call_though_the_episodes_between_them_are_sound():
    monitor, reset = UnattendedMonitor(UnattendedConfig()), replace(FIRED, reset=True, verdict=None)
    calls = [monitor.review(FIRED) or monitor.review(reset, "force") for _ in range(3)]
    assert calls == ["", "", "3 resets in a row ended in a fault: force"]


@pytest.mark.parametrize(
    ("changes", "first", "doubt"),
    [
        ({"ticks": 11, "final_state": [2.0, 2.0, 0.5]}, 0.5, ""),
        ({"terminated": False, "ticks": 3, "final_state": [4.0, 4.0, 0.5]}, 0.0, ""),
        ({"terminated": False}, 0.9, "it took the start for done"),
        ({"ticks": 9}, 0.0, "it fired after 0.9 s, and no confirmed success took less than 2.0 s"),
        ({"final_state": [1.0, 1.0, -1.1]}, 0.0, "it fired with grip at -1.1 m"),
    ],
)
def test_a_done_that_is_unlike_the_confirmed_ones_is_doubted(changes, first, doubt):
    outcome = replace(FIRED, **changes)
    past = [CONFIRMED, replace(outcome, done_at=outcome.ticks)]  # Its own verdicts set no precedent.
    found = doubt_about(outcome, [Assessment(4, 0, 0, 0, first)], past, SPEC, 0.8)
    assert found.startswith(doubt)
    assert bool(found) == bool(doubt)


@pytest.mark.parametrize("size", [(16, 16), (64, 64), (480, 640), (250, 333)])
def test_sensor_noise_does_not_hide_a_covered_camera_and_a_dimmer_scene_is_not_one(size):
    scene = np.broadcast_to(np.linspace(0, 255, size[1])[:, None], (*size, 3)).astype(np.uint8)
    (check := CoverCheck()).note({"eye": scene})
    assert not check.covered({"eye": scene // 2})
    assert "'eye'" in check.covered({"eye": np.random.default_rng(0).integers(0, 60, scene.shape, np.uint8)})


def test_a_guide_gives_up_a_waypoint_that_is_blocked_and_goes_on():
    guide, robot = ResetGuide(SPEC, [floats(2, np.nan), floats(np.nan, 1)]), Slider(None)
    while (command := guide(floats(robot.x, robot.setpoint, robot.grip), None)) is not None:
        robot.command(command)
        robot.setpoint = min(robot.setpoint, 1.0)
    assert 25 < len(robot.commands) < 35
    assert robot.commands[-1] == [0, 1]
