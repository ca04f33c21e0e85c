"""Defaults that follow from the robot's rate and from the demonstrations. docs/recipes.md has the rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_rl.core.channels import positions, step_limits
from robot_rl.core.records import STUCK, usual_length
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, ResidualLimits
from robot_rl.data.defaults import Defaults
from robot_rl.policies.fast_path.controller import NOISE, RESIDUAL
from robot_rl.policies.units import Units
from robot_rl.recipes.schema import Recipe

DEMONSTRATION_S = 60.0
"""A demonstration's time limit."""
_SPARE_S, _DONE_S, _RETURN_S = 2.0, 0.3, 0.4
_HORIZON = 0.7
"""The discount's horizon, 1 / (1 - γ), as a share of the median demonstration."""
_POSITION_STEPS, _DELTA_STEPS = 0.2, 4.0
"""On a frozen encoder, `residual.scale` and `actor.exploration` by default count so many steps as 1."""
_WITH_A_FITTED_ENCODER = {
    "practice.refit_every": 5,
    "learner.updates_per_tick": 1,
    "learner.warm_up_updates": 3000,
    "learner.policy_rate": 3e-4,
    "learner.cloning": 0.0,
    "learner.self_imitation": 0.0,
    "learner.restraint": 10.0,
    "learner.input_noise": 0.08,
    "learner.target_noise": 0.0,
}
"""The head imitates, so the residual only follows the critics: late, slowly and not far."""


def from_spec(spec: RobotSpec) -> dict[str, Any]:
    """For a run that fits its encoder."""
    return _WITH_A_FITTED_ENCODER | {
        "done.frames": int(np.clip(round(_DONE_S * spec.rate_hz), 1, 100)),
        "learner.return_steps": max(1, round(_RETURN_S * spec.rate_hz)),
    }


def derive(
    recipe: Recipe, spec: RobotSpec, fitted: bool, lengths: Sequence[int], units: Units | None
) -> Defaults:
    """From the demonstrations' `lengths` in ticks and their sizes of motion, as far as those are known."""
    values: dict[str, Any] = {}
    if lengths:
        usual = usual_length(lengths)
        longest = max(2 * usual, *(1.25 * length for length in lengths if length <= STUCK * usual))
        values["actor.max_ticks"] = round(longest + _SPARE_S * spec.rate_hz)
        if fitted:
            values["learner.gamma"] = round(max(0.9, 1 - 1 / (_HORIZON * usual)), 5)
    limits = given_limits(recipe, spec)
    if fitted and units:
        sizes = ResidualLimits(*((share * units.step).tolist() for share in (RESIDUAL, NOISE)))
        values |= _by_key(spec, sizes) | from_spec(spec)
    elif not fitted and (sizes := _frozen_limits(recipe, spec, units)) != ResidualLimits():
        limits = ResidualLimits(limits.correction or sizes.correction, limits.noise or sizes.noise)
        values |= _by_key(spec, sizes)
    return Defaults({key: value for key, value in values.items() if recipe.leaves(key)}, limits)


def given_limits(recipe: Recipe, spec: RobotSpec) -> ResidualLimits:
    """Those that the recipe states, in shares of half an action's range."""
    shares = {"residual.scale": recipe.residual.scale, "actor.exploration": recipe.actor.exploration}
    sizes = (None if recipe.leaves(key) else (share * _radii(spec)).tolist() for key, share in shares.items())
    return ResidualLimits(*sizes)


def _frozen_limits(recipe: Recipe, spec: RobotSpec, units: Units | None) -> ResidualLimits:
    """Half the range suits a switch, and a delta that the demonstrations use most of, but no joint."""
    steps, radii = units.step if units else step_limits(spec), _radii(spec)
    delta = [channel.mode == "delta" for channel in spec.action]
    sizes = np.select([positions(spec), delta], [_POSITION_STEPS * steps, _DELTA_STEPS * steps], radii)
    if (sizes >= 0.999 * radii).all():
        return ResidualLimits()
    shares = recipe.residual.scale, recipe.actor.exploration
    return ResidualLimits(*((share * np.minimum(sizes, radii)).tolist() for share in shares))


def _radii(spec: RobotSpec) -> Array:
    return np.array([(channel.high - channel.low) / 2 for channel in spec.action])


def _by_key(spec: RobotSpec, sizes: ResidualLimits) -> dict[str, Any]:
    return {
        key: {
            channel.name: float(f"{size:.3g}") for channel, size in zip(spec.action, each or (), strict=True)
        }
        for key, each in (("actor.exploration", sizes.noise), ("residual.scale", sizes.correction))
    }
