"""What stands between one Isaac Lab task and a robot spec."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from torch import Tensor

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.policies.parts import Wiring
from robot_rl.sim.batched.worlds import Seen

type Observed = Mapping[str, Any]
"""Isaac Lab's observation groups. Each is a tensor, or has one for each term."""


class Translation(Protocol):
    """It is built as `cls(env, agent)`, from the environment and the task's config for RSL-RL, if any."""

    spec: RobotSpec
    wiring: Wiring

    @staticmethod
    def configure(config: Any) -> None:
        """Change the task's config before the environment is made from it."""

    def command(self, actions: Tensor) -> Tensor:
        """From the spec's actions to the task's."""

    def outcome(self, observed: Observed, reward: Tensor, terminated: Tensor) -> Seen:
        """What the last command led to. It leaves the translation as it was."""

    def advance(self, observed: Observed, reward: Tensor, begun: Tensor) -> Seen:
        """What to act on next, once a tick. `begun` marks the worlds that are in a new episode."""

    def measures(self, observed: Observed) -> dict[str, Tensor]: ...


def joint_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each of `wanted` is among an asset's joints."""
    if missing := [name for name in wanted if name not in names]:
        raise InputError(f"Isaac Lab's robot has no joint {missing[0]!r}; it has {', '.join(names)}")
    return [list(names).index(name) for name in wanted]
