"""PPO from a policy's present weights, in worlds around the conditions that identification found."""

from collections.abc import Callable, Mapping
from contextlib import closing

import numpy as np
import torch

from robot_rl.data.adaptation import Estimate
from robot_rl.data.bundle import Bundle
from robot_rl.policies.mlp_policy import MlpPolicy
from robot_rl.policies.parts import Wiring
from robot_rl.robots.go2 import JOINTS
from robot_rl.sim.batched.config import PpoConfig
from robot_rl.sim.batched.ppo import OnPolicy
from robot_rl.sim.go2.identification import FITTED, conditions_of
from robot_rl.sim.go2.walk import Walk

_WORLDS = 256
_MARGINS = {
    "payload": 0.7,
    **{f"balance_{axis}": 0.01 for axis in "xyz"},
    "friction": 0.04,
    **dict.fromkeys(JOINTS, 0.06),
    "damping": 0.15,
    "delay": 0.15,
}
"""How far the worlds reach beyond each interval, which knows nothing of what the model leaves out."""
_CONSTRAINTS, _STYLE = 0.03, 0.5
"""Both are milder than in pretraining: a loaded robot can neither keep the limits nor trot as calmly."""
_CRITIC_ALONE = 0.05
"""The share of the iterations for which the policy waits, since a bundle holds no critic."""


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
    config = PpoConfig(hidden=shape.hidden, noise=0.25, entropy=0.0, rate=1e-3)
    with closing(Walk(_WORLDS, backend, seed, constraints=_CONSTRAINTS)) as worlds:
        worlds.wiring, worlds.ramp_ticks, worlds.style = (
            Wiring(shape.inputs, shape.rest, shape.scale),
            1,
            _STYLE,
        )
        low = [max(estimates[name].low - _MARGINS[name], ends[0]) for name, ends in FITTED.items()]
        high = [min(estimates[name].high + _MARGINS[name], ends[-1]) for name, ends in FITTED.items()]
        drawn = np.random.default_rng(seed).uniform(low, high, (_WORLDS, len(FITTED)))
        worlds.robots.enter(conditions_of(drawn, worlds.device))
        trainer = OnPolicy(worlds, config)
        trainer.start_from(policy)
        for done in range(iterations):
            trainer.iterate(done / iterations, critic_only=done + 1 <= _CRITIC_ALONE * iterations)
            on_step()
        return trainer.bundle()
