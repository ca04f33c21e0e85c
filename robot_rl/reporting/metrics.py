"""The learner's curves, on their way to each logger."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from robot_rl.core.records import done_quality, tested
from robot_rl.core.types import Outcome
from robot_rl.transport.messages import ActorHealth


class Logger(Protocol):
    """Takes scalars. It must neither fail nor keep the learner waiting."""

    def add(self, group: str, scalars: Mapping[str, float], step: int) -> None: ...

    def close(self) -> None: ...


class Metrics:
    """Works out an episode's scalars, and hands all scalars to every logger."""

    def __init__(self, loggers: Sequence[Logger]) -> None:
        self._loggers = loggers

    def add(self, group: str, scalars: Mapping[str, float], step: int) -> None:
        for logger in self._loggers:
            logger.add(group, scalars, step)

    def add_episode(
        self, outcome: Outcome, latest: Sequence[Outcome], step: int, health: ActorHealth
    ) -> None:
        """`latest` holds the run's newest outcomes, and `health` is that of the episode's actor."""
        names = "unassisted_success", "false_done", "ticks", "human_ticks"
        scalars = {name: getattr(outcome, name) for name in names} | done_quality(latest)
        if outcome.test and (tests := tested(latest, outcome.test)):
            scalars[f"test_success_{outcome.test}"] = sum(tests) / len(tests)
        self.add("episode", scalars, step)
        own = {
            name: value for name in ("success", "staleness") if (value := getattr(health, name)) is not None
        }
        self.add(f"actor {outcome.actor}", own, health.episodes)

    def close(self) -> None:
        for logger in self._loggers:
            logger.close()
