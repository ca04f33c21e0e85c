"""pyspacemouse is real, and reads reports from a fake HID device."""

import struct
import sys
from collections import deque
from types import SimpleNamespace

import easyhid
import numpy as np
import pytest

from robot_rl.core.errors import InputError
from robot_rl.core.types import TeleopInput
from robot_rl.hardware.spacemouse import SpaceMouse
from tests.hardware.benches import at, cartesian, poll_until
from tests.waiting import until

STILL = at(0, 0, 0, 0.5)


class Compact:
    vendor_id, product_id, path = 0x256F, 0xC635, "/dev/hidraw7"
    product_string = manufacturer_string = release_number = serial_number = ""

    def __init__(self):
        self.reports, self.idle = deque(), 0
        self.plugged, self.allowed, self.is_open = True, True, False

    def open(self):
        if not self.allowed:
            raise easyhid.HIDException("Failed to open device")
        self.is_open = True

    def close(self):
        self.is_open = False

    def set_nonblocking(self, on):
        assert on

    def read(self, size):
        if not self.plugged:
            raise easyhid.HIDException("Failed to read from HID device: -1")
        self.idle += not self.reports
        return self.reports.popleft() if self.reports else bytearray()

    def send(self, *reports):
        self.reports.extend(reports)
        until(lambda: not self.reports)
        idle = self.idle
        until(lambda: self.idle > idle + 2)


def push(right=0, towards=0, down=0):
    return struct.pack("<B3h", 1, right, towards, down)


def twist(clockwise):
    return struct.pack("<B3h", 2, 0, 0, clockwise)


def buttons(left=0, right=0):
    return bytes([3, left | right << 1, 0, 0, 0, 0, 0])


@pytest.fixture
def hid(monkeypatch):
    hid = Compact()
    monkeypatch.setattr(easyhid, "Enumeration", lambda: SimpleNamespace(find=lambda: [hid] * hid.plugged))
    return hid


def test_a_push_drives_in_the_base_frame_and_a_tremor_does_not(hid, opened):
    mouse = opened(SpaceMouse(cartesian(("dx", "dy", "dz", "drx", "dry", "drz")), speed=0.5))
    seen = at(0, 0, 0, 0, 0, 0, 0.5)
    hid.send(push(30, -30, 30))
    assert mouse.poll(seen) == TeleopInput()
    hid.send(push(right=350, towards=-350, down=-210), twist(350))
    assert mouse.poll(seen).action == pytest.approx([0.5, -0.5, 0.5 * 0.5 / 0.9, 0, 0, -0.5, 0.5])


def test_axes_reorder_and_flip_and_an_unused_one_does_not_take_over(hid, opened):
    mouse = opened(SpaceMouse(cartesian(), axes=["-y", "x", ""]))
    hid.send(push(down=350), twist(350))
    assert mouse.poll(STILL) == TeleopInput()
    hid.send(push(right=350, towards=350))
    assert mouse.poll(STILL).action == pytest.approx([1, -1, 0, 0.5])


def test_a_tap_between_ticks_grips_and_the_takeover_lingers_without_motion(hid, opened):
    mouse = opened(SpaceMouse(cartesian(), linger=0.2))
    hid.send(push(350), buttons(left=1))
    hid.send(push(), buttons())
    for _ in range(3):
        assert mouse.poll(STILL).action.tolist() == [0, 0, 0, 0]
    assert mouse.poll(STILL) == TeleopInput()
    hid.send(push(350))
    assert mouse.poll(STILL).action[3] == 0.5
    hid.send(buttons(right=1))
    assert mouse.poll(STILL).action[3] == 2


def test_a_demonstration_is_driven_at_rest_and_outlives_a_faulty_state(hid, opened):
    mouse = opened(SpaceMouse(cartesian()))
    hid.send(buttons(left=1))
    hid.send(buttons())
    mouse.begin(0, demonstrate=True)
    mouse.poll(at(0, 0, 0, np.nan))
    assert mouse.poll(STILL).action.tolist() == [0, 0, 0, 0.5]


def test_unplugging_in_a_takeover_is_lost_until_it_returns(hid, opened):
    mouse = opened(SpaceMouse(cartesian()))
    hid.send(push(350))
    assert mouse.poll(STILL).action is not None
    hid.plugged = False
    poll_until(mouse, STILL, lambda given: given.lost)
    assert not hid.is_open
    assert [mouse.poll(STILL) for _ in range(9)] == [TeleopInput(lost=True)] * 9
    hid.plugged = True
    assert poll_until(mouse, STILL, lambda given: not given.lost) == TeleopInput()
    mouse.close()
    assert not hid.is_open


def test_silence_is_lost_only_off_centre(hid, opened, clock):
    mouse = opened(SpaceMouse(cartesian()))
    clock.now += 60
    hid.send()
    assert mouse.poll(STILL) == TeleopInput()
    hid.send(push(350))
    clock.now += 0.11
    hid.send()
    assert mouse.poll(STILL) == TeleopInput(lost=True)
    hid.send(push(350))
    assert mouse.poll(STILL).action[1] == -1


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ("plugged", {}, "no SpaceMouse is plugged in"),
        ("allowed", {}, 'hidraw7.*udev.*"256f"'),
        ("", {"path": "/dev/hidraw2"}, "no SpaceMouse at /dev/hidraw2, but at /dev/hidraw7"),
        ("", {"axes": ["x", "jaw"]}, "did you mean 'yaw'"),
        ("", {"axes": "xyz"}, "an axis for each of dx, dy, dz"),
        ("", {"dead_zone": 1.0}, "dead_zone must be"),
        ("", {"speed": float("nan")}, "speed must be"),
    ],
)
def test_what_keeps_it_from_opening_is_named(hid, fault, options, message):
    setattr(hid, fault, False)
    with pytest.raises(InputError, match=message):
        SpaceMouse(cartesian(), **options)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr("easyhid.easyhid.hidapi", object())
    with pytest.raises(InputError, match="libhidapi"):
        SpaceMouse(cartesian())
    monkeypatch.setitem(sys.modules, "pyspacemouse", None)
    with pytest.raises(InputError, match="needs pyspacemouse"):
        SpaceMouse(cartesian())
