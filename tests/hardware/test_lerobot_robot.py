"""LeRobot's robots, its bus and rustypot are real. Below them are fake servos on pseudo-terminals."""

import json
from pathlib import Path

import numpy as np
import pytest

from robot_rl.actor.config import ActorConfig
from robot_rl.actor.episode import Episode
from robot_rl.actor.loop import Actor
from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError, LinkError, Stopped
from robot_rl.core.motion import MotionModel
from robot_rl.core.resets import ResetLimits
from robot_rl.core.spec import require_match
from robot_rl.hardware import input_device, lerobot_robot
from robot_rl.hardware.lerobot_robot import LeRobotRobot
from robot_rl.hardware.lerobot_teleop import LeRobotTeleop
from robot_rl.recipes.loader import load_recipe
from tests.fakes import Recorder
from tests.hardware.servos import JOINTS, POSITIONS, calibrate
from tests.waiting import until

PER_DEGREE = 4095 / 360
START = np.array([*((np.array(POSITIONS[:5]) - 2000) / PER_DEGREE), 75])
OFF, ON = [0] * 6, [1] * 6


class BusClock(LockstepClock):
    """A tick lasts until each live bus has carried the command and been read again."""

    def __init__(self, ports):
        super().__init__()
        self._ports, self.each_tick = ports, lambda: None

    def sleep_until(self, deadline):
        super().sleep_until(deadline)
        self.each_tick()
        self.settle()

    def settle(self):
        for port in self._ports.values():
            reads = 2 if len(port.registers) > 6 else 1  # LeKiwi reads its wheels apart from its arm.
            live = lambda p=port: p.plugged and p.powered and p.flowing.is_set() and p.is_open  # noqa: E731
            until(
                lambda p=port, enough=port.polls + 2 * reads + 1, live=live: p.polls >= enough or not live()
            )


@pytest.fixture
def ports(ports, monkeypatch):
    ports.plug("arm")
    monkeypatch.setattr(input_device, "_PAUSE", 0.0005)
    monkeypatch.setattr(lerobot_robot, "_SETTLING", 0.1)
    return ports


@pytest.fixture
def servos(ports):
    return ports["arm"]


@pytest.fixture
def time(ports):
    return BusClock(ports)


@pytest.fixture
def follower(time, tmp_path, opened):
    calibrate(tmp_path / "red.json")

    def build(**options):
        usual = {"type": "so101_follower", "port": "arm", "id": "red", "calibration_dir": str(tmp_path)}
        options = {key: value for key, value in (usual | options).items() if value is not None}
        return opened(LeRobotRobot(time, **options))

    return build


def after(robot, time, action):
    robot.observe()
    robot.command(np.array(action, np.float32))
    time.sleep_until(time.now() + 0.1)
    return robot.observe().state


def test_the_example_is_described_under_lerobots_names_with_nothing_opened(tmp_path):
    recipe = load_recipe(str(Path(__file__).parents[2] / "examples/so101.toml"))
    spec = LeRobotRobot.describe(**recipe.robot.options, calibration_dir=str(tmp_path / "absent"))
    assert tuple(c.name for c in spec.state) == tuple(c.name for c in spec.action) == JOINTS
    assert [c.unit for c in spec.action] == ["deg"] * 5 + ["% of travel"]
    assert [camera.name for camera in spec.cameras] == ["front", "wrist"]
    assert not (tmp_path / "absent").exists()
    with pytest.raises(InputError, match="unit is 'deg'"):
        require_match(spec, LeRobotRobot.describe(**recipe.robot.options, use_degrees=False), "the bundle")


@pytest.mark.parametrize("torque", [0, 1])
def test_nothing_is_written_before_the_first_reset_not_even_on_closing(follower, servos, time, torque):
    servos.place(POSITIONS, torque)
    robot = follower()
    assert robot.spec == LeRobotRobot.describe(type="so101_follower", port="arm")
    assert after(robot, time, START + 5) == pytest.approx(START)
    assert not robot.observe().ended
    robot.close()
    assert (servos.writes, servos.is_open) == ([], False)


