import numpy as np
import pytest
from msgspec.structs import replace

from robot_rl.console.state import ConsoleState, TeleopMessage
from robot_rl.console.takeover import Takeover
from robot_rl.core.types import TeleopInput
from tests.fakes import SPEC, Joints, floats

IDLE, NONE, STATE = TeleopMessage(engaged=False), TeleopInput(), floats(0, 0, 0.5)


def test_keys_move_at_the_set_speed_and_leave_the_gripper_until_it_is_asked():
    takeover = Takeover(SPEC, speed=0.5)
    hands = [
        TeleopMessage(True, [1.0]),
        TeleopMessage(True, [-0.5], grip=-1),
        TeleopMessage(True),
        IDLE,
        TeleopMessage(True),
    ]
    found = [takeover.choose(hand, NONE, STATE, False) for hand in hands]
    assert [None if a is None else a.tolist() for a in found] == [
        [0.25, 0.5],
        [-0.125, 0],
        [0, 0],
        None,
        [0, 0.5],
    ]


def test_a_device_that_is_lost_matters_only_if_it_was_driving():
    takeover, lost = Takeover(SPEC, 0.5), TeleopInput(lost=True)
    takeover.choose(IDLE, lost, STATE, False)
    assert not takeover.lost
    for device, latched in [(TeleopInput(floats(0.1, 0)), False), (lost, True), (NONE, True)]:
        takeover.choose(IDLE, device, STATE, False)
        assert takeover.lost == latched
    assert takeover.choose(TeleopMessage(True), NONE, STATE, False) is not None
    assert not takeover.lost


def test_a_leader_drives_only_while_clutched_and_from_where_the_robot_is():
    joint = replace(SPEC.action[0], name="elbow", mode="absolute", low=-5, high=5)
    takeover = Takeover(replace(SPEC, action=(joint, SPEC.action[1])), 0.5)

    def lead(hand, elbow):
        return takeover.choose(hand, TeleopInput(floats(elbow, 0.25), offered=True), floats(1, 1, 0.5), False)

    assert lead(IDLE, 3) is None
    assert lead(TeleopMessage(True), 3) == pytest.approx([1, 0.5])
    assert lead(TeleopMessage(True), 3.5) == pytest.approx([1.5, 0.5])
    assert lead(IDLE, 4) is None
    assert lead(TeleopMessage(True), -2) == pytest.approx([1, 0.5])


def test_one_tab_drives_at_a_time_and_silence_is_not_letting_go():
    console = ConsoleState(10, [], "robot")
    console.hear("first", TeleopMessage(True, [1.0]), 0.0)
    console.hear("second", TeleopMessage(True, [-1.0]), 0.01)
    console.hear("second", IDLE, 0.02)
    assert console.hand(0.05).axes == [1.0]
    assert console.hand(0.1) == TeleopMessage(engaged=False, lost=True)
    console.hear("second", TeleopMessage(True, [-1.0]), 0.2)
    assert console.hand(0.2).axes == [-1.0]


def led(*poses, demonstration=False):
    """The commands for a leader's poses, while the robot's fingers squeeze something 30 wide."""
    takeover, state, last = Takeover(Joints.describe(), 0.5), floats(0, 170, 30), floats(0, 170, 5)
    devices = (TeleopInput(floats(*pose), offered=True) for pose in poses)
    return [
        takeover.choose(TeleopMessage(True), device, state, demonstration, last).tolist()
        for device in devices
    ]


def test_a_takeover_keeps_the_grip_until_the_trigger_is_worked():
    assert [grip for *_, grip in led((0, 0, 80), (0, 0, 82), (0, 0, 60), (0, 0, 75))] == [5, 5, 5, 75]


@pytest.mark.parametrize("demonstration", [False, True])
def test_a_leader_whose_reading_wraps_round_does_not_send_the_joint_the_long_way(demonstration):
    commands = led((0, 178, 5), (0, 179, 5), (0, -179, 5), (0, -178, 5), demonstration=demonstration)
    assert np.diff([elbow for _, elbow, _ in commands]).tolist() == [1, 0, 1]
