"""PPO from a policy's present weights, in worlds around the conditions that identification found."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from robot_rl.data.adaptation import Estimate
from robot_rl.data.bundle import Bundle
from robot_rl.policies.mlp_policy import MlpPolicy
from robot_rl.policies.parts import Wiring
from robot_rl.robots.go2 import COLUMNS, JOINTS, MAX_COMMAND
from robot_rl.sim.batched.config import PpoConfig
from robot_rl.sim.batched.ppo import OnPolicy
from robot_rl.sim.batched.worlds import Step
from robot_rl.sim.go2.identification import FITTED, conditions_of
from robot_rl.sim.go2.walk import EPISODE_TICKS, Walk, draw_commands

_WORLDS = 256
_MARGINS = {
    "payload": 0.7,
    **{f"balance_{axis}": 0.0 for axis in "xyz"},
    "friction": 0.02,
    **dict.fromkeys(JOINTS, 0.04),
    "damping": 0.1,
    "delay": 0.12,
}
"""How far the worlds reach beyond each interval, which knows nothing of what the model leaves out."""
_SLOPE, _LEVEL = 0.13, 0.4
"""The steepest floor in radians, and the share of floors that are level. The fit says nothing of a slope."""
_CONSTRAINTS = 0.03
"""Milder than in pretraining, since a loaded robot cannot always keep the limits."""
_TILT, _FALL = 5.0, 30.0
"""What the square of the tilt takes from the logarithm of the reward, and what a fall costs."""
_TELL_TICKS, _PUSH_TICKS, _PUSH = 125, 125, 0.5
"""The mean times between commands and between pushes, and the largest push in metres a second."""
_TIP = 3.0
"""What a push may add to the rates of roll and pitch, in radians a second. It makes near falls common."""
_BEYOND = 1.25
"""Commands are drawn from a range so much wider, and clipped."""
_CRITIC_ALONE = 0.04
"""The share of the iterations for which the policy waits, since a bundle holds no critic."""


class _Retraining(Walk):
    """The task for a policy that can already trot. It dwells on where a loaded robot lags and falls.

    That is at full speed and after a change of command, so both come more often than in pretraining.
    A new command or a push changes the return far more than any action does. So each is a timeout after
    which the robot walks on, and no advantage reaches across it.
    """

    ramp_ticks, command_ticks, style = 1, EPISODE_TICKS, 0.5

    def step(self, actions: Tensor) -> Step:
        step, robots = super().step(actions), self.robots
        going_on, most = ~(step.terminated | step.truncated), robots.stand.new_tensor(MAX_COMMAND)
        told, pushed = (
            going_on[:, None] & (robots.uniform(1).abs() < 1 / n) for n in (_TELL_TICKS, _PUSH_TICKS)
        )
        self._command = torch.where(told, (_BEYOND * draw_commands(robots)).clamp(-most, most), self._command)
        robots.push(_PUSH * robots.uniform(2) * pushed)
        robots.tip(_TIP * robots.uniform(2) * pushed)
        state = step.seen.state.clone()
        state[:, COLUMNS["command"]] = self._command
        tilt = step.final.state[:, COLUMNS["gravity"]][:, :2].square().sum(1)
        return replace(
            step,
            seen=self._see(robots.truth(), state),
            reward=step.reward * (-_TILT * tilt).exp() - _FALL * step.terminated,
            truncated=step.truncated | (told | pushed)[:, 0],
        )


def retrain(
    policy: MlpPolicy,
    estimates: Mapping[str, Estimate],
    iterations: int,
    backend: str,
    seed: int,
    on_step: Callable[[], None] = lambda: None,
) -> Bundle:
    """`on_step` is called after each of the `iterations`."""
    torch.manual_seed(seed)
    shape = policy.config
    config = PpoConfig(hidden=shape.hidden, noise=0.25, entropy=0.0, rate=7e-4)
    with closing(_Retraining(_WORLDS, backend, seed, constraints=_CONSTRAINTS, pushes=0.0)) as worlds:
        worlds.wiring = Wiring(shape.inputs, shape.rest, shape.scale)
        low = [max(estimates[name].low - _MARGINS[name], ends[0]) for name, ends in FITTED.items()]
        high = [min(estimates[name].high + _MARGINS[name], ends[-1]) for name, ends in FITTED.items()]
        rng = np.random.default_rng(seed)
        worlds.robots.enter(conditions_of(rng.uniform(low, high, (_WORLDS, len(FITTED))), worlds.device))
        steepness, uphill = rng.uniform([0, -np.pi], [_SLOPE, np.pi], (_WORLDS, 2)).T
        slopes = steepness * (rng.random(_WORLDS) > _LEVEL) * [np.cos(uphill), np.sin(uphill)]
        worlds.robots.tilt(worlds.robots.stand.new_tensor(slopes.T))
        trainer = OnPolicy(worlds, config)
        trainer.start_from(policy)
        for done in range(iterations):
            trainer.iterate(done / iterations, critic_only=done + 1 <= _CRITIC_ALONE * iterations)
            on_step()
        return trainer.bundle()
