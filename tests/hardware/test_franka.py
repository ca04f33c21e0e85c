"""The Cartesian Franka, and what it shares with the joint-space one, on an arm of a few lines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from robot_rl.actor.config import ActorConfig
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError, LinkError
from robot_rl.core.motion import MotionModel
from robot_rl.core.plugins import construct
from robot_rl.core.resets import ResetLimits
from robot_rl.core.spec import require_match
from robot_rl.hardware.franka.arm import ArmState, from_pose, to_pose
from robot_rl.hardware.franka.cartesian import CartesianFranka
from robot_rl.hardware.franka.config import CartesianConfig
from robot_rl.recipes.loader import load_recipe
from tests.fakes import Operator, Recorder, floats

START = [0.5, 0.0, 0.19]


class Arm:
    """It reaches each target at once, but for a `floor`, which pushes back at 1000 N/m."""

    def __init__(self, pose=(0.4, 0.1, 0.05, 0, 0, 0.5)):
        self.clock, self.pose, self.width = LockstepClock(), np.array(pose, float), 0.04
        self.floor, self.stuck, self.force, self.fault, self.age = -1.0, False, 0.0, "", 0.0
        self.targets, self.grips, self.engaged, self.torque = [], [], 0, 0.0

    def read(self):
        return ArmState(
            self.pose, self.width, self.force, self.clock.now() - self.age, self.fault, self.torque
        )

    def engage(self):
        self.engaged += 1
        self.fault = "" if self.fault == "reflex" else self.fault

    def move(self, pose):
        self.targets.append(pose.copy())
        self.force = 1000 * max(0.0, self.floor - pose[2])
        if not self.stuck:
            self.pose = np.array([*pose[:2], max(pose[2], self.floor), *pose[3:]])

    def grip(self, closed):
        self.grips.append(closed)
        self.width = 0.04 if closed else 0.08


class NoCameras:
    specs = ()

    def read(self):
        return {}, np.inf


def franka(arm, **options):
    return CartesianFranka(CartesianConfig.read(options), arm, NoCameras(), arm.clock)


def ready(**options):
    robot = franka(arm := Arm(), **options)
    robot.reset(0)
    arm.targets.clear()
    return robot, arm


def episode(robot, arm, actions, dry_run=False):
    actor = Actor(ActorConfig(max_ticks=20), SafetyConfig(dry_run=dry_run), robot, arm.clock, None)
    actor.run(Episode(0, 0, True, Operator(actions), recorder := Recorder()))
    return recorder.ticks


@pytest.mark.parametrize("name", ["franka", "franka-ros", "franka-twin"])
def test_the_shipped_bundle_fits_each_recipe(name):
    recipe = load_recipe(name)
    options = dict(recipe.robot.options)
    if name == "franka":
        cameras = options["cameras"].items()
        options["cameras"] = {key: table | {"device": f"/dev/v4l/by-id/{key}"} for key, table in cameras}
    assert construct(f"{recipe.robot.name}.describe", options=options) == recipe.load_bundle().spec
    assert recipe.attended and recipe.clock == "realtime"
    faster = construct(f"{recipe.robot.name}.describe", options=options | {"speed": 0.03})
    with pytest.raises(InputError, match="does not fit"):
        require_match(recipe.load_bundle().spec, faster, "the bundle")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_forse": 10}, "did you mean 'max_force'"),
        ({"speed": 2.5}, "speed"),
        ({"start": [0.5, 0, float("nan")]}, "start must be"),
        ({"start": [0.5, 0, 0.2, 0, 0, 1]}, "with a turn_speed"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(InputError, match=complaint):
        CartesianConfig.read(options)


def test_nothing_is_sent_before_the_first_reset_or_in_a_dry_run():
    robot = franka(arm := Arm())
    arm.force = 100.0
    robot.command(floats(0.02, 0, 0, 0))
    ticks = episode(robot, arm, dict.fromkeys(range(20), floats(0.02, 0, 0, 0)), dry_run=True)
    assert len(ticks) == 21
    assert ticks[-1].state == pytest.approx([0.4, 0.1, 0.05, 0.04] * 2)
    assert (arm.engaged, arm.targets, arm.grips) == (0, [], [])


def test_a_reset_opens_the_hand_rises_and_then_crosses_slowly():
    robot = franka(arm := Arm())
    robot.reset(0)
    path = np.array([[0.4, 0.1, 0.05, 0, 0, 0.5], *arm.targets])
    assert set(arm.grips) == {False}
    assert np.allclose(path[path[:, 2] < 0.189][:, [0, 1, 5]], [0.4, 0.1, 0.5])
    assert np.linalg.norm(np.diff(path[:, :3], axis=0), axis=1).sum() / arm.clock.now() <= 0.1 + 1e-6
    assert np.abs(np.diff(path[:, :3], axis=0)).max() <= 0.002 + 1e-9
    assert path[-1] == pytest.approx([*START, 0, 0, 0])
    assert robot.observe().state == pytest.approx([*START, 0.08] * 2)


def test_the_seed_chooses_the_start_within_its_spread():
    robot, starts = franka(Arm(), start_spread=[0.05, 0.06, 0]), []
    for seed in (1, 2, 1):
        robot.reset(seed)
        starts.append(robot.observe().state[:3])
    assert starts[0] == pytest.approx(starts[2]) and starts[0] != pytest.approx(starts[1])
    assert (np.abs(np.array(starts) - START) <= [0.05, 0.06, 1e-6]).all()


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ({"stuck": True}, "short of its start"),
        ({"age": 1.0}, "1.0 s old"),
        ({"fault": "user_stop"}, "user_stop"),
        ({"force": 40.0}, "40 N on the tool"),
        ({"pose": np.array([-0.5, 0, 0.2, 0, 0, 0])}, "guide it nearer"),
        ({"pose": np.array([0.5, 0, 0.2, 0, 0, 3.0])}, "guide it nearer"),
    ],
)
def test_a_reset_that_fails_ends_the_episode_and_the_third_ends_the_run(trouble, cause):
    robot = franka(arm := Arm())
    vars(arm).update(trouble)
    for _ in range(2):
        [tick] = episode(robot, arm, {0: floats(0.02, 0, 0, 0)})
        assert "reset_failed" in tick.violations
    with pytest.raises(LinkError, match=cause):
        robot.reset(0)
    assert all(np.linalg.norm(target[:3] - arm.pose[:3]) <= 0.05 + 1e-9 for target in arm.targets)
    assert not arm.targets or arm.targets[-1] == pytest.approx(arm.pose)


def test_a_reset_succeeds_once_the_way_is_clear():
    robot = franka(arm := Arm())
    for arm.stuck in (True, True, False, True, False):
        robot.reset(0)
        assert robot.observe().ended == "reset_failed" * arm.stuck
        arm.pose = arm.pose + 0.03


def test_a_reset_rests_through_a_gap_in_the_readings():
    def sleep_until(deadline):
        real_sleep(deadline)
        arm.age = 0.5 * (1 < arm.clock.now() < 2)
        if arm.age:
            sent.add(len(arm.targets))

    robot, sent = franka(arm := Arm()), set()
    real_sleep, arm.clock.sleep_until = arm.clock.sleep_until, sleep_until
    robot.reset(0)
    assert len(sent) == 1
    assert not robot.observe().ended and arm.pose[:3] == pytest.approx(START)


def test_ctrl_c_in_a_reset_leaves_the_target_where_the_arm_is():
    def interrupt(deadline):
        if len(arm.targets) == 10:
            raise KeyboardInterrupt

    robot = franka(arm := Arm())
    arm.stuck, arm.clock.sleep_until = True, interrupt
    with pytest.raises(KeyboardInterrupt):
        robot.reset(0)
    assert arm.targets[-2][2] > 0.06
    assert arm.targets[-1] == pytest.approx(arm.pose)


def test_the_target_stays_near_an_arm_that_does_not_follow():
    robot, arm = ready()
    arm.stuck = True
    for _ in range(50):
        robot.command(floats(0.025, -0.025, 0, 0.08))
    assert arm.targets[-1][:3] - arm.pose[:3] == pytest.approx([0.065, -0.065, 0])
    assert robot.observe().state[4:7] == pytest.approx(arm.targets[-1][:3])


def test_too_much_force_ends_the_episode_and_stops_the_push_but_not_the_grip():
    robot, arm = ready()
    arm.floor = 0.15
    ticks = episode(robot, arm, dict.fromkeys(range(20), floats(0, 0, -0.02, 0)))
    assert [tick.violations for tick in ticks] == [[]] * 4 + [["force"]]
    assert arm.targets[-1][2] == pytest.approx(0.15) and arm.grips[-1]
    assert len(episode(robot, arm, {})) == 21


def test_a_reflex_ends_the_episode_keeps_its_ticks_and_the_next_reset_recovers():
    class Collides(dict):
        def get(self, tick):
            arm.fault = "reflex" * (tick >= 5)
            return floats(0.01, 0, 0, 0.08)

    robot, arm = ready()
    ticks = episode(robot, arm, Collides())
    assert [tick.violations for tick in ticks] == [[]] * 6 + [["reflex"]]
    assert arm.targets[-1][0] == pytest.approx(0.55), "nothing was sent to the stopped arm"
    ticks = episode(robot, arm, {0: floats(0, 0.01, 0, 0.08)})
    assert len(ticks) == 21 and ticks[-1].state[:3] == pytest.approx([0.5, 0.01, 0.19])


def test_the_hand_does_not_chatter_on_a_noisy_width():
    robot, arm = ready()
    widths = [0.08, 0.038, 0.042, 0.03, 0.042, 0.038, 0.05]
    for width in widths:
        robot.command(floats(0, 0, 0, width))
    assert arm.grips[-len(widths) :] == [False, False, False, True, True, True, False]
    assert robot.observe().state[7] == pytest.approx(0.05)


def test_moves_are_in_the_base_frame_however_the_tool_is_turned():
    robot, arm = ready(turn_speed=0.04, grip=0.02, start=[*START, 0, 0, 1.2])
    robot.command(floats(0.02, 0, 0, 0, 0, 0.04))
    assert robot.observe().state == pytest.approx([0.52, 0, 0.19, 0, 0, 1.24] * 2)
    assert set(arm.grips) == {True}


@given(st.lists(st.floats(-0.5, 0.5), min_size=3, max_size=3), st.sampled_from([-1, 1]))
def test_a_tool_that_points_down_is_at_a_roll_of_pi_and_nothing_wraps_there(turn, sign):
    real = Rotation.from_rotvec(turn) * Rotation.from_euler("x", sign * np.pi)
    pose = to_pose(np.array(START), sign * real.as_quat())
    assert pose[3:] == pytest.approx(turn, abs=1e-9)
    assert Rotation.from_quat(from_pose(pose)[1]).approx_equal(real, 1e-9)


def test_a_caught_tool_ends_the_episode_by_its_twist():
    robot, arm = ready()
    arm.torque = 6.0
    assert robot.observe().ended == "force"


def test_a_reset_keeps_to_the_workspace():
    robot = franka(arm := Arm())
    robot.guarded_reset(0, ResetLimits(MotionModel(robot.spec, {"x": (0.3, 0.45), "z": (0.1, 0.15)})))
    assert np.max(arm.targets, axis=0)[[0, 2]] == pytest.approx([0.45, 0.15])
    assert not robot.observe().ended


def test_the_arm_does_not_lift_until_a_slow_hand_has_closed():
    robot, arm = ready()
    widths = iter(np.linspace(0.08, 0.04, 9))
    arm.grip = lambda closed: setattr(arm, "width", next(widths, 0.04) if closed else 0.08)
    close_and_lift = {0: floats(0, 0, 0, 0)} | dict.fromkeys(range(1, 99), floats(0, 0, 0.01, 0))
    ticks = episode(robot, arm, close_and_lift)
    assert [tick.state[3] for tick in ticks[:2]] == pytest.approx([0.08, 0.04])
    assert (ticks[1].state[2], len(ticks)) == (pytest.approx(0.19), 21)
