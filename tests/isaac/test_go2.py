import numpy as np
import pytest
import torch

from robot_rl.robots.go2 import COLUMNS, JOINTS, LEGS, STAND
from robot_rl.sim.isaac.worlds import GO2
from tests.isaac import drop
from tests.isaac.running import OURS, json_of, opened, time_out

FEET = slice(-12, None)
ORDER = [f"{leg}_{part}_joint" for part in ("hip", "thigh", "calf") for leg in LEGS]
"""Breadth first, as PhysX has them. Newton's own order is ours, under which no mapping would be tested."""


def exactly(values):
    return {name: (value, value) for name, value in values.items()}


@pytest.fixture(scope="module")
def worlds():
    with opened(
        GO2,
        len(drop.TARGETS),
        "env.observations.policy.enable_corruption=false",
        f"env.scene.robot.joint_ordering={ORDER}",
        "env.events.add_base_mass=None",
        "env.events.base_com=None",
        "env.events.push_robot=None",
        "env.events.reset_robot_joints.params.position_range=(1.0, 1.0)",
        f"env.scene.robot.init_state.pos=(0.0, 0.0, {drop.HEIGHT})",
        f"env.events.reset_base.params.pose_range={exactly(drop.TILT)}",
        f"env.events.reset_base.params.velocity_range={exactly(drop.SPIN)}",
    ) as worlds:
        yield worlds


def feet_of(worlds):
    """In the base's frame, from the bodies' names and not through the translation."""
    from isaaclab.utils.math import quat_apply_inverse

    robot = worlds.env.scene["robot"]
    bodies, _ = robot.find_bodies([f"{leg}_foot" for leg in LEGS], preserve_order=True)
    offsets = robot.data.body_pos_w.torch[:, bodies] - robot.data.root_pos_w.torch[:, None]
    return quat_apply_inverse(robot.data.root_quat_w.torch[:, None].expand(-1, 4, -1), offsets).flatten(1)


@pytest.fixture(scope="module")
def drops(worlds):
    """In Isaac Lab and in our MuJoCo, by world and tick."""
    worlds.reset()
    targets = torch.from_numpy(drop.TARGETS)
    ticks = [torch.cat([worlds.step(targets).seen.state, feet_of(worlds)], 1) for _ in range(drop.LANDED)]
    return torch.stack(ticks, 1).numpy(), np.array(json_of(OURS / "python", "-m", "tests.isaac.drop"))


def test_isaac_lab_has_its_joints_in_another_order_than_ours(worlds):
    theirs = [name.removesuffix("_joint") for name in worlds.env.scene["robot"].joint_names]
    order = np.array([theirs.index(name) for name in JOINTS])
    assert (order[order] != np.arange(12)).any(), "the tests below could not tell a mapping from its inverse"


def test_each_joint_moves_the_same_foot_the_same_way_as_in_mujoco(drops):
    isaac, mujoco = (states[:, drop.FALLING, FEET].reshape(-1, 4, 3) for states in drops)
    moved = np.linalg.norm(isaac[1:] - isaac[0], axis=2)
    print(f"feet: moved at least {moved.max(1).min():.4f} m, differ by {abs(isaac - mujoco).max():.4f} m")
    assert [LEGS[foot] for foot in moved.argmax(1)] == [name[:2] for name in JOINTS]
    assert moved.max(1).min() > 0.04
    assert abs(isaac - mujoco).max() < 0.005


@pytest.mark.parametrize(
    ("group", "tick", "tolerance"),
    [
        ("position", drop.FALLING, 0.02),
        ("setpoint", drop.FALLING, 1e-6),
        ("gravity", drop.FALLING, 0.01),
        ("speed", 1, 0.5),
        ("gyro", drop.FALLING, 0.1),
        ("velocity", drop.FALLING, 0.1),
    ],
)
def test_the_state_in_the_air_agrees_with_mujoco(drops, group, tick, tolerance):
    isaac, mujoco = (states[:, tick, COLUMNS[group]] for states in drops)
    print(
        f"{group} at tick {tick}: up to {abs(mujoco).max():.3f}, differs by {abs(isaac - mujoco).max():.3f}"
    )
    assert abs(isaac - mujoco).max() < tolerance < abs(mujoco).max() / 3


@pytest.mark.parametrize(("group", "tolerance"), [("position", 0.05), ("torque", 1.0), ("gravity", 0.03)])
def test_the_robot_comes_to_stand_as_in_mujoco(drops, group, tolerance):
    isaac, mujoco = (states[0, -1, COLUMNS[group]] for states in drops)
    print(f"{group} standing: up to {abs(mujoco).max():.3f}, differs by {abs(isaac - mujoco).max():.3f}")
    assert abs(isaac - mujoco).max() < tolerance < abs(mujoco).max() / 3


def test_a_timeout_keeps_the_final_state_and_disturbs_no_other_world(worlds):
    worlds.reset()
    bent = torch.from_numpy(STAND + 0.3).expand(worlds.count, -1)
    for _ in range(4):
        worlds.step(bent)
    time_out(worlds, 0)
    step = worlds.step(bent)
    assert step.truncated.tolist() == [True] + [False] * 12
    assert not step.terminated.any()
    sensed = slice(COLUMNS["velocity"].stop)  # The worlds differ only in their commands.
    torch.testing.assert_close(step.final.state[0, sensed], step.final.state[1, sensed], atol=0.02, rtol=0)
    assert torch.equal(step.final.state[1:], step.seen.state[1:])
    for group in ("position", "setpoint"):
        np.testing.assert_allclose(step.seen.state[0, COLUMNS[group]], STAND, atol=1e-5)
    later = worlds.step(bent)
    assert torch.equal(later.final.state, later.seen.state)
    assert step.truncated[0], "a later step changed an earlier one"


def test_a_fall_is_terminal(worlds):
    worlds.reset()
    robot = worlds.env.scene["robot"]
    pose = robot.data.root_pose_w.torch.clone()
    pose[0, 2:] = torch.tensor([0.1, 1, 0, 0, 0])  # On its back.
    robot.write_root_pose_to_sim_index(root_pose=pose)
    steps = [worlds.step(torch.from_numpy(STAND).expand(worlds.count, -1)) for _ in range(8)]
    (fall,) = [step for step in steps if step.terminated.any()]
    assert fall.terminated.tolist() == [True] + [False] * 12
    assert not fall.truncated.any()
    down = COLUMNS["gravity"].stop - 1
    assert fall.final.state[0, down] > 0.9 > -0.9 > fall.seen.state[0, down]
