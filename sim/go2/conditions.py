"""One particular Go2 on one particular floor, as a recipe states it."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.plugins import read_options
from robot_rl.robots.go2 import JOINTS
from robot_rl.sim.go2.randomisation import Range

_Offset = Annotated[float, Meta(ge=-0.2, le=0.2)]
_Factor = Annotated[float, Meta(ge=0, le=5)]
_ByMotor = _Factor | Annotated[list[_Factor], Meta(min_length=12, max_length=12)] | dict[str, _Factor]
"""One number for all motors, one each in the order of `JOINTS`, or by name those that are not 1."""


class Conditions(msgspec.Struct, frozen=True):
    """The defaults are a nominal Go2's. The first six have the units of `DomainRandomisation`."""

    payload: Annotated[float, Meta(ge=-5, le=30)] = 0.0
    balance: tuple[_Offset, _Offset, _Offset] = (0.0, 0.0, 0.0)
    friction: Annotated[float, Meta(ge=0.05, le=5)] = 1.0
    strength: _ByMotor = 1.0
    damping: _ByMotor = 1.0
    delay: Annotated[float, Meta(ge=0, le=1)] = 0.0
    slope: Annotated[float, Meta(ge=-0.5, le=0.5)] = 0.0
    """Of the floor, in radians. The robot starts facing uphill."""
    joint_friction: Annotated[float, Meta(ge=0, le=10)] = 0.0
    """Dry friction in every joint, in N m. Identification fits neither this nor the slope."""

    def span(self) -> Range:
        """The range that holds only this robot."""
        point: dict[str, object] = {
            "payload": self.payload,
            "balance": self.balance,
            "friction": self.friction,
            "strength": _by_motor(self.strength),
            "damping": _by_motor(self.damping),
            "delay": self.delay,
        }
        return point, point


TWIN = Conditions(6.0, (-0.02, 0.0, 0.04), 0.35, {"RR_calf": 0.5}, delay=0.5)
"""Six kilograms carried high and to the rear, a slippery floor, and the right hind knee at half strength."""


def read_conditions(given: Mapping[str, Any]) -> Conditions:
    if not isinstance(given, Mapping):
        raise InputError(f"conditions must be a table, such as {{ payload = 4.0 }}, not {given!r}")
    return read_options(Conditions, given, "condition", "conditions")


def _by_motor(given: float | list[float] | dict[str, float]) -> list[float]:
    if not isinstance(given, dict):
        return given if isinstance(given, list) else [given] * len(JOINTS)
    for name in given.keys() - set(JOINTS):
        raise unknown("joint", name, JOINTS)
    return [given.get(name, 1.0) for name in JOINTS]
