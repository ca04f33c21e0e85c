"""The joint-space Franka, on an arm that reaches each target at once."""

import mujoco
import numpy as np
import pytest

from robot_rl.console.state import TeleopMessage
from robot_rl.console.takeover import Takeover
from robot_rl.core.clock import LockstepClock, RealtimeClock
from robot_rl.core.errors import InputError, Stopped
from robot_rl.core.motion import MotionModel
from robot_rl.core.plugins import construct
from robot_rl.core.resets import ResetLimits
from robot_rl.core.types import TeleopInput
from robot_rl.hardware.franka.arm import ArmState
from robot_rl.hardware.franka.config import JointConfig
from robot_rl.hardware.franka.joints import JointFranka
from robot_rl.hardware.franka.workspace import Box, Workspace
from robot_rl.recipes.loader import load_recipe
from robot_rl.robots.franka_joints import ELBOW, FLANGE, HIGH, JOINTS, LOW, TOOL, WRIST, frames
from robot_rl.sim.franka.model import build_panda
from tests.fakes import floats, make_tick
from tests.hardware.test_franka import NoCameras, episode

START = np.array(JointConfig().start)
LOW_DOWN = np.array([0.5, 0.45, 0, -2.2, 0, 2.65, 0.8])
"""The tool points down, 3 cm above the table."""
WORKSPACE = Workspace(Box(), 0.1034)


class Arm:
    def __init__(self, joints):
        self.clock, self.joints, self.width = LockstepClock(), np.array(joints, float), 0.08
        self.stuck, self.force, self.fault, self.targets = False, 0.0, "", []

    def read(self):
        return ArmState(self.joints, self.width, self.force, self.clock.now(), self.fault)

    def engage(self):
        self.fault = ""

    def move(self, target):
        self.targets.append(target.copy())
        self.joints = self.joints if self.stuck else target.copy()

    def grip(self, closed):
        self.width = 0.0 if closed else 0.08


def franka(joints=START, **options):
    arm = Arm(joints)
    return JointFranka(JointConfig.read(options), arm, NoCameras(), arm.clock), arm


def ready(start=START, **options):
    robot, arm = franka(start, start=start.tolist(), **options)
    robot.reset(0)
    arm.targets.clear()
    return robot, arm


def tools(path):
    return np.array([WORKSPACE.tool(joints) for joints in path])


def test_the_kinematics_are_those_of_frankas_own_model():
    model = build_panda().compile()
    data, names = mujoco.MjData(model), {ELBOW: "link4", WRIST: "link6", FLANGE: "hand", TOOL: "hand_tcp"}
    for data.qpos[:7] in np.random.default_rng(0).uniform(LOW, HIGH, (20, 7)):
        mujoco.mj_kinematics(model, data)
        poses = frames(data.qpos[:7], JointConfig().tool_length)
        for row, name in names.items():
            assert poses[row, :3, 3] == pytest.approx(data.body(f"panda_{name}").xpos, abs=1e-6)
    assert (model.jnt_range[:7].T * [[1], [-1]] + 0.0999 < [LOW, -HIGH]).all()


