"""The actor's end of the link to the learner."""

import time
from contextlib import suppress

import safetensors.numpy

from robot_rl.core.errors import InputError
from robot_rl.core.types import Assessment, Outcome, Tick
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.transport.messages import (
    Ack,
    Amendment,
    Join,
    Message,
    OutcomeReport,
    TickReport,
    Weights,
    Welcome,
)
from robot_rl.transport.sockets import Client


class LearnerLink:
    """Streams ticks out. Done signals and weights come back, and are taken up only when asked."""

    def __init__(self, address: str, join: Join, residual: ResidualPolicy, patience: float) -> None:
        self._client, self._residual = Client(address, "learner", patience), residual
        self._lockstep = join.lockstep
        self._unacknowledged = 0
        self._done_episode: int | None = None
        self._client.send(join)
        self.welcome = self._client.wait(Welcome)
        self._swap(self.welcome.weights)
        self._ack = Ack(-1, False, None, demonstrations_due=self.welcome.demonstrations_due)
        self._episode, self._heard = -1, time.monotonic()
        self.assessments: list[Assessment] = []
        """Of the episode that was last sent."""

    @property
    def demonstrations_due(self) -> int:
        return self._ack.demonstrations_due

    def health(self) -> tuple[int, float, int, int]:
        """Reports not yet acknowledged, seconds of silence over them, updates, and ticks without labels."""
        silence = time.monotonic() - self._heard if self._unacknowledged else 0.0
        return self._unacknowledged, silence, self._ack.updates, self._ack.reward_backlog

    def send(self, tick: Tick) -> None:
        if tick.episode != self._episode:
            self._episode, self.assessments = tick.episode, []
        self._report(TickReport(tick))

    def done(self, episode: int) -> bool:
        """Take up what has come back, and say if `episode` is done. Waits only in lockstep."""
        self._receive(wait=self._lockstep)
        return self._done_episode == episode

    def catch_up(self) -> None:
        self._receive(wait=False)

    def finish(self, outcome: Outcome) -> None:
        """Between episodes: report the outcome, and wait until the learner has stored everything."""
        self._report(OutcomeReport(outcome))
        self._receive(wait=True)

    def amend(self, outcome: Outcome) -> None:
        self._report(Amendment(outcome))

    def close(self) -> None:
        """After an interrupt ticks may still be on their way, and closing a socket would drop them."""
        with suppress(InputError):
            for _ in range(self._unacknowledged):
                if self._client.poll(Ack, timeout=2.0) is None:
                    break
        self._client.close()

    def _report(self, message: Message) -> None:
        if not self._unacknowledged:
            self._heard = time.monotonic()
        self._client.send(message)
        self._unacknowledged += 1

    def _receive(self, wait: bool) -> None:
        weights = None
        while self._unacknowledged:
            ack = self._client.wait(Ack) if wait else self._client.poll(Ack)
            if ack is None:
                break
            self._unacknowledged, self._ack, self._heard = self._unacknowledged - 1, ack, time.monotonic()
            if ack.assessment and ack.episode == self._episode:
                self.assessments.append(ack.assessment)
            weights = ack.weights or weights
            if ack.done:
                self._done_episode = ack.episode
        if weights:
            self._swap(weights)

    def _swap(self, weights: Weights) -> None:
        try:
            self._residual.load(safetensors.numpy.load(weights.safetensors), weights.version)
        except (InputError, safetensors.SafetensorError) as error:
            raise InputError(f"refused the residual from {self._client.peer}: {error}") from error
