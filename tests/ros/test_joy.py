import pytest

from robot_rl.console.state import TeleopMessage
from robot_rl.ros.joy import Gamepad, press

REST = [0.0] * 6


def buttons(*down):
    return [int(button in down) for button in range(21)]


def test_the_sticks_count_only_while_the_right_bumper_is_held():
    axes = [0.1, 0.2, 0.3, 0.4, 0.0, -1.0]
    assert Gamepad().read(axes, buttons(11))[0] == TeleopMessage(engaged=False)
    hand, _ = Gamepad().read(axes, buttons(10, 11, 13))
    assert hand == TeleopMessage(True, [0.2, 0.1, 0.4, -1, 1, 0.3], grip=-1)
    assert Gamepad().read(*press(hand))[0] == hand
    assert Gamepad().read([0, 7.0, 0, 0, -1.0, 0], buttons(10))[0] == TeleopMessage(
        True, [1, 0, 0, 0, 0, 0], grip=1
    )


def test_a_button_orders_once_and_not_if_it_was_down_from_the_first():
    pad = Gamepad()
    presses = [(3,), (3,), (), (3,), (3,), (0, 3), (4,)]
    orders = [pad.read(REST, buttons(*down))[1] for down in presses]
    assert orders == [[], [], [], ["start"], [], ["success"], ["stop"]]


@pytest.mark.parametrize(("axes", "count"), [([0.0] * 8, 21), (REST, 11), ([float("nan")] * 6, 21)])
def test_another_layout_or_a_broken_axis_is_a_lost_hand(axes, count):
    pad = Gamepad()
    pad.read(REST, buttons())
    assert pad.read(axes, buttons(3, 10)[:count]) == (TeleopMessage(engaged=False, lost=True), [])
    assert pad.refusal
