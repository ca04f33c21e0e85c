"""Turning a base model into one for this robot: its features, and statistics from the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from robot_rl.core.errors import InputError
from robot_rl.core.spec import ActionChannel, RobotSpec, StateChannel
from robot_rl.core.types import Array
from robot_rl.data.lerobot.info import ACTION, CAMERA_PREFIX, STATE
from robot_rl.policies.imitation.batches import Demonstrations
from robot_rl.policies.lerobot.checkpoint import LeRobotSettings, Names
from robot_rl.policies.lerobot.layout import FeatureMap, camera_name, resolve_names
from robot_rl.policies.lerobot.processors import Processors, Statistics

_FRAMES = 64
_ROWS = 20_000
_NARROWEST = 0.01
"""Of a channel's range. A channel that the data never moves would otherwise be divided by zero."""
_QUANTILES = {("min", "max"): 0.0, ("q01", "q99"): 0.01, ("q10", "q90"): 0.1}


def take_features(spec: RobotSpec, config: Any, processors: Processors, given: Names) -> Names:
    """Give a padded architecture the robot's cameras and channels, or those that are `given`."""
    from lerobot.configs.types import FeatureType, PolicyFeature

    state = given.state or tuple(channel.name for channel in spec.state)
    action = given.action or tuple(channel.name for channel in spec.action)
    for field, size, most in (
        ("state", len(state), config.max_state_dim),
        ("action", len(action), config.max_action_dim),
    ):
        if size > most:
            raise InputError(f"its {field} holds {most} numbers at most, and the robot's has {size}")
    cameras = given.cameras or {camera.name: camera.name for camera in spec.cameras}
    shapes = {camera.name: (3, camera.height, camera.width) for camera in spec.cameras}
    # The model tells cameras apart by their order, so those that it knows keep theirs.
    order = [*map(camera_name, config.image_features), *cameras]
    config.input_features = {STATE: PolicyFeature(FeatureType.STATE, (len(state),))} | {
        CAMERA_PREFIX + name: PolicyFeature(FeatureType.VISUAL, shapes.get(cameras[name], ()))
        for name in sorted(cameras, key=order.index)
    }
    config.output_features = {ACTION: PolicyFeature(FeatureType.ACTION, (len(action),))}
    if hasattr(config, "action_feature_names"):
        config.action_feature_names = list(action)
    processors.refit({})
    names = resolve_names(spec, config, processors, LeRobotSettings(cameras, state, action))
    if relative := processors.relative:
        relative.action_names = list(action)
        moved = {channel.name: channel.measured for channel in spec.action if channel.mode == "absolute"}
        if state[: len(action)] != tuple(map(moved.get, action)):
            raise InputError(
                "its actions are relative to the state, so they must be absolute, "
                "and lerobot.state must begin with the channels that they move"
            )
    return names


def measure(
    spec: RobotSpec, data: Demonstrations, layout: FeatureMap, relative: Any, ticks: int
) -> Statistics:
    """`relative` is the processors' step of that kind, whose actions are measured over chunks of `ticks`."""
    states, actions = data.states[:, layout.state], data.labels[:, layout.action]
    taught = np.flatnonzero(data.taught)
    if not len(taught):
        raise InputError("the data has no tick to imitate")
    if relative:
        rows = _spread(taught, _ROWS)
        ahead = np.minimum(rows[:, None] + np.arange(ticks), len(states) - 1)
        chunks = {"observation": {STATE: torch.tensor(states[rows])}, ACTION: torch.tensor(actions[ahead])}
        inside = (data.episodes[ahead] == data.episodes[rows, None]) & data.taught[ahead]
        actions = relative(chunks)[ACTION].numpy()[inside]
    else:
        actions = actions[taught]
    statistics = {
        STATE: _describe(states, _floors([spec.state[index] for index in layout.state])),
        ACTION: _describe(actions, _floors([spec.action[index] for index in layout.action])),
    }
    for key, camera in layout.cameras.items():
        pixels = _spread(data.frames[camera][_spread(taught, _FRAMES)].reshape(-1, 3), 50 * _ROWS) / 255
        found = _describe(pixels, np.full(3, _NARROWEST))
        statistics[key] = {name: value.reshape(3, 1, 1) for name, value in found.items()}
    return statistics


def _spread(rows: Array, most: int) -> Array:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


def _floors(channels: Sequence[StateChannel | ActionChannel]) -> Array:
    return _NARROWEST * np.array([channel.high - channel.low for channel in channels])


def _describe(values: Array, floor: Array) -> dict[str, Array]:
    values = values.astype(np.float64)
    found = {"mean": values.mean(axis=0), "std": np.maximum(values.std(axis=0), floor)}
    for (lower, upper), share in _QUANTILES.items():
        low, high = np.quantile(values, [share, 1 - share], axis=0)
        lack = np.maximum(floor - (high - low) / 2, 0)
        found |= {lower: low - lack, upper: high + lack}
    return {name: value.astype(np.float32) for name, value in found.items()}
