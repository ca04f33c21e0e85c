"""A Gymnasium environment's spaces and episodes in a robot's terms, for one environment or a vector."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera
from robot_rl.core.types import Array, Images
from robot_rl.sim.boxes import box_spec

type Path = tuple[str | int, ...]
_REACHED = {"success", "succeed"}
"""As in Meta-World and ManiSkill, these hold only while the goal is touched, and any step counts."""
JUDGING = (*_REACHED, "is_success")
_THRESHOLDS = {"Pendulum-v1": -400.0}
"""Gymnasium states none for the environment of the recipe `gym`."""


class GymSpaces:
    """RGB observations become cameras, and all others the numbered channels of `box_spec`."""

    def __init__(
        self, id: str, observations: Any, actions: Any, dt: float | None, metadata: Mapping[str, Any]
    ) -> None:
        leaves, self._actions = dict(_leaves(observations)), actions
        self._cameras = {path: space for path, space in leaves.items() if _is_picture(space)}
        self._numbers = {path: space for path, space in leaves.items() if path not in self._cameras}
        cameras = tuple(Camera(_name(path), s.shape[1], s.shape[0]) for path, s in self._cameras.items())
        rate, bounds = 1 / dt if dt else metadata.get("render_fps", 30), _bounds([actions])
        self.spec = box_spec(id, round(float(rate), 6), _bounds(self._numbers.values()), bounds, cameras)
        self.rest: Array = np.mean(bounds, 0)

    def state(self, seen: Any, action: Array, reward: float, terminated: bool) -> Array:
        numbers = [spaces.flatten(space, _at(seen, path)) for path, space in self._numbers.items()]
        parts: list[Any] = [*numbers, action, (reward, terminated)]
        return np.concatenate(parts, dtype=np.float32)

    def images(self, seen: Any) -> Images:
        return {_name(path): np.array(_at(seen, path)) for path in self._cameras}

    def action(self, command: Array) -> Any:
        return _choose(self._actions, command)


class GymEpisode:
    """It succeeds if the environment's `info` says so, or else if its return reaches `solved`."""

    def __init__(self, solved: float | None, info: Mapping[str, Any]) -> None:
        self._solved, self._info, self._reached, self.total = solved, info, False, 0.0

    def add(self, reward: float, info: Mapping[str, Any]) -> None:
        self._info, self.total = info, self.total + reward
        self._reached |= any(bool(info[key]) for key in info.keys() & _REACHED)

    def succeeded(self) -> bool:
        if "is_success" in self._info:  # Gymnasium's own environments are judged on their last step.
            return bool(self._info["is_success"])
        if self._reached or self._info.keys() & _REACHED:
            return self._reached
        return self._solved is not None and self.total >= self._solved


def solving_return(id: str, registered: gymnasium.envs.registration.EnvSpec | None) -> float | None:
    return _THRESHOLDS.get(id, registered.reward_threshold if registered else None)


def _leaves(space: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _at(value: Any, path: Path) -> Any:
    return _at(value[path[0]], path[1:]) if path else value


def _name(path: Path) -> str:
    return "_".join(map(str, path)) or "pixels"


def _is_picture(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape[2:] == (3,)


def _bounds(parts: Any) -> tuple[Array, Array]:
    boxes: list[Any] = []
    for space in parts:
        if not space.is_np_flattenable:
            raise InputError(f"the space {space} has no fixed size")
        boxes.append(spaces.flatten_space(space))
    return np.concatenate([[], *(b.low for b in boxes)]), np.concatenate([[], *(b.high for b in boxes)])


def _choose(space: Any, action: Array) -> Any:
    """A discrete choice has a channel for each option, and the highest wins."""
    flat, start = action.copy(), 0
    for _, part in _leaves(space):
        options = [part.n] if isinstance(part, spaces.Discrete) else getattr(part, "nvec", None)
        for size in [spaces.flatdim(part)] if options is None else np.ravel(options):
            span, start = flat[start : start + size], start + size
            if options is not None:
                span[:] = np.arange(size) == span.argmax()
            elif np.issubdtype(part.dtype, np.integer):
                span[:] = span.round()
    return spaces.unflatten(space, flat)
