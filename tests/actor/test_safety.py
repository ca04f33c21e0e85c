import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_rl.actor.safety import SafetyLayer
from robot_rl.core.clock import LockstepClock
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Observation
from tests.fakes import SPEC, Slider, floats

anything = st.floats(width=32)


def layer():
    return SafetyLayer(MotionModel(SPEC, {"x": (-1.0, 1.0)}), max_observation_age=0.25)


def seen(*state, at=0.0):
    return Observation({}, floats(*state), "go", at)


@given(st.lists(st.tuples(anything, anything), max_size=20))
def test_no_actions_break_a_limit(actions):
    safety, robot = layer(), Slider(LockstepClock())
    for action in actions:
        grip = robot.grip
        command = safety.clear(floats(*action), robot.observe(), 0.0).command
        robot.command(command)
        assert abs(command[0]) <= 0.5
        assert abs(robot.setpoint) <= 1 + 1e-5
        assert 0 <= robot.grip <= 1
        assert abs(robot.grip - grip) <= 0.4 + 1e-5


@pytest.mark.parametrize(
    ("action", "observation", "command", "violations"),
    [
        ((0.25, 0.5), seen(0, 0, 0.5), (0.25, 0.5), []),
        ((2.0, 0.5), seen(0, 0, 0.5), (0.5, 0.5), ["speed"]),
        ((0.5, 0.5), seen(0.75, 0.75, 0.5), (0.25, 0.5), ["workspace"]),
        ((np.nan, 0.5), seen(0, 0, 0.5), (0, 0.25), ["invalid_action"]),
        ((0.1,), seen(0, 0, 0.5), (0, 0.25), ["invalid_action"]),
        ((0.25, 0.5), seen(0, 0, 0.5, at=-0.3), (0, 0.25), ["stale_observation"]),
        ((0.25, 0.5), seen(0, 0, 0.5, at=np.nan), (0, 0.25), ["stale_observation"]),
        ((0.25, 0.5), seen(0, 0, np.nan), (0, 0.25), ["non_finite_state"]),
    ],
)
def test_what_is_sent_and_why(action, observation, command, violations):
    safety = layer()
    safety.clear(floats(0.1, 0.25), seen(0, 0, 0.5), 0.0)  # A hold must keep this grip.
    safe = safety.clear(floats(*action), observation, 0.0)
    assert (tuple(safe.command), safe.violations) == (command, violations)


def test_nothing_is_sent_before_the_first_sound_observation():
    assert layer().clear(floats(0, 0), seen(0, 0, np.nan), 0.0).command is None
