"""Off-policy pretraining: the learner's own agent, replay buffer and reward, fed by batched worlds."""

from collections.abc import Mapping

import numpy as np
import torch

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import StateReward
from robot_rl.core.spec import require_match
from robot_rl.core.types import Array
from robot_rl.data.bundle import Bundle
from robot_rl.policies.devices import Device, to_device
from robot_rl.policies.loading import load_whole, residual_part
from robot_rl.recipes.schema import Recipe
from robot_rl.rl.agent import Agent
from robot_rl.rl.replay import ReplayBuffer
from robot_rl.rl.targets import ReturnConfig
from robot_rl.sim.batched.worlds import Worlds

_SLACK = 1.25
"""Making room moves every row, so the replay buffer may grow this far past its capacity first."""


class OffPolicy:
    """Trains a residual on the recipe's bundle, and critics that a run on the robot starts from."""

    def __init__(self, worlds: Worlds, recipe: Recipe) -> None:
        self._worlds, self._recipe, self._start = worlds, recipe, recipe.load_bundle()
        require_match(self._start.spec, worlds.spec, "the bundle")
        self._reward = recipe.reward(self._start)
        if not isinstance(self._reward, StateReward):
            raise InputError("off-policy pretraining needs a reward of the state under [reward]")
        self._whole = load_whole(self._start, recipe.residual)
        self._agent = Agent(self._whole.residual, recipe.learner, Device.named(recipe.device).where)
        self._agent.load_critics(self._start)
        self._replay = ReplayBuffer(self._whole.residual.inputs, self._whole.residual.actions, recipe.seed)
        self._rows = self._take(worlds.reset().state, np.full(worlds.count, -1))

    def iterate(self, progress: float) -> dict[str, float]:
        """One tick in every world, and `pretrain.updates` updates."""
        config = self._recipe.learner
        with torch.no_grad():
            observed = to_device(self._replay.observed(self._rows), self._agent.device)
            action = self._agent.policy.act(observed).cpu()
            action = (action + self._recipe.actor.exploration * torch.randn_like(action)).clamp(-1, 1)
            self._replay.act(self._rows, action.numpy())
            step = self._worlds.step(self._whole.command(action).to(self._worlds.device))
        self._rows = self._take(step.final.state, self._rows, step.terminated.cpu().numpy())
        if (ended := (step.terminated | step.truncated).cpu().numpy()).any():
            self._rows[ended] = self._take(step.seen.state.cpu()[ended], np.full(ended.sum(), -1))
        most = max(config.capacity, (config.return_steps + 2) * self._worlds.count)
        if (size := len(self._replay)) > _SLACK * most:
            self._rows = self._replay.keep(list(range(size - most, size)))[self._rows]
        metrics = {name: float(values.mean()) for name, values in step.measures.items()}
        for _ in range(self._recipe.pretrain.updates):
            metrics |= self._agent.update(
                self._replay.sample(config.batch_size, ReturnConfig(config.return_steps, config.gamma))
            )
        return {"reward": float(step.reward.mean())} | metrics

    def bundle(self) -> Bundle:
        trained = {"residual": residual_part(self._whole.residual), "critics": self._agent.export_critics()}
        return Bundle(self._start.spec, {**self._start.parts, **trained})

    def checkpoint(self) -> dict[str, Array]:
        return self._agent.checkpoint() | {"version": np.array(self._agent.policy.version)}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """The replay buffer starts empty, and is soon filled."""
        self._agent.restore({key: array for key, array in arrays.items() if key != "version"})
        self._agent.policy.version = int(arrays["version"])

    @torch.no_grad()
    def _take(self, state: torch.Tensor, previous: Array, terminated: Array | bool = False) -> Array:
        rows = self._replay.extend(self._whole.observe(state.cpu()).numpy(), previous)
        reward, survival = self._reward.judge(state.cpu().numpy())
        self._replay.reward(rows, reward, np.where(terminated, 0.0, survival))
        return rows
