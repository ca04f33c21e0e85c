"""A run's limits when it is resumed: a tighter one is taken, and none is lost by being left out."""

import logging
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from robot_rl.actor.safety import SafetyConfig
from robot_rl.core.errors import InputError
from robot_rl.recipes.schema import Recipe

_log = logging.getLogger(__name__)


def keep_limits(was: Recipe, now: Recipe, file: Path) -> Recipe:
    """`now`, with the limits of the run whose recipe `was` in `file`."""
    workspace = dict(now.safety.workspace)
    for axis, (low, high) in was.safety.workspace.items():
        asked = workspace.get(axis, (low, high))
        workspace[axis] = both = max(low, asked[0]), min(high, asked[1])
        if both[0] >= both[1]:
            raise InputError(
                f"safety.workspace.{axis} lies outside the run's {[low, high]}; to move it, edit {file} too"
            )
        if both != asked:
            _log.info("The run keeps safety.workspace.%s = %s; to widen it, edit %s too", axis, [*both], file)
    safety = replace(now.safety, workspace=workspace)
    if safety.max_observation_age == SafetyConfig().max_observation_age:
        safety = replace(safety, max_observation_age=was.safety.max_observation_age)
    options = now.robot.options
    if was.robot.name == now.robot.name:
        options = _limits(was.robot.options) | options
    return replace(now, safety=safety, robot=replace(now.robot, options=options))


def with_lower_limits(was: Recipe, now: Recipe) -> Recipe:
    """`was`, with each limit that `now` lowers or is the first to state. Stored ticks still mean the same."""
    stored = was.robot.options
    lower = {
        key: value for key, value in _limits(now.robot.options).items() if _lower(value, stored.get(key))
    }
    residual = replace(was.residual, scale=min(was.residual.scale, now.residual.scale))
    return replace(was, robot=replace(was.robot, options=stored | lower), residual=residual)


def _limits(options: dict[str, Any]) -> dict[str, Any]:
    """Those of a robot's options that bound its motion."""
    names = "max_step", "max_speed", "max_force", "max_torque", "reset_speed", "reflex_force", "reflex_torque"
    return {key: value for key, value in options.items() if key in names}


def _lower(new: Any, old: Any) -> bool:
    if isinstance(old, dict):
        return all(_lower(new.get(key) if isinstance(new, dict) else new, old[key]) for key in old)
    if isinstance(new, dict):
        return all(_lower(value, old) for value in new.values())
    return not old or (isinstance(new, int | float) and isinstance(old, int | float) and 0 < new <= old)
