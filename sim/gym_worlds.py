"""Any Gymnasium vector environment behind the `Worlds` protocol, with the spec that `GymRobot` gives it."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array
from robot_rl.policies.parts import centred
from robot_rl.sim.batched.worlds import Seen, Step
from robot_rl.sim.gym_spaces import JUDGING, GymEpisode, GymSpaces, solving_return


class GymWorlds:
    """The environment may work in PyTorch tensors, and in any of Gymnasium's three ways of resetting.

    One that resets in the step after an episode's end ignores that step's action. That step counts as the
    episode's last tick here, so that no policy starts an episode from the view of the one before.
    """

    device = "cpu"

    def __init__(
        self, count: int, backend: str, seed: int, id: str, solved: float | None = None, **options: Any
    ) -> None:
        """`options` go to `gymnasium.make_vec`."""
        try:
            self._env = env = gymnasium.make_vec(id, count, **options)
        except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
            raise InputError(f"cannot make the vector environment {id!r}: {error}") from error
        self._spaces = GymSpaces(
            id, env.single_observation_space, env.single_action_space, _dt(env.unwrapped), env.metadata
        )
        self.spec, self.wiring, self.count = self._spaces.spec, centred(self._spaces.spec), count
        self._solved = solving_return(id, env.spec) if solved is None else solved
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._seed: int | None = seed % 2**31
        self._tensors: torch.device | None = None

    def reset(self) -> Seen:
        observed, _ = self._env.reset(seed=self._seed)
        self._tensors = next((x.device for x in tree_leaves(observed) if isinstance(x, Tensor)), None)
        self._seed, self._episodes = None, [GymEpisode(self._solved, {}) for _ in range(self.count)]
        self._owed = np.zeros((2, self.count), bool)
        self._last = [self._fresh(each) for each in self._rows(_arrays(observed))]
        return self._see(self._last)

    def step(self, actions: Tensor) -> Step:
        commands, space = actions.numpy(), self._env.single_action_space
        empty: Any = create_empty_array(space, self.count)
        chosen = concatenate(space, [*map(self._spaces.action, commands)], empty)
        if self._tensors:
            chosen = tree_map_only(np.ndarray, lambda x: torch.as_tensor(x, device=self._tensors), chosen)
        observed, rewards, terminated, truncated, info = _arrays(self._env.step(chosen))
        ends = np.array([terminated, truncated], bool)
        rows = finals = self._rows(observed)
        if self._mode == AutoresetMode.SAME_STEP and ends.any():
            finals = self._finals(info, rows)
        idle = self._owed.any(0)
        for world in np.flatnonzero(~idle):
            self._episodes[world].add(
                float(rewards[world]), _verdicts(info, world, bool(ends[:, world].any()))
            )
            seen = finals[world]
            state = self._spaces.state(seen, commands[world], rewards[world], terminated[world])
            self._last[world] = state, self._spaces.images(seen)
        if self._mode == AutoresetMode.NEXT_STEP:
            ends, self._owed = self._owed, ends
        elif self._mode == AutoresetMode.DISABLED and ends.any():
            rows = self._rows(_arrays(self._env.reset(options={"reset_mask": ends.any(0)})[0]))
        final, successes = self._see(self._last), torch.zeros(self.count)
        for world in np.flatnonzero(ends.any(0)):
            successes[world] = self._episodes[world].succeeded()
            self._episodes[world], self._last[world] = GymEpisode(self._solved, {}), self._fresh(rows[world])
        reward = torch.tensor(np.where(idle, 0, rewards), dtype=torch.float32)
        stopped, timed_out = torch.tensor(ends[0]), torch.tensor(ends[1] & ~ends[0])
        seen = self._see(self._last) if ends.any() else final
        return Step(seen, final, reward, stopped, timed_out, torch.ones(self.count), {"success": successes})

    def close(self) -> None:
        self._env.close()

    def _rows(self, observed: Any) -> list[Any]:
        return list(iterate(self._env.observation_space, observed))

    def _finals(self, info: Mapping[str, Any], rows: list[Any]) -> list[Any]:
        """Gymnasium gives an object for each world that ended, and simulators on a GPU a whole batch."""
        final = info.get("final_obs", info.get("final_observation"))
        if final is None:
            return rows
        if isinstance(final, np.ndarray) and final.dtype == object:
            return [row if each is None else each for each, row in zip(final, rows, strict=True)]
        return self._rows(final)

    def _fresh(self, seen: Any) -> tuple[Array, Mapping[str, Array]]:
        return self._spaces.state(seen, self._spaces.rest, 0.0, False), self._spaces.images(seen)

    def _see(self, rows: list[tuple[Array, Mapping[str, Array]]]) -> Seen:
        images = {
            c.name: torch.from_numpy(np.stack([each[c.name] for _, each in rows])) for c in self.spec.cameras
        }
        return Seen(
            torch.from_numpy(np.stack([state for state, _ in rows])), torch.zeros(self.count, 0), images
        )


def _dt(env: Any) -> float | None:
    if not isinstance(env, gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv):
        return getattr(env, "dt", None)
    return env.get_attr("dt")[0] if env.call("has_wrapper_attr", "dt")[0] else None


def _arrays(values: Any) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.detach().cpu().numpy(), values)


def _verdicts(info: Mapping[str, Any], world: int, ended: bool) -> dict[str, Any]:
    """One world's part of a vector's `info`, in which the mask `_KEY` says which worlds gave a key."""
    info = info.get("final_info", info) if ended else info
    return {k: info[k][world] for k in JUDGING if k in info and (f"_{k}" not in info or info[f"_{k}"][world])}
