import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from robot_rl.actor.quantising import quantise
from robot_rl.actor.scheduler import Scheduler
from robot_rl.core.motion import MotionModel
from tests.fakes import SPEC, floats

SLOW_GRIP = replace(SPEC, action=(SPEC.action[0], replace(SPEC.action[1], lag=0.6, max_step=None)))


def hurry(actions, factor, spec=SPEC):
    steps = quantise(MotionModel(spec), factor, floats(0, 0, 0), np.float32(actions), floats(0, 0), 0)
    return np.array([action for action, _ in steps])


def test_deltas_are_summed_and_every_third_absolute_action_is_kept():
    merged = hurry([(0.1, 0.05 * tick) for tick in range(7)], 3)
    assert merged == pytest.approx(np.array([[0.3, 0.1], [0.3, 0.25], [0.1, 0.3]]))


@given(st.lists(st.floats(-0.5, 0.5), min_size=1, max_size=20), st.integers(1, 5))
def test_the_path_ends_where_it_would_have_and_nothing_needs_clipping(moves, factor):
    merged = hurry([(move, 0) for move in moves], factor)[:, 0]
    assert merged.sum() == pytest.approx(sum(moves), abs=1e-4)
    assert np.abs(merged).max() <= 0.5 + 1e-5
    assert len(moves) / factor <= len(merged) <= len(moves)


def test_a_gripper_gets_its_time_to_close():
    merged = hurry([(0.1, 0)] * 3 + [(0.01, 1)] * 8, 2, SLOW_GRIP)
    assert merged[:, 0] == pytest.approx([0.2, 0.1, *[0.01] * 4, 0.02, 0.02])


def test_it_gets_that_time_across_a_chunk_join():
    scheduler = Scheduler(MotionModel(SLOW_GRIP), "rollforward", 2, 0, quantisation=2)
    moves = []
    for tick in range(6):
        if request := scheduler.plan(tick, floats(0, 0, 0.5 * min(tick, 1))):
            scheduler.receive(tick, request.chunk, np.tile(floats(0.1, 1), (8, 1)))
        moves.append(scheduler.pop(tick).action[0])
    assert moves == pytest.approx([0.1] * 4 + [0.2] * 2)
