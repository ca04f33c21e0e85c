import math

import pytest
import torch

from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import InputError
from robot_rl.recipes.loader import load_recipe
from robot_rl.robots.go2 import COLUMNS, STAND
from robot_rl.sim.go2.batched import BatchedGo2
from robot_rl.sim.go2.robot import SimGo2


def twin(**conditions):
    return load_recipe("go2-walk", {"robot.options.conditions": conditions}).robot(LockstepClock())


def test_what_is_left_out_is_nominal_and_not_the_recipes_twin():
    drawn = twin(payload=3, strength={"FL_thigh": 0.6}, damping=1.5).robots.randomisation
    assert (drawn.payload.item(), drawn.friction.item(), drawn.delay.item()) == (3, 1, 0)
    assert drawn.strength[0].tolist() == pytest.approx([1, 0.6] + [1] * 10)
    assert drawn.damping[0].tolist() == [1.5] * 12
    assert not drawn.balance.any()
    assert twin(strength=[1] * 11 + [0.5]).robots.randomisation.strength[0, -1] == 0.5


def test_on_a_slope_the_imu_reads_the_tilt_and_the_robot_slides_down_if_it_can():
    robot = twin(slope=0.2, friction=0.1)
    assert robot.observe().state[COLUMNS["gravity"]] == pytest.approx(
        [-math.sin(0.2), 0, -math.cos(0.2)], abs=0.02
    )
    for _ in range(40):
        robot.command(STAND)
    assert robot.robots.physics.data("qpos")[0, 0] < -0.2


def test_friction_in_the_joints_holds_them_against_a_weak_pull():
    def moved(joint_friction):
        robot = twin(joint_friction=joint_friction)
        robot.robots.physics.data("qpos")[0, 2] = 3
        start = robot.robots.truth().readings.position
        for _ in range(10):
            robot.command(start[0].numpy() + 0.1)
        return torch.mean(robot.robots.truth().readings.position - start)

    assert moved(4.0) < 0.03 < 0.08 < moved(0.0)


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        ({"payloud": 1}, "did you mean 'payload'"),
        ({"strength": {"RR_knee": 0.5}}, "unknown joint 'RR_knee'"),
        ({"strength": [1, 1]}, "length >= 12.*strength"),
        ({"delay": 3}, "<= 1.*delay"),
        ({"friction": math.nan}, "friction"),
        (6, "must be a table"),
    ],
)
def test_bad_conditions_are_named(conditions, cause):
    with pytest.raises(InputError, match=cause):
        SimGo2(LockstepClock(), conditions=conditions)


def test_each_world_can_have_a_slope_of_its_own_which_its_imu_reads_at_any_heading():
    robots, everyone = BatchedGo2(3, "mujoco", 0), torch.ones(3, dtype=torch.bool)
    robots.tilt(torch.tensor([[0.0, 0.0], [0.2, 0.0], [-0.06, 0.08]]))
    robots.reset(everyone)
    downhill = -torch.tensor(
        [[0, 0], [math.sin(0.2), 0], [-0.6 * math.sin(0.1), 0.8 * math.sin(0.1)]]
    ).float()
    torch.testing.assert_close(robots.physics.parameter("opt.gravity")[:, :2].float() / 9.81, downhill)
    torch.testing.assert_close(robots.truth().gravity[:, :2], downhill)
    robots.physics.data("qpos")[:, 3:7] = torch.tensor([0.5**0.5, 0, 0, 0.5**0.5])  # Turned to face y.
    torch.testing.assert_close(robots.truth().gravity[:, :2], downhill.flip(1) * torch.tensor([1, -1]))
