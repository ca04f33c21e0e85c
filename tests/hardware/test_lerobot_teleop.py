"""LeRobot's classes are real. Below them are fake servos, SDL's virtual joystick and a fake pynput."""

import ctypes
from enum import Enum
from types import SimpleNamespace

import numpy as np
import pytest

from robot_rl.core.errors import InputError
from robot_rl.core.types import TeleopInput
from robot_rl.hardware.lerobot_teleop import LeRobotTeleop
from tests.hardware.benches import at, cartesian, poll_until, robot
from tests.hardware.servos import JOINTS, POSITIONS, calibrate
from tests.waiting import until

LEADS = dict(zip(JOINTS, (np.array(POSITIONS) - 2000) * 360 / 4095, strict=True)) | {"gripper": 75.0}
STILL = at(0, 0, 0, 0.5)
RIGHT_SHOULDER = 10


@pytest.fixture
def servos(ports):
    return ports.plug("fake")


@pytest.fixture
def leader(servos, tmp_path, opened):
    calibrate(tmp_path / "blue.json")

    def build(joints=JOINTS, mode="absolute", limits=(-100, 100), **options):
        usual = {"type": "so101_leader", "port": "fake", "id": "blue", "calibration_dir": str(tmp_path)}
        options = {key: value for key, value in (usual | options).items() if value is not None}
        return opened(LeRobotTeleop(robot(*((joint, mode, limits) for joint in joints)), **options))

    return build


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_joint_names_give_the_same_command(leader, seed):
    joints = np.random.default_rng(seed).permutation(JOINTS).tolist()
    given = leader(joints).poll(STILL)
    assert given.offered
    assert dict(zip(joints, given.action, strict=True)) == pytest.approx(LEADS)


def test_a_leader_with_buttons_still_gives_positions(leader, monkeypatch):
    events = "lerobot.teleoperators.so_leader.SO101Leader.get_teleop_events"
    monkeypatch.setattr(events, lambda self: {"is_intervention": True}, raising=False)
    given = leader().poll(STILL)
    assert given.offered and given.action == pytest.approx(list(LEADS.values()))


def test_names_scale_and_offset_go_by_the_robots_channel(leader):
    teleop = leader(
        ["hand", "elbow_flex.pos"],
        limits=(-3, 3),
        names={"hand": "gripper"},
        scale={"hand": -0.01, "elbow_flex.pos": np.pi / 180},
        offset={"hand": 1},
    )
    assert teleop.poll(STILL).action == pytest.approx([0.25, np.radians(LEADS["elbow_flex"])])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"joints": ["gripper", "knee"]}, "nothing for the action 'knee'; it has shoulder_pan.pos"),
        ({"mode": "delta"}, "'shoulder_pan' is a delta"),
        ({"limits": (-2, 2)}, "8.791 for 'shoulder_pan'.*scale and offset"),
        (
            {"id": "new"},
            "not calibrated; run: lerobot-calibrate --teleop.type=so101_leader --teleop.port=fake",
        ),
        ({"type": "phone"}, "calibrates interactively"),
        ({"type": "composite"}, "name its arm"),
        ({"port": None}, "needs the option port"),
        ({"prot": "fake"}, "did you mean 'port'"),
        ({"num_read_retries": "many"}, "the options of so101_leader"),
        ({"scale": {"griper": 2}}, "did you mean 'gripper'"),
        ({"scale": 2}, "a table by action channel"),
        ({"offset": {"gripper": np.inf}}, "must be finite"),
    ],
)
def test_what_does_not_fit_is_refused_at_the_start(leader, servos, options, message):
    with pytest.raises(InputError, match=message):
        leader(**options)
    assert not servos.is_open


def test_an_unplugged_leader_is_lost_frees_its_port_and_returns(leader, servos):
    teleop = leader()
    servos.plugged = False
    poll_until(teleop, STILL, lambda given: given.lost)
    assert teleop.poll(STILL) == TeleopInput(lost=True)
    assert not servos.is_open
    with pytest.raises(InputError, match=r"cannot open so101_leader: .*lerobot-find-port"):
        leader()
    servos.plugged = True
    assert poll_until(teleop, STILL, lambda given: not given.lost).action[5] == 75


def test_a_blocked_bus_does_not_block_poll_and_is_soon_lost(leader, servos, clock):
    teleop = leader()
    servos.flowing.clear()
    assert servos.stuck.wait(10)
    clock.now += 0.09
    assert teleop.poll(STILL).offered
    clock.now += 0.02
    assert teleop.poll(STILL) == TeleopInput(lost=True)
    servos.flowing.set()
    assert poll_until(teleop, STILL, lambda given: not given.lost).offered


