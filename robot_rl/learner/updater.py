"""The agent's updates: how many are due, the batches that they get, and the checkpoints between them."""

import math

from robot_rl.learner.checkpointer import Checkpointer
from robot_rl.learner.throttling import ThrottledTask
from robot_rl.reporting.metrics import Metrics
from robot_rl.rl.agent import Agent
from robot_rl.rl.config import LearnerConfig
from robot_rl.rl.replay import Batch, ReplayBuffer
from robot_rl.rl.targets import ReturnConfig

_LOG_EVERY, _SECURE_EVERY = 100, 250
"""Updates. A learner that keeps dying must still get ahead, so checkpoints do not wait for episodes."""


class Updater:
    """Trains the agent on the replay buffer, as far as its `budget` goes."""

    def __init__(
        self,
        config: LearnerConfig,
        shaping: float,
        agent: Agent,
        replay: ReplayBuffer,
        checkpointer: Checkpointer,
        metrics: Metrics,
    ) -> None:
        self._config, self._agent, self._replay = config, agent, replay
        self._checkpointer, self._metrics = checkpointer, metrics
        self._securing = ThrottledTask(self._secure, 0.05)
        self.returns = ReturnConfig(config.return_steps, config.gamma, shaping, config.rescue_credit)
        self.budget = 0
        """Updates that the update-to-data ratio still allows."""

    def update(self, may_save: bool) -> bool:
        """One update, if one is due and can be made."""
        if not (self.budget and self._replay.ready()):
            return False
        self.budget -= 1
        metrics = self._agent.update(self.sample())
        if not all(map(math.isfinite, metrics.values())):
            self._checkpointer.roll_back("an update's loss was not finite")
        elif self._agent.updates % _LOG_EVERY == 0:
            self._metrics.add("learner", metrics, self._agent.updates)
        self._securing.due |= self._agent.updates % _SECURE_EVERY == 0
        if may_save:
            self._securing.run(False)
        return True

    def sample(self, newest: int = 0) -> Batch:
        return self._replay.sample(self._config.batch_size, self.returns, newest)

    def _secure(self) -> None:
        self._checkpointer.checkpoint(self.budget // max(1, self._config.updates_per_tick))
