"""The base actions: a scheduler and a source of chunks, set up to suit the policy."""

import logging
from collections import deque
from collections.abc import Iterator
from typing import Protocol

from robot_rl.actor.config import ActorConfig
from robot_rl.actor.scheduler import InferenceMode, Queued, Scheduler
from robot_rl.core.errors import InputError
from robot_rl.core.motion import MotionModel
from robot_rl.core.types import Array, Observation, Query, Timing

_log = logging.getLogger(__name__)


class ChunkSource(Protocol):
    """Takes requests for action chunks and hands them over later, wherever the policy runs."""

    version: str
    timing: Timing

    def request(self, tick: int, chunk: int, query: Query) -> None: ...

    def arrivals(self, tick: int) -> Iterator[tuple[int, Array | None]]:
        """A chunk whose request was lost has no actions."""


class BasePolicyClient:
    """Gives the control loop the base policy's action for each tick, and asks for chunks in time."""

    def __init__(self, config: ActorConfig, motion: MotionModel, source: ChunkSource, latency: int) -> None:
        """`latency` is the guess, in ticks, until inference has been measured."""
        self.source, self._config = source, config
        self.mode, horizon = schedule(config, source.timing)
        self._scheduler = Scheduler(motion, self.mode, horizon, latency, config.quantisation)
        self._seen: deque[Observation] = deque(maxlen=source.timing.history + 1)
        self._unasked: tuple[int, int, Query] | None = None
        self._warned = False

    @property
    def latency(self) -> int:
        return self._scheduler.latency

    def next(self, tick: int, observation: Observation, command_first: bool = False) -> Queued | None:
        """Call once a tick. Asks for a chunk if it is time, and returns this tick's action, if any.

        With `command_first`, an action that is already queued does not wait while frames are sent to the
        policy. The caller then calls `ask` once the robot has its command.
        """
        self._seen.extend([observation] * (1 if self._seen else self.source.timing.history + 1))
        self._take(tick)
        if request := self._scheduler.plan(tick, observation.state):
            lead, earlier = self._lead(request.lead), tuple(self._seen)[:-1]
            query = Query(observation, request.future_state, lead, earlier, request.committed, request.frozen)
            self._unasked = tick, request.chunk, query
            if command_first and (queued := self._scheduler.pop(tick)):
                return queued
            self.ask()
            self._take(tick)  # With no delay, in lockstep, it is due at once.
        return self._scheduler.pop(tick)

    def ask(self) -> None:
        """Make the request that `next` has put off, if any."""
        if unasked := self._unasked:
            self._unasked = None
            self.source.request(*unasked)

    def flush(self) -> None:
        self._unasked = None
        self._scheduler.flush()
        self._seen.clear()

    def _take(self, tick: int) -> None:
        for chunk, actions in self.source.arrivals(tick):
            self._scheduler.flush() if actions is None else self._scheduler.receive(tick, chunk, actions)

    def _lead(self, ticks: int) -> int:
        """A quantised robot covers several of the policy's ticks in one."""
        lead, trained = ticks * self._config.quantisation, self.source.timing.trained_delay
        if lead > trained and not self._warned:
            self._warned = True
            _log.warning(
                "the policy was trained for a delay of %d ticks, not %d; "
                "`robot-rl finetune --max-delay %d` trains a bundle's policy for that",
                *(trained, lead, lead),
            )
        return lead


def schedule(config: ActorConfig, timing: Timing) -> tuple[InferenceMode, int]:
    """The mode and the horizon."""
    if config.inference == "rtc" and not timing.rtc:
        raise InputError("rtc needs a flow policy, and this is not one; choose another actor.inference")
    if config.inference == "rtc" and config.quantisation > 1:
        raise InputError("rtc joins chunks tick by tick, so it needs actor.quantisation = 1")
    if config.inference != "auto":
        return config.inference, config.horizon
    if timing.trained_delay:
        return "rollforward", config.horizon
    _log.warning(
        "the policy was trained for no delay, so the robot waits for each chunk (sync); "
        "`robot-rl finetune` trains a bundle's policy to keep moving"
    )
    return "sync", timing.horizon
