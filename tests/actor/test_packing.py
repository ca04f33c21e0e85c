import time
from contextlib import closing

import numpy as np
import pytest

from robot_rl.actor import packing
from robot_rl.actor.packing import TickPacker
from tests.fakes import images, make_tick


def test_a_tick_that_could_not_be_packed_is_not_waited_for():
    packer = TickPacker(lockstep=False)
    with pytest.raises(TypeError):
        packer.add(make_tick(terminated=object()), images())
    packer.add(make_tick(), images())
    assert len(list(packer.take(leaving=2))) == 1


def test_large_frames_are_compressed_only_once_their_tick_has_had_time_to_end(monkeypatch):
    began = []
    monkeypatch.setattr(packing, "encode_frames", lambda _: began.append(time.monotonic()) or {})
    with closing(TickPacker(lockstep=False)) as packer:
        added = time.monotonic()
        packer.add(make_tick(), {"eye": np.zeros((480, 640, 3), np.uint8)})
        assert len(list(packer.take(leaving=0))) == 1
    assert began[0] - added >= 0.003
