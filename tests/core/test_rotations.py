"""Orientations against MuJoCo's quaternions, which share no code with ours."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_rl.core.errors import InputError
from robot_rl.core.lag import fit_lag
from robot_rl.core.motion import MotionModel
from robot_rl.core.spec import ActionChannel, Orientation, RobotSpec, StateChannel
from tests.fakes import floats

AXES = ("rx", "ry", "rz")
angles = st.tuples(*[st.floats(-1.4, 1.4)] * 3).map(lambda values: floats(*values))


def wrist(mode="delta", lag=0.0, max_step=None, unit="rad", **orientation):
    state = tuple(StateChannel(n, "rad", -4, 4) for n in (*AXES, *(f"{axis}_setpoint" for axis in AXES)))
    action = tuple(ActionChannel(a, unit, -4, 4, mode, a, f"{a}_setpoint", lag, max_step) for a in AXES)
    return RobotSpec("wrist", 10, "base", state, action, (), (Orientation(AXES, **orientation),))


def quaternion(values, form="rotvec"):
    result = np.array([1.0, 0, 0, 0])
    if form == "euler":
        mujoco.mju_euler2Quat(result, values.astype(float), "XYZ")
    else:
        mujoco.mju_quatIntegrate(result, values.astype(float), 1.0)
    return result


def apart(a, b):
    return 2 * np.arccos(min(1.0, abs(a @ b)))


@pytest.mark.parametrize("form", ["rotvec", "euler"])
@pytest.mark.parametrize("frame", ["base", "tool"])
@given(start=angles, turns=st.lists(angles, min_size=2, max_size=2))
def test_deltas_compose_in_their_frame_and_two_merge_into_one(form, frame, start, turns):
    motion, wanted = MotionModel(wrist(form=form, frame=frame)), quaternion(start, form)
    first = state = np.tile(start, 2)
    for turn in turns:
        state = motion.step(state, turn)
        pair = quaternion(turn, form), wanted.copy()
        mujoco.mju_mulQuat(wanted, *(pair if frame == "base" else pair[::-1]))
    at_once = motion.step(first, motion.merge(*turns))
    assert max(apart(quaternion(found[:3], form), wanted) for found in (state, at_once)) < 2e-3


def test_an_absolute_pose_across_pi_is_left_alone_and_reached_the_short_way():
    motion = MotionModel(wrist("absolute", lag=0.75, max_step=0.3, form="euler"))
    state, wanted = floats(3.1, 0, 0, 3.1, 0, 0), floats(-3.1, 0, 0)
    assert motion.limit(state, wanted).tolist() == wanted.tolist()
    assert motion.step(state, wanted)[0] == pytest.approx(3.1 + 0.25 * (2 * np.pi - 6.2), abs=1e-5)
    assert motion.limit(state, floats(-2, 0, 0))[0] == pytest.approx(3.4 - 2 * np.pi, abs=1e-5)


def test_a_batch_turns_like_its_rows_and_its_lag_is_found_again():
    motion, rng = MotionModel(wrist(lag=0.6)), np.random.default_rng(0)
    states, turns = [floats(0, 3, 0, 0, 3, 0)], rng.uniform(-0.3, 0.3, (60, 3)).astype(np.float32)
    for turn in turns[:-1]:
        states.append(motion.step(states[-1], turn))
    assert motion.step(np.array(states), turns)[:-1] == pytest.approx(np.array(states[1:]), abs=1e-5)
    fitted = fit_lag(wrist(lag=0.1), np.array(states), turns, np.zeros(60))
    assert [channel.lag for channel in fitted.action] == pytest.approx([0.6] * 3, abs=0.01)
    assert fit_lag(wrist(lag=0.1), np.zeros((60, 6)), 0 * turns, np.zeros(60)) == wrist(lag=0.1)


def test_degrees_and_a_box_on_an_orientation_are_refused():
    with pytest.raises(InputError, match="in rad"):
        wrist(unit="deg")
    with pytest.raises(InputError, match="'ry' is part of an orientation"):
        MotionModel(wrist(), {"ry": (-1, 1)})


@pytest.mark.parametrize("mode", ["delta", "absolute"])
@pytest.mark.parametrize(("form", "frame"), [("rotvec", "base"), ("euler", "tool")])
def test_the_change_to_an_orientation_arrives_there(mode, form, frame):
    motion = MotionModel(wrist(mode, form=form, frame=frame))
    state, target = np.tile(floats(3.0, 0.2, -0.3), 2), floats(-2.9, -0.4, 0.5)
    reached = motion.target(state, motion.changed(state, motion.change_to(state, target)))
    assert apart(quaternion(reached, form), quaternion(target, form)) < 2e-3
