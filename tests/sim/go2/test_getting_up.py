import math
from itertools import count

import numpy as np
import pytest
import torch

from robot_rl.core.clock import LockstepClock
from robot_rl.core.errors import Stopped
from robot_rl.core.motion import MotionModel
from robot_rl.core.resets import ResetLimits
from robot_rl.policies.loading import load_mlp
from robot_rl.recipes.schema import find_bundle
from robot_rl.robots.go2 import SPEC, STAND, STIFFNESS
from robot_rl.sim.go2.robot import SimGo2


def fallen(roll, height=0.3, **options):
    """Five metres from the start. Also returns the base's position and the targets of each later tick."""
    robot, path = SimGo2(LockstepClock(), wander=False, **options), []
    qpos, move = robot.robots.physics.data("qpos")[0], robot.robots.move
    qpos[:7] = torch.tensor([5, 0, height, math.cos(roll / 2), math.sin(roll / 2), 0, 0])
    robot.command(STAND)
    assert robot.observe().ended == "fell"

    def watched(targets):
        move(targets)
        path.append([*qpos[:3].tolist(), *targets[0].tolist()])

    robot.robots.move = watched
    return robot, path


@pytest.mark.parametrize(
    ("roll", "height", "world"),
    [(0, 0.08, "twin"), (1.6, 0.3, "twin"), (-1.6, 0.3, "nominal"), (3.1, 0.3, "twin")],
)
def test_it_gets_up_where_it_fell_and_the_policy_takes_over(roll, height, world):
    robot, path = fallen(roll, height, world=world)
    robot.reset(1)
    policy = load_mlp(find_bundle("shipped:go2-walk"))
    with torch.no_grad():
        for _ in range(40):
            robot.command(policy.act(torch.tensor(robot.observe().state)).numpy())
    assert (robot.observe().ended, robot.blundered()) == ("", False)
    assert path[-1][0] > 4
    assert np.abs(np.diff(path, axis=0)[:, :3]).max() < 0.06


def test_stop_halts_it_with_the_usual_gains_and_the_next_reset_goes_on():
    (robot, path), ticks = fallen(3.1), count()
    with pytest.raises(Stopped):
        robot.guarded_reset(1, ResetLimits(MotionModel(SPEC, {}), lambda: next(ticks) == 100))
    assert (len(path), robot.observe().ended) == (100, "fell")
    assert robot.robots.physics.parameter("actuator_gainprm")[0, 0, 0] == STIFFNESS
    robot.reset(1)
    assert robot.robots.physics.data("qpos")[0, 0] > 4


def test_it_keeps_to_a_workspace_and_is_put_back_if_that_leaves_it_no_way(caplog):
    robot, path = fallen(3.1)
    fence = {name: (0.0, 1.5) for name in ("FL_thigh", "FR_thigh", "RL_thigh", "RR_thigh")}
    robot.guarded_reset(1, ResetLimits(MotionModel(SPEC, fence)))
    assert np.array(path)[:, 4::3].max() == pytest.approx(1.5)
    assert "could not get up" in caplog.text
    assert robot.observe().ended == ""
