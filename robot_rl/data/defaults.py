"""The values that a run has worked out for the keys that its recipe leaves to it. See docs/formats.md."""

from dataclasses import dataclass
from typing import Any

import msgspec

from robot_rl.core.bounds import PositiveCount
from robot_rl.core.errors import InputError
from robot_rl.core.types import ResidualLimits
from robot_rl.data.bundle import Bundle, Part

_PART = "defaults"


class _Stored(msgspec.Struct):
    max_ticks: PositiveCount | None = None
    limits: ResidualLimits = ResidualLimits()


@dataclass(frozen=True)
class Defaults:
    """The settings and residual limits that a run derived from its robot and its demonstrations."""

    values: dict[str, Any]
    """By recipe key. One that differs between actions is a table by action, in the robot's units."""
    limits: ResidualLimits = ResidualLimits()  # noqa: RUF009  It is frozen.
    """Given ones too."""

    @property
    def max_ticks(self) -> int | None:
        return self.values.get("actor.max_ticks")

    def parts(self) -> dict[str, Part]:
        """What a bundle needs of them to run as it has practised."""
        stored = _Stored(self.max_ticks, self.limits)
        return {} if stored == _Stored() else {_PART: Part(_PART, msgspec.to_builtins(stored), {})}

    def table(self) -> str:
        rows = (f"  {key} = {_shown(value)}" for key, value in self.values.items())
        return "\n".join(["Defaults for this robot and these demonstrations:", *rows])

    @staticmethod
    def of(bundle: Bundle) -> "Defaults":
        stored = bundle.part(_PART, _PART, _Stored)[1] if _PART in bundle.parts else _Stored()
        if not stored.limits.fit(len(bundle.spec.action)):
            raise InputError("the bundle's limits need a finite number of at least 0 for each action")
        return Defaults({"actor.max_ticks": stored.max_ticks} if stored.max_ticks else {}, stored.limits)


def _shown(value: object) -> str:
    return (
        ", ".join(f"{name} {each}" for name, each in value.items()) if isinstance(value, dict) else str(value)
    )
