"""The actor's end of the link to the learner."""

from contextlib import suppress

import safetensors.numpy

from robot_rl.core.errors import InputError
from robot_rl.core.types import Outcome, Tick
from robot_rl.policies.residual import ResidualPolicy
from robot_rl.transport.messages import Ack, Join, OutcomeReport, TickReport, Weights, Welcome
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

    def send(self, tick: Tick) -> None:
        self._client.send(TickReport(tick))
        self._unacknowledged += 1

    def done(self, episode: int) -> bool:
        """Take up what has come back, and say if `episode` is done. Waits only in lockstep."""
        self._receive(wait=self._lockstep)
        return self._done_episode == episode

    def finish(self, outcome: Outcome) -> None:
        """Between episodes: report the outcome, and wait until the learner has stored everything."""
        self._client.send(OutcomeReport(outcome))
        self._unacknowledged += 1
        self._receive(wait=True)

    def close(self) -> None:
        """After an interrupt ticks may still be on their way, and closing a socket would drop them."""
        with suppress(InputError):
            for _ in range(self._unacknowledged):
                if self._client.poll(Ack, timeout=2.0) is None:
                    break
        self._client.close()

    def _receive(self, wait: bool) -> None:
        weights = None
        while self._unacknowledged:
            ack = self._client.wait(Ack) if wait else self._client.poll(Ack)
            if ack is None:
                break
            self._unacknowledged -= 1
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
