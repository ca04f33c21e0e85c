"""The batched environment: what pretraining needs of any simulator. Every tensor has a row a world."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from torch import Tensor

from robot_rl.core.spec import RobotSpec
from robot_rl.policies.parts import Wiring


@dataclass(frozen=True)
class Seen:
    """A later step does not change these."""

    state: Tensor
    """float32, in the order and units of the spec: what the real robot would know."""
    privileged: Tensor
    """The simulator's truth, at about unit size, for a critic. It may have no columns."""
    images: Mapping[str, Tensor] = field(default_factory=dict)
    """uint8, of shape (worlds, height, width, 3)."""


@dataclass(frozen=True)
class Step:
    """What one tick gives in every parallel environment, with timeouts kept apart from terminations."""

    seen: Seen
    """What to act on next. A world whose episode ended has already begun another."""
    final: Seen
    """What the action led to, before any reset."""
    reward: Tensor
    terminated: Tensor
    """Nothing follows `final`."""
    truncated: Tensor
    """Time ran out, so the value of `final` still counts. Never together with `terminated`."""
    survival: Tensor
    """1 − δ of Constraints as Terminations, which scales the reward and all that follows. Else 1."""
    measures: Mapping[str, Tensor] = field(default_factory=dict)
    """For curves and benchmarks. An episode has succeeded if `success` was not 0 on any of its ticks."""


class Worlds(Protocol):
    """A recipe builds one as `cls(count, backend, seed, **options)`."""

    spec: RobotSpec
    wiring: Wiring
    """What a policy for this task reads, and what its outputs mean."""
    count: int
    device: str

    def reset(self) -> Seen:
        """Begin an episode in every world."""

    def step(self, actions: Tensor) -> Step:
        """One tick. `actions` are in the robot's units, within the spec's range."""

    def close(self) -> None: ...


@runtime_checkable
class Instructed(Protocol):
    """What worlds add if a VLA is to be told what to do."""

    instructions: Sequence[str]
    """Of each world's present episode."""


@runtime_checkable
class RendersOnDemand(Protocol):
    """What worlds add to spare the frames that no policy looks at. `Seen` then needs no images."""

    def render(self, which: Tensor) -> Mapping[str, Tensor]:
        """The present frames of the worlds in this mask, as in `Seen.images`."""
