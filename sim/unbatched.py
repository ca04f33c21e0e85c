"""An environment that works in torch tensors or in a batch of one, as a plain one."""

from typing import Any

import gymnasium
import numpy as np
import torch

from robot_rl.core.errors import InputError


class Unbatched(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Converts tensors to NumPy arrays and drops the batch axis, and does the reverse to actions."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._device: torch.device | None = None
        """That of its observations, if they are tensors."""
        self._batched = hasattr(env.unwrapped, "single_observation_space")
        if self._batched:
            if (count := getattr(env.unwrapped, "num_envs", 1)) != 1:
                raise InputError(f"the environment runs {count} worlds; give it the option num_envs = 1")
            self.observation_space = env.get_wrapper_attr("single_observation_space")
            self.action_space = env.get_wrapper_attr("single_action_space")

    def reset(self, **options: Any) -> Any:
        return tuple(map(self._plain, self.env.reset(**options)))

    def step(self, action: Any) -> Any:
        return tuple(map(self._plain, self.env.step(self._own(action))))

    def render(self) -> Any:
        picture = self._array(self.env.render())
        return picture[0] if np.ndim(picture) == 4 else picture

    def _plain(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._plain(part) for key, part in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._plain, value))
        value = self._array(value)
        return (
            value[0] if self._batched and isinstance(value, np.ndarray) and value.shape[:1] == (1,) else value
        )

    def _array(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            self._device = self._device or value.device
            return value.detach().cpu().numpy()
        return value

    def _own(self, action: Any) -> Any:
        if isinstance(action, dict):
            return {key: self._own(part) for key, part in action.items()}
        if isinstance(action, tuple):
            return tuple(map(self._own, action))
        if self._batched:
            action = np.asarray(action)[None]
        return torch.as_tensor(action, device=self._device) if self._device else action
