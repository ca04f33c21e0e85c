"""The `go2-walk` task: trot at the commanded velocity, within limits, under pushes."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from robot_rl.core.errors import unknown
from robot_rl.policies.parts import Wiring
from robot_rl.reward_models.constraints import Constraints
from robot_rl.reward_models.walking import LIMITS, excess, tracking, tracking_errors
from robot_rl.robots.go2 import COLUMNS, MAX_COMMAND, POLICY_INPUTS, RATE_HZ, SPEC, STAND
from robot_rl.robots.go2_state import fallen
from robot_rl.sim.batched.worlds import Seen, Step
from robot_rl.sim.go2.batched import BatchedGo2, Truth
from robot_rl.sim.go2.conditions import TWIN, read_conditions
from robot_rl.sim.go2.randomisation import PRETRAINING, Range, draw

EPISODE_TICKS, COMMAND_TICKS = 1000, 250
_STANDING = 0.1
"""The share of commands that are to stand still."""
_HEIGHT, _COLLAPSED, _STEP_HEIGHT = 0.29, 0.13, 0.07
_PUSH_TICKS = 250


def open_go2s(
    count: int, backend: str, seed: int, world: str, conditions: Mapping[str, Any] | None
) -> tuple[BatchedGo2, Range]:
    """The robots, and the range that they are to be drawn from. `conditions` take the `world`'s place."""
    if world not in ("twin", "nominal"):
        raise unknown("world", world, ("twin", "nominal"))
    if conditions is None and world == "nominal":
        return BatchedGo2(count, backend, seed), PRETRAINING
    twin = TWIN if conditions is None else read_conditions(conditions)
    return BatchedGo2(count, backend, seed, twin.slope, twin.joint_friction), twin.span()


def draw_commands(robots: BatchedGo2) -> Tensor:
    return robots.uniform(3) * robots.stand.new_tensor(MAX_COMMAND) * (robots.uniform(1) > 2 * _STANDING - 1)


def is_down(truth: Truth) -> Tensor:
    return fallen(truth.gravity[:, 2]) | (truth.height < _COLLAPSED)


class Walk:
    """The `Worlds` in which a Go2 learns to track a velocity, with its limits enforced by CaT."""

    spec = SPEC
    wiring = Wiring(POLICY_INPUTS, tuple(round(angle, 3) for angle in STAND.tolist()), (0.25, 0.5, 0.5) * 4)
    ramp_ticks = 12_000
    """The constraints come in over so many ticks, or standing still would be all that is learned."""
    command_ticks = COMMAND_TICKS
    style = 0.7
    """How much a calm trot counts in the reward, beside tracking."""

    def __init__(
        self,
        count: int,
        backend: str,
        seed: int,
        world: str = "nominal",
        constraints: float = 0.06,
        pushes: float = 0.5,
        staggered: bool = True,
        conditions: Mapping[str, Any] | None = None,
    ) -> None:
        """`constraints` is the chance of ending at the worst violation. `pushes` are in metres a second."""
        self.robots, span = open_go2s(count, backend, seed, world, conditions)
        self.count, self.device = count, self.robots.physics.device
        self.robots.enter(draw(span, count, self.robots.rng))
        self._chance, self._pushes, self._staggered = constraints, pushes, staggered
        self._constraints = Constraints(0.0, memory=0.99)
        self._ticks = torch.zeros(count, dtype=torch.int64, device=self.device)
        self._offsets = self.robots.stand.new_tensor([0.0, 0.5, 0.5, 0.0])
        self._age = 0

    def reset(self) -> Seen:
        robots = self.robots
        robots.reset(self._ticks >= 0)
        # Staggered worlds do not all time out, or get new commands, together.
        self._ticks = (EPISODE_TICKS * robots.uniform().abs() * self._staggered).long()
        self._command, self._truth = draw_commands(robots), robots.truth()
        return self._see(self._truth, robots.sense(self._truth, self._command, ticks=0))

    def step(self, actions: Tensor) -> Step:
        robots, before, command = self.robots, self._truth, self._command
        change = actions - robots.setpoint
        robots.push(self._pushes * robots.uniform(2) * (robots.uniform(1).abs() < 1 / _PUSH_TICKS))
        robots.move(actions)
        self._ticks, self._age = self._ticks + 1, self._age + 1
        self._truth = truth = robots.truth()
        self._command = torch.where(
            (self._ticks % self.command_ticks == 0)[:, None], draw_commands(robots), command
        )
        final = seen = self._see(truth, robots.sense(truth, self._command))

        errors = tracking_errors(truth.velocity, truth.readings.gyro[:, 2], command)
        reward = tracking(*errors) * (-self.style * self._awkwardness(before, truth, change)).exp()
        over = excess(exact_state(final.state, truth))
        self._constraints.chance = self._chance * min(1.0, self._age / self.ramp_ticks) ** 2
        terminated = is_down(truth)
        truncated = (self._ticks >= EPISODE_TICKS) & ~terminated
        measures = {"error": errors[0], "turn_error": errors[1], "falls": terminated.float()}
        measures |= {f"over_{name}": over[:, part].gt(0).any(1).float() for name, part in LIMITS.items()}
        if (ended := terminated | truncated).any():
            seen = self._begin(ended, final)
        return Step(seen, final, reward, terminated, truncated, self._constraints.survival(over), measures)

    def close(self) -> None:
        pass

    def _begin(self, which: Tensor, final: Seen) -> Seen:
        robots, rows = self.robots, which[:, None]
        robots.reset(which)
        self._ticks, self._truth = self._ticks * ~which, robots.truth()
        self._command = torch.where(rows, draw_commands(robots), self._command)
        fresh = robots.sense(self._truth, self._command, ticks=0)
        return self._see(self._truth, torch.where(rows, fresh, final.state))

    def _awkwardness(self, before: Truth, truth: Truth, change: Tensor) -> Tensor:
        """How far this is from a calm trot in time with the gait clock. The limits are not part of it."""
        joints, walking = truth.readings, self.robots.senses.walking[:, None]
        swing = (2 * math.pi * (self.robots.senses.phase[:, None] + self._offsets)).sin().clamp(
            min=0
        ) * walking
        height = truth.feet[..., 2]
        sliding = ((truth.feet - before.feet)[..., :2] * RATE_HZ).square().sum(2) * (swing == 0)
        bent = (joints.position - self.robots.stand).square()
        return (
            160 * (height.clamp(min=0) - _STEP_HEIGHT * swing).square().sum(1)
            + 0.08 * sliding.sum(1)
            + 80 * (truth.height - _HEIGHT).square()
            + 0.5 * truth.velocity[:, 2].square()
            + 0.02 * joints.gyro[:, :2].square().sum(1)
            + 0.1 * change.square().sum(1)
            + 0.6 * bent[:, ::3].sum(1)
            + 0.05 * bent.sum(1)
        )

    def _see(self, truth: Truth, state: Tensor) -> Seen:
        drawn = self.robots.randomisation
        hidden = drawn.payload / 2, drawn.friction, drawn.delay, 10 * (truth.height - _HEIGHT)
        parts = truth.velocity, 15 * truth.feet[..., 2], torch.stack(hidden, 1), 30 * drawn.balance
        return Seen(state, torch.cat([*parts, 3 * (truth.velocity - self._command)[:, :2]], 1))


def exact_state(state: Tensor, truth: Truth) -> Tensor:
    exact = state.clone()
    exact[:, COLUMNS["torque"]], exact[:, COLUMNS["speed"]] = truth.readings.torque, truth.readings.speed
    exact[:, COLUMNS["gravity"]] = truth.gravity
    return exact
