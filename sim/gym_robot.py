"""Any Gymnasium environment as a `Robot`, for training in simulation alone."""

from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import Clock
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, Observation
from robot_rl.sim.gym_spaces import GymEpisode, GymSpaces, solving_return
from robot_rl.sim.unbatched import Unbatched


class GymRobot:
    """An episode succeeds if the environment's `info` says so, or else if its return reaches `solved`."""

    def __init__(self, clock: Clock, id: str, solved: float | None = None, **options: Any) -> None:
        """`id` may be `module:Name-v0`, and `options` go to `gymnasium.make`."""
        try:
            self._env = env = Unbatched(gymnasium.make(id, **options))
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise InputError(f"cannot make the environment {id!r}: {error}") from error
        self._clock, self._solved = clock, solving_return(id, env.env.spec) if solved is None else solved
        dt = getattr(env.unwrapped, "dt", None)
        self._spaces = GymSpaces(id, env.observation_space, env.action_space, dt, env.metadata)
        self.spec = self._spaces.spec
        self.reset(0)

    @staticmethod
    def describe(id: str, solved: float | None = None, **options: Any) -> RobotSpec:
        with closing(GymRobot(None, id, solved, **options)) as robot:  # type: ignore[arg-type]
            return robot.spec

    def reset(self, seed: int) -> None:
        self._seen, info = self._env.reset(seed=seed)
        self._action, self._reward, self._ended = self._spaces.rest, 0.0, ""
        self._episode = GymEpisode(self._solved, info)

    def observe(self) -> Observation:
        state = self._spaces.state(self._seen, self._action, self._reward, self._ended == "terminated")
        return Observation(self._spaces.images(self._seen), state, "", self._clock.now(), self._ended)

    def command(self, action: Array) -> None:
        if self._ended:
            return
        self._seen, reward, terminated, truncated, info = self._env.step(self._spaces.action(action))
        self._action, self._reward = action, float(reward)
        self._episode.add(self._reward, info)
        self._ended = "terminated" if terminated else "truncated" if truncated else ""

    def close(self) -> None:
        self._env.close()

    def succeeded(self) -> bool:
        return self._episode.succeeded()

    def blundered(self) -> bool:
        return False

    def measures(self) -> dict[str, float]:
        return {"return": self._episode.total}

    def snapshot(self) -> Images:
        return (
            {"render": np.asarray(self._env.render())}
            if self._env.render_mode == "rgb_array"
            else self._spaces.images(self._seen)
        )
