"""Defaults that follow from the robot's rate and from the demonstrations. docs/recipes.md has the rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_rl.core.spec import RobotSpec
from robot_rl.data.defaults import Defaults
from robot_rl.policies.fitted_corrector import NOISE, RESIDUAL
from robot_rl.policies.units import Units
from robot_rl.recipes.config import Recipe

DEMONSTRATION_S = 60.0
"""A demonstration's time limit."""
_SPARE_S, _DONE_S, _RETURN_S = 2.0, 0.3, 0.4
_HORIZON = 0.7
"""The discount's horizon, 1 / (1 - γ), as a share of the median demonstration."""
_WITH_A_FITTED_ENCODER = {
    "practice.refit_every": 5,
    "learner.updates_per_tick": 1,
    "learner.warm_up_updates": 2000,
    "learner.policy_rate": 2e-4,
    "learner.cloning": 0.0,
    "learner.self_imitation": 0.0,
    "learner.restraint": 10.0,
    "learner.input_noise": 0.03,
}
"""The head imitates, so the residual only follows the critics: late, slowly and not far."""


def from_spec(spec: RobotSpec) -> dict[str, Any]:
    """For a run that fits its encoder."""
    return _WITH_A_FITTED_ENCODER | {
        "done.frames": int(np.clip(round(_DONE_S * spec.rate_hz), 1, 100)),
        "learner.return_steps": max(1, round(_RETURN_S * spec.rate_hz)),
    }


def derive(recipe: Recipe, spec: RobotSpec, lengths: Sequence[int], units: Units | None) -> Defaults:
    """From the demonstrations' `lengths` in ticks and, with a fitted encoder, their sizes of motion."""
    values: dict[str, Any] = {}
    if lengths:
        usual = max(1.0, float(np.median(lengths)))
        longest = np.clip(1.25 * max(lengths), 2 * usual, 3 * usual)
        values["actor.max_ticks"] = round(longest + _SPARE_S * spec.rate_hz)
        if units:
            values["learner.gamma"] = round(max(0.9, 1 - 1 / (_HORIZON * usual)), 5)
    if units:
        steps = dict(zip((channel.name for channel in spec.action), units.step.tolist(), strict=True))
        for key, share in (("actor.exploration", NOISE), ("residual.scale", RESIDUAL)):
            values[key] = {name: float(f"{share * step:.3g}") for name, step in steps.items()}
        values |= from_spec(spec)
    return Defaults({key: value for key, value in values.items() if recipe.leaves(key)})
