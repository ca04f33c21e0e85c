import numpy as np
import pytest

from robot_rl.policies.encoders.fitted import FittedEncoder
from robot_rl.policies.parts import FittedConfig
from robot_rl.rl.encoder_checks import head_is_better
from robot_rl.rl.encoder_dataset import EncoderEpisode
from tests.fakes import SPEC

TICKS = 8


def practice(helped, base=-0.5):
    """The operator, if any, moves at full speed one way, and the base policy at `base`."""
    pictures, state = np.zeros((TICKS, 1, 16, 16, 3), np.uint8), np.zeros((TICKS, 3), np.float32)
    actions = (np.tile(np.float32([move, 0.5]), (TICKS, 1)) for move in (0.5, base))
    human = np.full(TICKS, helped)
    return EncoderEpisode(pictures, np.arange(TICKS), "go", state, *actions, human, False, True)


@pytest.mark.parametrize(("base", "alone", "better"), [(-0.5, 0, True), (0.5, 0, False), (-0.5, 3, False)])
def test_the_head_stands_in_only_for_a_base_that_needs_help_and_foretells_it_worse(base, alone, better):
    encoder, newest = FittedEncoder(SPEC, FittedConfig(16)), [practice(True, base)]
    for parameter in encoder.head[-1].parameters():
        parameter.data[:] = 0
    assert head_is_better(encoder, newest, newest + [practice(False)] * alone) == better