@pytest.mark.parametrize(("relax", "jammed", "torques"), [(None, (), ON), (True, (), OFF), (True, (2,), ON)])
def test_the_torque_stays_on_unless_the_arm_is_asked_to_rest_and_does(
    follower, servos, time, relax, jammed, torques
):
    robot = follower(disable_torque_on_disconnect=relax, reset_speed=200)
    robot.command(START + 5)
    robot.reset(0)
    assert servos.torques == ON
    assert np.abs(np.subtract(servos.path, POSITIONS)).max() <= 2  # The servos' old goal was 0.
    lifted = after(robot, time, START + 9)
    servos.jammed = set(jammed)
    robot.close()
    assert servos.torques == torques
    assert (servos.positions[1] - 2000) / PER_DEGREE == pytest.approx(
        START[1] if torques == OFF else lifted[1], abs=0.2
    )


def test_an_arm_that_was_left_holding_is_not_dropped_by_the_next_job(follower, servos):
    servos.place(POSITIONS, 1)
    follower().reset(0)
    assert [data for _, address, data in servos.writes if address == 40 and data != [1]] == []


def test_a_reset_keeps_to_the_workspace_and_heeds_stop(follower, servos, time):
    robot = follower(home={"elbow_flex": -60}, reset_speed=200)
    motion = MotionModel(robot.spec, {"elbow_flex": (-10, 90)})
    robot.guarded_reset(0, ResetLimits(motion))
    assert np.min(servos.path, axis=0)[2] == pytest.approx(2000 - 10 * PER_DEGREE, abs=2)
    with pytest.raises(Stopped):
        robot.guarded_reset(0, ResetLimits(MotionModel(robot.spec), lambda: servos.positions[2] < 1800))
    time.settle()
    assert -30 < robot.observe().state[2] < -17


def test_a_joint_that_was_not_moved_in_its_calibration_is_refused(follower, servos, tmp_path):
    calibration = json.loads((tmp_path / "red.json").read_text())
    calibration["gripper"]["range_max"] = 5
    (tmp_path / "red.json").write_text(json.dumps(calibration))
    servos.registers[6][11:13] = 5, 0
    with pytest.raises(InputError, match="gripper of so101_follower was not moved through its range"):
        follower()


def test_a_reset_eases_home_within_its_speed(follower, servos, time):
    robot = follower(home={"elbow_flex": -20}, reset_speed=60)
    robot.reset(0)
    home = np.where(np.array(JOINTS) == "elbow_flex", -20, START)
    assert robot.observe().state == pytest.approx(home, abs=0.2)
    speeds = np.abs(np.diff(np.array(servos.path)[:, 2])) / PER_DEGREE * 30
    assert 50 < speeds.max() < 63 and max(speeds[0], speeds[-1]) < 10
    after(robot, time, home + 5)
    robot.reset(1)
    assert robot.observe().state == pytest.approx(home, abs=0.2)


def test_a_marked_pose_is_the_home_until_it_is_taken_back(follower):
    robot = follower(reset_speed=200)
    robot.reset(0)
    options = robot.reset_to(START + 5)
    assert [options["home"][joint] for joint in JOINTS] == pytest.approx(START + 5, abs=0.01)
    robot.reset(1)
    assert robot.observe().state == pytest.approx(START + 5, abs=0.2)
    assert robot.reset_to(None) == {}
    robot.reset(2)
    assert robot.observe().state == pytest.approx(START, abs=0.2)


def test_a_blocked_reset_stops_pushing_and_ends_the_episode(follower, servos, time):
    robot, pushes = follower(home={"shoulder_pan": 40, "gripper": 40}, reset_speed=200), []
    servos.jammed = {1, 6}
    time.each_tick = lambda: pushes.append((servos.goals[0] - servos.positions[0]) / PER_DEGREE)
    robot.reset(0)
    time.settle()
    assert max(pushes) == pytest.approx(10, abs=0.2)
    assert robot.observe().ended == "reset_blocked"
    assert servos.goals[0] == pytest.approx(POSITIONS[0], abs=1)
    servos.jammed = {6}
    robot.reset(1)
    assert not robot.observe().ended


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_joints_give_the_same_physical_command(follower, servos, time, seed):
    order = np.random.default_rng(seed).permutation(6)
    robot = follower(joints=[JOINTS[joint] for joint in order])
    robot.reset(0)
    wanted = (START + np.arange(1, 7))[order]
    assert after(robot, time, wanted) == pytest.approx(wanted, abs=0.1)
    assert servos.goals == pytest.approx([2111, 2222, 2334, 1945, 1856, 3240], abs=1)