@pytest.fixture
def pad(monkeypatch, tmp_path, opened):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    import pygame

    pygame.init()
    if pygame.joystick.get_count():
        pytest.skip("a real gamepad is plugged in")
    sdl = ctypes.CDLL(pygame.joystick.__file__)
    sdl.SDL_JoystickOpen.restype = ctypes.c_void_p
    stick = ctypes.c_void_p(sdl.SDL_JoystickOpen(sdl.SDL_JoystickAttachVirtual(1, 6, 15, 0)))
    for trigger in 4, 5:
        sdl.SDL_JoystickSetVirtualAxis(stick, trigger, -32768)
    return SimpleNamespace(
        axis=lambda axis, value: sdl.SDL_JoystickSetVirtualAxis(stick, axis, value),
        button=lambda button, down: sdl.SDL_JoystickSetVirtualButton(stick, button, down),
        unplug=lambda: sdl.SDL_JoystickDetachVirtual(0),
        open=lambda robot, **options: opened(
            LeRobotTeleop(robot, "gamepad", calibration_dir=str(tmp_path), **options)
        ),
    )


def commands(teleop, action):
    return poll_until(
        teleop, STILL, lambda given: given.action is not None and np.allclose(given.action, action)
    )


def test_a_gamepad_drives_by_name_while_its_button_is_held_and_is_lost_when_unplugged(pad):
    teleop = pad.open(cartesian(("dz", "dx", "dy")), speed=0.5)
    pad.axis(1, -32768)
    pad.button(3, 1)
    assert poll_until(teleop, STILL, lambda given: given.end_episode).action is None
    pad.button(RIGHT_SHOULDER, 1)
    assert not commands(teleop, [0, 0.5, 0, 0.5]).offered
    for trigger, width in (4, 0), (5, 2):
        pad.axis(trigger, 32767)
        commands(teleop, [0, 0.5, 0, width])
        pad.axis(trigger, -32768)
    pad.button(RIGHT_SHOULDER, 0)
    poll_until(teleop, STILL, lambda given: given.action is None)
    pad.button(RIGHT_SHOULDER, 1)
    commands(teleop, [0, 0.5, 0, 0.5])
    pad.unplug()
    assert poll_until(teleop, STILL, lambda given: given.action is None).lost


def test_a_gamepad_that_is_absent_is_refused(pad):
    pad.unplug()
    with pytest.raises(InputError, match="cannot open gamepad: No SDL-mapped gamepad detected"):
        pad.open(cartesian())


def test_a_gamepads_axis_is_never_matched_by_position(pad):
    with pytest.raises(InputError, match="named for delta_z of gamepad; give it to one of lift"):
        pad.open(cartesian(("dx", "dy", "lift")))


def test_held_keys_keep_driving_and_letting_go_of_ctrl_does_not_grip(monkeypatch, tmp_path, opened):
    from lerobot.teleoperators.keyboard import teleop_keyboard

    keys, hooks = Enum("Key", "up down left right shift shift_r ctrl_l ctrl_r esc"), {}

    class Listener:
        def __init__(self, **given):
            hooks.update(given)

        start = stop = is_alive = lambda self: True

    for name, value in {
        "keyboard": SimpleNamespace(Key=keys, Listener=Listener),
        "PYNPUT_AVAILABLE": True,
        "pynput_can_capture": lambda: True,
        "require_package": lambda *names, **more: None,
    }.items():
        monkeypatch.setattr(teleop_keyboard, name, value)
    teleop = opened(
        LeRobotTeleop(cartesian(), "keyboard_ee", scale={"dx": -1}, calibration_dir=str(tmp_path))
    )
    assert teleop.poll(STILL) == TeleopInput()
    hooks["on_press"](keys.shift_r)
    commands(teleop, [0, 0, 1, 0.5])
    hooks["on_release"](keys.ctrl_l)
    hooks["on_press"](keys.left)
    commands(teleop, [-1, 0, 1, 0.5])
    hooks["on_press"](keys.ctrl_l)
    commands(teleop, [-1, 0, 1, 0])
    for key in keys.ctrl_l, keys.left, keys.shift_r:
        hooks["on_release"](key)
    assert until(lambda: teleop.poll(STILL).action is None)
