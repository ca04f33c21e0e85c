"""Any Gymnasium environment as a `Robot`, for training in simulation alone."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Array, Images, Observation
from robot_rl.sim.boxes import box_spec
from robot_rl.sim.unbatched import Unbatched

type Path = tuple[str | int, ...]
_REACHED = {"success", "succeed"}
"""As in Meta-World and ManiSkill, these hold only while the goal is touched, and any step counts."""
_THRESHOLDS = {"Pendulum-v1": -400.0}
"""Gymnasium states none for the environment of the recipe `gym`."""


class GymRobot:
    """An episode succeeds if the environment's `info` says so, or else if its return reaches `solved`."""

    def __init__(self, clock: Clock, id: str, solved: float | None = None, **options: Any) -> None:
        """`id` may be `module:Name-v0`, and `options` go to `gymnasium.make`."""
        try:
            self._env = env = Unbatched(gymnasium.make(id, **options))
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise InputError(f"cannot make the environment {id!r}: {error}") from error
        usual = _THRESHOLDS.get(id, env.env.spec.reward_threshold if env.env.spec else None)
        self._clock, self._solved = clock, usual if solved is None else solved
        leaves = dict(_leaves(env.observation_space))
        self._cameras = {path: space for path, space in leaves.items() if _is_picture(space)}
        self._numbers = {path: space for path, space in leaves.items() if path not in self._cameras}
        cameras = tuple(Camera(_name(path), s.shape[1], s.shape[0]) for path, s in self._cameras.items())
        rate = 1 / dt if (dt := getattr(env.unwrapped, "dt", None)) else env.metadata.get("render_fps", 30)
        actions = _bounds([env.action_space])
        self.spec = box_spec(id, round(float(rate), 6), _bounds(self._numbers.values()), actions, cameras)
        self._rest = np.mean(actions, 0)
        self.reset(0)

    @staticmethod
    def describe(id: str, solved: float | None = None, **options: Any) -> RobotSpec:
        with closing(GymRobot(None, id, solved, **options)) as robot:  # type: ignore[arg-type]
            return robot.spec

    def reset(self, seed: int) -> None:
        self._seen, self._info = self._env.reset(seed=seed)
        self._action, self._reward, self._return, self._ended = self._rest, 0.0, 0.0, ""
        self._reached = False

    def observe(self) -> Observation:
        numbers = [spaces.flatten(space, _at(self._seen, path)) for path, space in self._numbers.items()]
        parts: list[Any] = [*numbers, self._action, (self._reward, self._ended == "terminated")]
        state = np.concatenate(parts, dtype=np.float32)
        return Observation(self._images(), state, "", self._clock.now(), self._ended)

    def command(self, action: Array) -> None:
        if self._ended:
            return
        step = self._env.step(_choose(self._env.action_space, action))
        self._seen, reward, terminated, truncated, self._info = step
        self._action, self._reward = action, float(reward)
        self._return += self._reward
        self._reached |= any(bool(self._info[key]) for key in self._info.keys() & _REACHED)
        self._ended = "terminated" if terminated else "truncated" if truncated else ""

    def close(self) -> None:
        self._env.close()

    def succeeded(self) -> bool:
        if "is_success" in self._info:  # Gymnasium's own environments are judged on their last step.
            return bool(self._info["is_success"])
        if self._reached or self._info.keys() & _REACHED:
            return self._reached
        return self._solved is not None and self._return >= self._solved

    def blundered(self) -> bool:
        return False

    def measures(self) -> dict[str, float]:
        return {"return": self._return}

    def snapshot(self) -> Images:
        return (
            {"render": np.asarray(self._env.render())}
            if self._env.render_mode == "rgb_array"
            else self._images()
        )

    def _images(self) -> Images:
        return {_name(path): np.array(_at(self._seen, path)) for path in self._cameras}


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
