import numpy as np
import pytest

from robot_rl.policies.units import Units
from robot_rl.rl.encoder_dataset import EncoderEpisode
from robot_rl.rl.hindsight import review
from tests.fakes import SPEC

THERE = np.linspace(0, 3, 11).tolist()
"""The demonstration slides the robot to 3, in ten ticks."""


def episode(places, corrected=(), **fields):
    state, ticks = np.c_[places, places, np.zeros(len(places))], np.arange(len(places))
    fields = {"demonstration": False, "success": True, "open_ended": True} | fields
    human = np.isin(ticks, corrected) | fields["demonstration"]
    return EncoderEpisode(ticks, ticks, "go", state, state[:, :2], state[:, :2], human, **fields)


@pytest.mark.parametrize(
    ("practice", "length"),
    [
        (episode([*THERE, *np.linspace(3.3, 5, 20)]), 11),
        (episode(THERE + [3] * 20), 11),
        (episode([3] * 30), 6),
        (episode(THERE + [4] * 5), 16),
        (episode(THERE + [0] * 5 + THERE + [5] * 20), 27),
        (episode(THERE + [3] * 20, corrected=[14, 15]), 16),
        (episode([0] * 5 + [1] * 30), 35),
        (episode(THERE + [5] * 20, open_ended=False), 31),
        (episode(THERE + [5] * 20, success=False), 31),
    ],
)
def test_what_follows_a_success_that_nobody_ended_is_cut_off(practice, length):
    shown = episode(THERE, demonstration=True, open_ended=False)
    reviewed = review({"shown": shown, "practice": practice}, Units(SPEC), 10)
    assert (len(reviewed["shown"].state), len(reviewed["practice"].state)) == (11, length)
