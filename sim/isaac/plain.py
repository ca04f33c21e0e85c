"""Any task, with its own observations and actions as numbered channels."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from robot_rl.core.errors import InputError
from robot_rl.policies.parts import Wiring
from robot_rl.sim.batched.worlds import Seen
from robot_rl.sim.boxes import box_spec
from robot_rl.sim.isaac.translation import Observed

_UNBOUNDED = 100.0
"""The limit of an action that has none. Isaac Lab's tasks expect actions of about unit size."""


class Plain:
    """The state has the groups that the task's own actor reads. Its critic's other groups are privileged."""

    def __init__(self, env: Any, agent: Any, cameras: bool = False) -> None:
        """With `cameras` a policy gets frames from the scene's sensors, so the task's images are left out."""
        name, spaces, actions = env.spec.id, env.single_observation_space, env.single_action_space
        if not isinstance(actions, gymnasium.spaces.Box) or len(actions.shape) != 1:
            raise InputError(f"the actions of {name} are {actions}, and a policy here gives one vector")
        readers = getattr(agent, "obs_groups", None)
        readers = readers if isinstance(readers, Mapping) else {}
        self._read = readers.get("actor", ["policy"])
        told = [group for group in readers.get("critic", ["critic"]) if group in spaces.spaces]
        self._hidden = [group for group in told if group not in self._read]
        size = sum(_size(name, group, spaces[group], cameras) for group in self._read)
        for group in self._hidden:
            _size(name, group, spaces[group], cameras)

        limit = getattr(agent, "clip_actions", None) or _UNBOUNDED
        low, high = actions.low.clip(min=-limit), actions.high.clip(max=limit)
        self.spec = box_spec(name, 1 / env.step_dt, (-np.ones(size), np.ones(size)), (low, high))
        bounded = np.isfinite(actions.low) & np.isfinite(actions.high)
        rest, scale = np.where(bounded, (high + low) / 2, 0.0), np.where(bounded, (high - low) / 2, 1.0)
        inputs = tuple(channel.name for channel in self.spec.state[:size])
        self.wiring = Wiring(inputs, tuple(rest.tolist()), tuple(scale.tolist()))
        self._sent = torch.zeros(env.num_envs, len(low), device=env.device)

    @staticmethod
    def configure(config: Any) -> None:
        if hasattr(config, "possible_agents"):
            raise InputError("this Isaac Lab task has several agents, and a policy here drives one")

    def command(self, actions: Tensor) -> Tensor:
        self._sent = actions.clone()
        return actions

    def outcome(self, observed: Observed, reward: Tensor, terminated: Tensor) -> Seen:
        told = self._sent, reward[:, None], terminated[:, None]
        state = torch.cat([*(_flat(observed[group]) for group in self._read), *told], 1).float()
        return Seen(state, torch.cat([state[:, :0], *(_flat(observed[group]) for group in self._hidden)], 1))

    def advance(self, observed: Observed, reward: Tensor, begun: Tensor) -> Seen:
        self._sent = self._sent * ~begun[:, None]
        return self.outcome(observed, reward * ~begun, torch.zeros_like(begun))

    def measures(self, observed: Observed) -> dict[str, Tensor]:
        return {}


def _size(task: str, group: str, space: gymnasium.Space, cameras: bool) -> int:
    if isinstance(space, gymnasium.spaces.Dict):
        return sum(_size(task, f"{group}.{term}", part, cameras) for term, part in space.items())
    if not isinstance(space, gymnasium.spaces.Box):
        raise InputError(f"the observation {group!r} of {task} is discrete, and no policy here reads that")
    if len(space.shape) > 2 and not cameras:
        raise InputError(
            f"the observation {group!r} of {task} is an image, which only a VLA reads; "
            "for `posttrain`, name the scene's sensors in the option `cameras`"
        )
    return int(np.prod(space.shape)) if len(space.shape) <= 2 else 0


def _flat(group: Tensor | Observed) -> Tensor:
    if isinstance(group, Tensor):
        return (
            group.reshape(len(group), -1).float()
            if group.ndim <= 3
            else group.new_zeros(len(group), 0).float()
        )
    return torch.cat([_flat(term) for term in group.values()], 1)
