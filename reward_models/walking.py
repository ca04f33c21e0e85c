"""What good walking is, as far as a Go2's own state tells. A row is one robot at one tick."""

import torch
from torch import Tensor

from robot_rl.core.spec import require_match
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle
from robot_rl.reward_models.constraints import Constraints
from robot_rl.robots.go2 import COLUMNS, SPEC
from robot_rl.robots.go2_state import fallen

_TORQUE, _SPEED = (11.85, 11.85, 22.7) * 4, (15.0, 15.0, 7.85) * 4
"""Half of what each motor is rated for, in N m and radians a second."""
_TILT = 0.1
LIMITS = {"torque": slice(0, 12), "speed": slice(12, 24), "attitude": slice(24, 25)}
"""The columns of `excess`."""


def excess(state: Tensor) -> Tensor:
    """By how much each limit is passed: negative within it."""
    torque, speed = state[:, COLUMNS["torque"]].abs(), state[:, COLUMNS["speed"]].abs()
    tilt = state[:, COLUMNS["gravity"]][:, :2].norm(dim=1, keepdim=True)
    return torch.cat([torque - state.new_tensor(_TORQUE), speed - state.new_tensor(_SPEED), tilt - _TILT], 1)


def tracking_errors(velocity: Tensor, turn: Tensor, command: Tensor) -> tuple[Tensor, Tensor]:
    """Over the ground in metres a second, and in the turn in radians a second."""
    return (velocity[:, :2] - command[:, :2]).norm(dim=1), (turn - command[:, 2]).abs()


def tracking(error: Tensor, turn_error: Tensor) -> Tensor:
    """0..1. It slopes both far from the command and close to it."""
    return 0.5 * (-error / 0.7).exp() + 0.3 * (-error / 0.2).exp() + 0.2 * (-turn_error / 0.45).exp()


class WalkingReward:
    """A `StateReward`. Its velocity is the legs' odometry and its turn the gyro's, as on a real robot."""

    def __init__(self, bundle: Bundle, constraints: float = 0.1) -> None:
        """`constraints` is the chance of ending at the worst violation of a limit."""
        require_match(SPEC, bundle.spec, "the walking reward")
        self._constraints = Constraints(constraints, memory=0.9999)

    def judge(self, states: Array) -> tuple[Array, Array]:
        state = torch.as_tensor(states, dtype=torch.float32)
        velocity, gyro, command, gravity = (
            state[:, COLUMNS[name]] for name in ("velocity", "gyro", "command", "gravity")
        )
        survival = self._constraints.survival(excess(state)) * ~fallen(gravity[:, 2])
        return (
            survival * tracking(*tracking_errors(velocity, gyro[:, 2], command))
        ).numpy(), survival.numpy()
