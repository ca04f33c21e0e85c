"""The values that a run has worked out for the keys that its recipe leaves to it. See docs/formats.md."""

from dataclasses import dataclass
from typing import Any

import msgspec

from robot_rl.core.bounds import PositiveCount
from robot_rl.data.bundle import Bundle, Part

_PART = "defaults"


class _Stored(msgspec.Struct):
    max_ticks: PositiveCount


@dataclass(frozen=True)
class Defaults:
    values: dict[str, Any]
    """By recipe key. One that differs between actions is a table by action, in the robot's units."""

    @property
    def max_ticks(self) -> int | None:
        return self.values.get("actor.max_ticks")

    def parts(self) -> dict[str, Part]:
        """What a bundle needs of them to run as it has practised."""
        return {_PART: Part(_PART, {"max_ticks": self.max_ticks}, {})} if self.max_ticks else {}

    def table(self) -> str:
        rows = (f"  {key} = {_shown(value)}" for key, value in self.values.items())
        return "\n".join(["Defaults for this robot and these demonstrations:", *rows])

    @staticmethod
    def of(bundle: Bundle) -> "Defaults":
        known = _PART in bundle.parts
        return Defaults({"actor.max_ticks": bundle.part(_PART, _PART, _Stored)[1].max_ticks} if known else {})


def _shown(value: object) -> str:
    return (
        ", ".join(f"{name} {each}" for name, each in value.items()) if isinstance(value, dict) else str(value)
    )
