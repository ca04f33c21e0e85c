import numpy as np
import pytest

from robot_rl.core.pauses import hesitations
from tests.fakes import Joints, images

WAIT, MOVE, GRIP, THINK = [0] * 20, [1] * 10, [0] * 15, [0] * 45


@pytest.mark.parametrize(("scene_moves", "idle"), [(False, [*range(20), *range(55, 100)]), (True, [])])
def test_the_first_wait_and_long_pauses_are_hesitation_unless_the_scene_moved(scene_moves, idle):
    shoulder = 5 * np.cumsum([*WAIT, *MOVE, *GRIP, *MOVE, *THINK, *MOVE])
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, (len(shoulder), 3))
    actions = np.outer(shoulder, [1, 0, 0]) + jitter

    def pictures(tick):
        return [*images(scene_moves * min(255, 2.5 * tick)).values()]

    assert (
        np.flatnonzero(hesitations(Joints.describe(), np.zeros_like(actions), actions, pictures)).tolist()
        == idle
    )