def test_a_joint_that_is_left_out_stays_at_its_home(follower, servos, time):
    robot = follower(joints=["gripper"], home={"wrist_roll": 0}, reset_speed=200)
    robot.reset(0)
    assert after(robot, time, [70]) == pytest.approx([70], abs=0.1)
    assert servos.goals == pytest.approx([*POSITIONS[:4], 2000, 2800], abs=2)


def test_a_command_goes_one_step_and_one_that_is_not_finite_nowhere(follower, time):
    robot = follower(max_step={"gripper": 4})
    robot.reset(0)
    stepped = START - [10, 10, 10, 10, 10, 4]
    assert after(robot, time, [-100] * 6) == pytest.approx(stepped, abs=0.3)
    assert after(robot, time, [np.nan, *[0] * 5]) == pytest.approx(stepped, abs=0.3)


def test_a_blocked_bus_blocks_nothing_goes_stale_and_sends_no_backlog(follower, servos, time):
    robot = follower()
    robot.reset(0)
    servos.flowing.clear()
    assert servos.stuck.wait(10)
    stuck_at = time.now()
    for offset in 9, -9, 3:
        after(robot, time, START + offset)
    assert robot.observe().captured_at <= stuck_at < time.now()
    servos.place(servos.positions, 1)
    servos.flowing.set()
    time.settle()
    assert robot.observe().captured_at == time.now()
    assert len(servos.path) == 2 and robot.observe().state == pytest.approx(START + 3, abs=0.1)


@pytest.mark.parametrize("fault", ["plugged", "powered"])
def test_a_lost_bus_is_stale_and_on_its_return_nothing_moves_until_a_reset(
    follower, servos, time, fault, caplog
):
    robot = follower(reset_speed=200)
    robot.reset(0)
    setattr(servos, fault, False)
    until(lambda: "lost so101_follower" in caplog.text)
    lost_at = time.now()
    after(robot, time, START + 5)
    assert robot.observe().captured_at <= lost_at < time.now()
    servos.place(slumped := [2100, 2600, 2300, 1900, 1800, 3000], 0)
    servos.writes.clear()
    setattr(servos, fault, True)
    assert until(lambda: robot.observe().ended) == "bus_lost"
    after(robot, time, START)
    assert (servos.writes, servos.positions) == ([], slumped)
    robot.reset(1)
    assert not robot.observe().ended and robot.observe().state == pytest.approx(START, abs=0.2)
    assert np.abs(np.diff(servos.path, axis=0)).max() < 7 * PER_DEGREE


def test_a_failed_read_does_not_drop_the_arm(follower, servos):
    robot = follower()
    robot.reset(0)
    servos.writes.clear()
    servos.garbled = 3  # LeRobot tries a read three times.
    assert until(lambda: robot.observe().ended) == "bus_lost"
    assert (servos.writes, servos.torques) == ([], ON)


