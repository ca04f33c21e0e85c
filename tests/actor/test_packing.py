import pytest

from robot_rl.actor.packing import TickPacker
from tests.fakes import images, make_tick


def test_a_tick_that_could_not_be_packed_is_not_waited_for():
    packer = TickPacker()
    with pytest.raises(TypeError):
        packer.add(make_tick(terminated=object()), images())
    packer.add(make_tick(), images())
    assert len(list(packer.take(leaving=2))) == 1
