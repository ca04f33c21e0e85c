"""The protocols that join the parts. docs/extending.md says how a recipe constructs each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Images, LabelledEpisode, Observation, Query, TeleopInput, Timing


class Clock(Protocol):
    """The time by which the control loop paces its ticks, whether real or simulated."""

    lockstep: bool
    """Whether time stands still while the loop waits for a peer."""

    def now(self) -> float:
        """Seconds, never going back."""

    def sleep_until(self, deadline: float) -> None: ...


class Robot(Protocol):
    """What a driver or a simulator must provide for an actor to reset, observe and command it."""

    spec: RobotSpec

    def reset(self, seed: int) -> None:
        """Get ready for an episode. May block. Before the first one, a robot sends nothing that moves it."""

    def observe(self) -> Observation:
        """The newest observation. Must not block."""

    def command(self, action: Array) -> None:
        """Send one tick's command, in the units of `spec.action`. Must not block."""

    def close(self) -> None: ...


@runtime_checkable
class Simulated(Protocol):
    """What a simulated robot adds. It serves scoring only, never a policy, a reward or a learner."""

    def succeeded(self) -> bool: ...

    def blundered(self) -> bool:
        """Whether this episode did something that it was not asked to, such as lift another object."""

    def snapshot(self) -> Images:
        """Frames for a person to watch."""


@runtime_checkable
class Persistent(Protocol):
    """What a simulated robot adds if its objects can stay where they were left, as real ones do."""

    keeps_scene: bool
    """Set while nobody is there to lay the scene out. A reset must then move only the robot."""


@runtime_checkable
class Measured(Protocol):
    """What a simulated robot adds if an episode is judged as a whole, so that success does not end it."""

    def measures(self) -> dict[str, float]:
        """Figures of the episode so far, such as a mean error."""


@runtime_checkable
class Steered(Protocol):
    """What a walking robot adds: an operator tells it where to go, and leaves the joints to the policy."""

    def steer(self, axes: Sequence[float] | None) -> None:
        """Forward, left and turn, each -1..1 of full speed. None when the operator lets go."""


@runtime_checkable
class Resting(Protocol):
    """What a robot adds if it cannot be left on its last command, as a walking one cannot in mid-stride."""

    def rest(self) -> None:
        """An episode has ended or is suspended: keep still until the next command. Must not block."""


class ResetGuard(Protocol):
    """The safety layer, as a reset meets it. Its arrays hold each action's setpoint, also a delta's."""

    def goal(self, setpoints: Array) -> Array:
        """The nearest pose within the actions' ranges and the workspace."""

    def clear(self, setpoints: Array, last: Array) -> Array:
        """What may be sent next after `last`. Raises if the operator has stopped: hold, and let it pass."""


@runtime_checkable
class Limited(Protocol):
    """What a robot adds if it has limits that no box on its channels states, as on an arm's tool."""

    def limit(self, command: Array) -> Array:
        """`command`, shortened as the robot would shorten it now. It moves nothing, and must not block."""


@runtime_checkable
class Guarded(Protocol):
    """What a robot adds if its reset drives it along a path. The actor calls this in place of `reset`."""

    def guarded_reset(self, seed: int, guard: ResetGuard) -> None: ...


@runtime_checkable
class Posable(Protocol):
    """What a robot adds if `robot-rl setup` can mark the pose that its resets go to."""

    def reset_to(self, state: Array | None) -> dict[str, Any]:
        """Later resets go to the pose in `state`, or without one to where they went at first.

        It moves nothing. Returns the robot options that have the same effect.
        """


class Policy(Protocol):
    """A frozen chunking policy, such as a VLA."""

    spec: RobotSpec
    version: str
    timing: Timing

    def predict(self, queries: Sequence[Query]) -> Array:
        """Chunks of shape (queries, ticks, channels), in the robot's units, for one robot or several."""


class Teleop(Protocol):
    """A person with an input device, or a script that stands for one.

    A person's device also has `attended = True`: the console then starts each episode and takes its verdict.
    """

    def begin(self, seed: int, demonstrate: bool) -> None:
        """An episode starts. In a demonstration the operator drives throughout."""

    def poll(self, observation: Observation) -> TeleopInput:
        """Called once a tick. Must not block."""

    def verdict(self) -> bool | None:
        """Whether the episode that just ended succeeded, or None for no opinion. May block."""

    def close(self) -> None: ...


@runtime_checkable
class Answering(Protocol):
    """What a scripted operator adds if it comes when unattended practice calls for a person."""

    def answers_call(self) -> bool:
        """Whether it comes this time. If not, practice ends."""


type Embedder = Callable[[Images], Array]
"""Turns the frames of one episode, given in order, into float32 vectors of one size."""


class RewardModel(Protocol):
    """Learned progress and done. A frame is embedded once; scores are recomputed after each `fit`."""

    slow: bool
    """Whether embedding takes too long for a tick. It then runs on a thread of its own, beside `fit`."""
    settings: dict[str, Any]
    """JSON that is saved with the weights."""

    def watch(self, first: Images, instruction: str) -> Embedder:
        """An episode begins at `first`. That frame is then embedded like the others."""

    def score(self, embeddings: Array) -> tuple[Array, Array]:
        """Progress and the probability of done, each 0..1, for each row by itself."""

    def fit(self, episodes: Sequence[LabelledEpisode]) -> None: ...

    def weights(self) -> dict[str, Array]: ...

    def load_weights(self, weights: Mapping[str, Array]) -> None: ...


@runtime_checkable
class StateReward(Protocol):
    """A reward that is known from the state, such as for walking. It stands in a `RewardModel`'s place."""

    def judge(self, states: Array) -> tuple[Array, Array]:
        """For coming to each row: the reward, and the share of later reward that counts, 0 at an end."""