def test_a_reset_gives_up_on_a_bus_that_stays_away(follower, servos, time, monkeypatch):
    monkeypatch.setattr(lerobot_robot, "_PATIENCE", 0.01)
    robot = follower()
    servos.plugged = False
    until(lambda: not servos.is_open)
    with pytest.raises(LinkError, match="so101_follower did not answer"):
        robot.reset(0)
    servos.plugged = True
    until(lambda polls=servos.polls: servos.polls > polls + 2)
    assert not servos.writes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"id": "new"},
            "not calibrated; run: lerobot-calibrate --robot.type=so101_follower --robot.port=arm",
        ),
        ({"port": None}, "needs the option port"),
        ({"type": "lekiwi", "port": None}, "needs the option port"),
        ({"type": None}, "missing required field `type`"),
        ({"type": "unitree_g1"}, "before any reset"),
        ({"type": "yam_follower"}, "before any reset"),
        ({"type": "sim"}, "only when it is commanded"),
        ({"type": "omx_follower", "joint_limits": {"gripper": [0, 50]}}, "use limits"),
        ({"max_stpe": 3}, "did you mean 'max_step'"),
        ({"max_step": 0}, "max_step"),
        ({"max_relative_target": 5.0}, "use max_step"),
        ({"joints": ["griper"]}, "did you mean 'gripper'"),
        ({"joints": ["gripper", "gripper"]}, "once each"),
        ({"home": {"elbow": 0}}, "did you mean 'elbow_flex'"),
        ({"home": {"gripper": 120}}, "home.gripper must be from 0 to 100"),
        ({"limits": {"gripper": [0, np.inf]}}, "finite low < high"),
        ({"cameras": {"front": {"device": 0, "width": 8, "height": 8}}}, "not a stable id"),
    ],
)
def test_what_does_not_fit_is_refused_with_nothing_written(follower, servos, options, message):
    with pytest.raises(InputError, match=message):
        follower(**options)
    assert (servos.writes, servos.is_open) == ([], False)


def test_two_arms_are_one_robot(follower, ports, time, tmp_path):
    ports.plug("other")
    for side in "left", "right":
        calibrate(tmp_path / f"red_{side}.json")
    arms = {"left_arm_config": {"port": "arm"}, "right_arm_config": {"port": "other"}}
    robot = follower(type="bi_so_follower", port=None, joints=["right_gripper", "left_gripper"], **arms)
    assert not ports["arm"].writes and not ports["other"].writes
    robot.reset(0)
    after(robot, time, [70, 80])
    assert (ports["arm"].goals[5], ports["other"].goals[5]) == (3200, 2800)
    robot.close()
    assert ports["arm"].torques == ports["other"].torques == ON


def test_a_mobile_robot_moves_its_arm_and_never_its_wheels(follower, ports, time, tmp_path):
    servos = ports.plug("arm", (*POSITIONS, 0, 0, 0))
    wheels = ["base_left_wheel", "base_back_wheel", "base_right_wheel"]
    calibrate(tmp_path / "red.json", [*(f"arm_{joint}" for joint in JOINTS), *wheels])
    robot = follower(type="lekiwi")
    robot.reset(0)
    assert after(robot, time, START + 5) == pytest.approx(START + 5, abs=0.1)
    assert servos.speeds[6:] == [0, 0, 0] and robot.spec.cameras == ()


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_actor_follows_a_leader_and_holds_while_the_camera_is_silent(
    follower, ports, servos, time, webcam, opened, tmp_path, dry_run
):
    front = webcam("front", np.random.default_rng(0).integers(0, 255, (40, 8, 8, 3), np.uint8))
    camera = {"device": str(front.path), "width": 4, "height": 4, "resolution": [8, 8]}
    robot = follower(cameras={"front": camera}, instruction="wave", rate_hz=10, max_step=5, reset_speed=100)
    ports.plug("leader", (3500, *POSITIONS[1:]))
    teleop = opened(LeRobotTeleop(robot, "so101_leader", port="leader", id="red", calibration_dir=tmp_path))
    actor = Actor(ActorConfig(max_ticks=8), SafetyConfig(dry_run=dry_run), robot, time, None)
    for number in range(2):
        ticks = (sink := Recorder()).ticks
        time.each_tick = lambda ticks=ticks: None if 2 <= len(ticks) < 6 else front.advance()
        outcome = actor.run(Episode(number, 0, demonstration=True, teleop=teleop, sink=sink))
        time.settle()
        stale = [tick.index for tick in ticks if "stale_observation" in tick.violations]
        assert (stale, outcome.human_ticks) == ([4, 5], 6)
        assert ticks[0].instruction == "wave" and list(ticks[0].frames) == ["front"]
        if dry_run:
            assert not servos.writes
        else:
            pans = np.array([tick.state[0] for tick in ticks])
            assert pans - START[0] == pytest.approx([0, 5, 10, 15, 20, 20, 20, 25, 30], abs=0.7)
            assert [tick.executed[0] for tick in ticks[:-1]] == pytest.approx(pans[1:], abs=0.1)
