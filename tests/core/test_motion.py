import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from tests.fakes import SPEC, Slider, floats

MOTION = MotionModel(SPEC, {"x": (-1.0, 1.0)})
actions = st.lists(st.tuples(st.floats(-9, 9), st.floats(-9, 9)), min_size=1, max_size=12)


@given(actions)
def test_rollforward_matches_the_robot_when_state_and_action_differ_in_size(sequence):
    robot = Slider(LockstepClock())
    predicted = robot.observe().state
    for action in sequence:
        predicted = MOTION.step(predicted, floats(*action))
        robot.command(MOTION.limit(robot.observe().state, floats(*action)))
    assert predicted == pytest.approx(robot.observe().state, abs=1e-5)


def test_rollforward_sums_deltas_and_takes_the_last_absolute_action():
    state = floats(0, 0, 0)
    for action in [(0.4, 0.3), (0.2, 0.6)]:
        state = MOTION.step(state, floats(*action))
    assert state == pytest.approx([0.525, 0.6, 0.6])


def test_a_batch_rolls_forward_like_its_rows():
    states, moves = np.random.default_rng(0).uniform(-1, 1, (2, 5, 3))
    rows = [MOTION.step(state, move[:2]) for state, move in zip(states, moves, strict=True)]
    assert np.array_equal(MOTION.step(states, moves[:, :2]), rows)


def test_outside_the_box_the_robot_may_return_but_is_not_thrown_back():
    outside = floats(3, 3, 0)
    assert [MOTION.limit(outside, floats(dx, 0))[0] for dx in (0.25, 0, -0.25)] == [0, 0, -0.25]


@pytest.mark.parametrize(
    ("workspace", "message"), [({"gripp": (0, 1)}, "did you mean 'grip'"), ({"x": (1, 0)}, "low < high")]
)
def test_a_bad_workspace_is_refused(workspace, message):
    with pytest.raises(InputError, match=message):
        MotionModel(SPEC, workspace)