def test_both_recipes_have_one_spec_and_no_address():
    direct, ros = load_recipe("franka-joints"), load_recipe("franka-joints-ros")
    cameras = {
        name: table | {"device": f"/{name}"} for name, table in direct.robot.options["cameras"].items()
    }
    spec = construct(f"{direct.robot.name}.describe", options={"cameras": cameras})
    assert spec == ros.describe_robot() and spec.rate_hz == 15 and direct.attended and ros.attended
    wanted = [*((name, "rad") for name in JOINTS), ("gripper", "m")]
    assert [(c.name, c.unit) for c in spec.action] == [(c.name, c.unit) for c in spec.state[:8]] == wanted
    assert {c.mode for c in spec.action} == {"absolute"}
    with pytest.raises(InputError, match=r"needs robot\.options\.host"):
        direct.robot(RealtimeClock())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"start": [0.5, 0, 0.19]}, "seven joints' angles"),
        ({"start": np.degrees(START).tolist()}, "joint2 at -36, outside its range"),
        ({"workspace": {"z": [0.6, 0.8]}}, "outside its workspace"),
        ({"workspace": {"z": [0.1, float("nan")]}}, "low < high"),
        ({"workspace": {"joint1": [0, 1]}}, "unknown field `joint1`"),
        ({"max_step": 11.5}, "max_step"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(InputError, match=complaint):
        JointConfig.read(options)


def test_a_command_that_breaks_no_limit_is_the_target_and_shows_in_the_state():
    robot, arm = ready()
    arm.stuck = True
    robot.command(floats(*START + 0.03, 0.06))
    assert robot.observe().state == pytest.approx(
        [*START, 0.08, *START + 0.03, 0.06, *WORKSPACE.tool(START)], abs=1e-6
    )
    robot, arm = ready(grip=0.02)
    robot.command(floats(*START + 0.03))
    assert robot.observe().state[:-3] == pytest.approx([*START + 0.03] * 2) and arm.width == 0


def test_the_target_stays_near_an_arm_that_does_not_follow():
    robot, arm = ready(max_step=0.05)
    arm.stuck = True
    for _ in range(10):
        robot.command(floats(*START + 1, 0.08))
    assert arm.targets[-1] == pytest.approx(START + 0.05)


def test_wild_commands_break_no_limit():
    (robot, arm), rng = ready(), np.random.default_rng(0)
    for goal in np.repeat(rng.uniform(LOW - 1, HIGH + 1, (8, 7)), 25, axis=0):
        robot.command(floats(*goal, 0.08))
    path = np.array([START, *arm.targets])
    assert (np.minimum(path - LOW, HIGH - path).min(), abs(np.diff(path, axis=0)).max()) == pytest.approx(
        (0, 0.2), abs=1e-6
    )
    assert min(WORKSPACE.clearances(joints).min() for joints in path) == pytest.approx(0, abs=2e-6)
    assert np.linalg.norm(np.diff(tools(path), axis=0), axis=1).max() * 15 == pytest.approx(0.5, rel=0.2)


def test_a_tool_that_is_pressed_on_the_table_slides_along_it_and_no_other_joint_moves():
    robot, arm = ready(LOW_DOWN, max_speed=1.5)
    for tick in range(20):
        robot.command(floats(0.5 - 0.03 * tick, 0.45 + 0.01 * tick, *LOW_DOWN[2:], 0.08))
    assert tools(arm.targets)[12:, 2] == pytest.approx(0.012, abs=1e-5)
    assert arm.joints[[0, 2, 3, 4, 5, 6]] == pytest.approx([0.5 - 0.03 * 19, *LOW_DOWN[2:]], abs=1e-5)


def test_the_record_of_a_push_at_the_table_holds_what_the_arm_got():
    robot, arm = ready(LOW_DOWN)
    ticks = episode(robot, arm, dict.fromkeys(range(20), floats(0.5, 0.9, *LOW_DOWN[2:], 0.08)))
    assert len(ticks) == 21 and "robot_limit" in ticks[-2].violations
    assert ticks[-2].executed[:7] == pytest.approx(arm.joints, abs=1e-5)


def test_the_wrist_stays_off_the_table_when_the_tool_points_away_from_it():
    level = np.array([0, 0.9, 0, -1.5, 0, 3.65, 0])
    robot, arm = ready(level, workspace={"x": [0.2, 1.0]}, tool_length=0.0)
    for _ in range(30):
        robot.command(floats(0, 1.6, *level[2:], 0.08))
    assert frames(arm.joints, 0)[[ELBOW, WRIST, FLANGE], 2, 3].min() == pytest.approx(0.072, abs=1e-5)


def test_a_reset_rises_straight_and_then_turns_the_joints_slowly():
    robot, arm = franka(LOW_DOWN)
    robot.reset(0)
    path = np.array([LOW_DOWN, *arm.targets])
    moved = tools(path) - WORKSPACE.tool(LOW_DOWN)
    assert abs(moved[moved[:, 2] < 0.09, :2]).max() < 0.002
    assert abs(np.diff(path, axis=0)).max() <= 0.3 * 0.02 + 1e-9
    assert not robot.observe().ended and path[-1] == pytest.approx(START)


def test_a_reset_goes_along_a_wall():
    found = np.array([0.9, 0.6, 0, -1.7, 0, 2.3, 0])
    paths = []
    for most in (0.8, 0.44):
        robot, arm = franka(found, workspace={"x": [0.2, most], "y": [-0.6, 0.6]}, reset_speed=1.0)
        robot.reset(0)
        paths.append(tools(arm.targets))
        assert not robot.observe().ended and arm.joints == pytest.approx(START, abs=0.08)
    assert paths[0][:, 0].max() > 0.46 and paths[1][:, 0].max() == pytest.approx(0.44, abs=1e-5)


def test_a_reset_comes_in_from_outside_but_goes_no_further_out(caplog, monkeypatch):
    monkeypatch.setattr("robot_rl.hardware.franka.robot._PATIENCE", 0.2)
    for joint1, ended in ((1.4, ""), (1.8, "reset_failed")):
        robot, arm = franka(found := [joint1, *START[1:]], workspace={"y": [-0.3, 0.3]}, reset_speed=1.0)
        robot.reset(0)
        y = tools([np.array(found), *arm.targets])[:, 1]
        assert 0.3 < y[0] >= y.max() - 1e-4 and robot.observe().ended == ended
    assert "its way there leaves the workspace" in caplog.text


def test_a_reset_keeps_to_the_safety_layers_box_and_obeys_stop():
    robot, arm = franka(start_spread=[0.3] * 7)
    robot.guarded_reset(0, ResetLimits(MotionModel(robot.spec, {"joint1": (0.4, 1)})))
    assert arm.joints[0] == pytest.approx(0.4) and 0.01 < abs(arm.joints - START)[1:].max() <= 0.3
    with pytest.raises(Stopped):
        robot.guarded_reset(1, ResetLimits(MotionModel(robot.spec), lambda: True))
    assert robot.observe().ended == "reset_failed"


@pytest.mark.parametrize(
    ("joint1", "stuck", "cause"), [(2.1, False, "joint1 is 2.1 rad from"), (0.5, True, "0.500 rad short")]
)
def test_a_reset_from_too_far_or_against_an_obstacle_fails(joint1, stuck, cause, caplog):
    robot, arm = franka(found := [joint1, *START[1:]])
    arm.stuck = stuck
    robot.reset(0)
    assert robot.observe().ended == "reset_failed" and cause in caplog.text
    assert all(abs(target - found).max() <= 0.2 for target in arm.targets)


@pytest.mark.parametrize(("trouble", "cause"), [({"force": 30.0}, "force"), ({"fault": "reflex"}, "reflex")])
def test_a_fault_leaves_the_target_at_the_arm_and_the_reset_starts_from_there(trouble, cause):
    robot, arm = ready()
    arm.stuck = True
    robot.command(floats(*START + 0.05, 0.08))
    vars(arm).update(trouble)
    robot.command(floats(*START + 0.1, 0.08))
    assert robot.observe().ended == cause and arm.targets[1:] == [pytest.approx(START)]
    arm.stuck, arm.force, arm.joints, arm.targets = False, 0.0, START - 0.1, []
    assert len(episode(robot, arm, {})) == 21
    assert arm.targets[0] == pytest.approx(START - 0.1, abs=0.01)


def test_the_keyboard_jogs_each_joint_and_a_leader_takes_over_without_a_jump():
    robot, arm = ready()
    takeover = Takeover(robot.spec, 0.5)
    keys = TeleopMessage(True, [0, 0, 0, 0, 0, 0, 1], -1)
    robot.command(takeover.choose(keys, TeleopInput(), robot.observe().state, True))
    assert arm.joints - START == pytest.approx([0] * 6 + [0.023], abs=1e-3) and arm.width == 0
    held = arm.joints
    for nudge in (0, 0.01):
        leader = TeleopInput(floats(*LOW_DOWN + nudge, 0.0), offered=True)
        robot.command(takeover.choose(TeleopMessage(False), leader, robot.observe().state, True))
        assert arm.joints == pytest.approx(held + nudge, abs=1e-6)


def test_a_command_that_the_robot_shortened_on_the_last_tick_is_no_crash():
    assert not make_tick(truncated=True, violations=["robot_limit"]).crashed
    assert make_tick(truncated=True, violations=["robot_limit", "reflex"]).crashed
