"""Any LeRobot teleoperator, with its keys matched to the robot's action channels by name."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.jogging import Jog
from robot_rl.core.protocols import Robot
from robot_rl.core.types import Array
from robot_rl.hardware.input_device import InputDevice, Reading, Readings, require_within
from robot_rl.hardware.lerobot_device import UNITS, LeRobotDevice

_GRIP = {0: -1, 2: 1}
"""LeRobot closes on 0 and opens on 2. Anything else stays, such as the keyboard's -1 when Ctrl is let go."""


class LeRobotTeleop(InputDevice):
    """`names`, `scale` and `offset` go by the robot's channel; `fields` are LeRobot's config for `type`."""

    def __init__(
        self,
        robot: Robot,
        type: str,
        names: Mapping[str, str] | None = None,
        scale: Mapping[str, float] | None = None,
        offset: Mapping[str, float] | None = None,
        speed: float = 1.0,
        **fields: Any,
    ) -> None:
        require_within("speed", speed, 0.01, 1)
        self._channels, self._type = {channel.name: channel for channel in robot.spec.action}, type
        self._names = self._table("names", names, str)
        self._scale, self._offset = self._table("scale", scale, float), self._table("offset", offset, float)
        self._device = LeRobotDevice(type, fields)
        super().__init__(type, self._read, Jog(robot.spec, speed), linger=0)

    def _table(self, option: str, given: object, kind: Any) -> dict[str, Any]:
        try:
            table = msgspec.convert({} if given is None else given, dict[str, kind])
        except msgspec.ValidationError as error:
            raise InputError(f"the teleop option {option} is a table by action channel: {error}") from error
        for name, value in table.items():
            if name not in self._channels:
                raise unknown(f"action channel in the teleop option {option}", name, self._channels)
            if kind is float and not math.isfinite(value):
                raise InputError(f"the teleop option {option}.{name} must be finite")
        return table

    def _read(self) -> Readings:
        with self._device.connected() as sample:
            action, events = sample()
            # Positions must never pass for a stick's deflections, even from a leader that has buttons.
            leads = events is None or any(str(key).endswith(".pos") for key in action)
            keys = self._leader_keys(action) if leads else self._jog_keys(action)
            while True:
                values = self._values(keys, action)
                if leads or events is None:
                    yield Reading(values, offered=True)
                else:
                    yield Reading(
                        values,
                        takeover=events.get("is_intervention", False),
                        grip=_GRIP.get(action.get("gripper", 1), 0),
                        end_episode=events.get("terminate_episode", False) or events.get("success", False),
                    )
                action, events = sample()

    def _leader_keys(self, action: Mapping[str, Any]) -> dict[str, str]:
        keys = {name: self._key(name, action, name) for name in self._channels}
        self._require(action, [name for name, key in keys.items() if not key])
        for channel, value in zip(self._channels.values(), self._values(keys, action), strict=True):
            if channel.mode == "delta":
                raise InputError(f"{self._type} gives positions, and the action {channel.name!r} is a delta")
            unit = UNITS.get(self._device.modes.get(keys[channel.name].removesuffix(".pos"), ""), [""])[0]
            known = channel.unit in ("rad", *(name for name, _ in UNITS.values()))
            if unit and known and unit != channel.unit and channel.name not in self._scale:
                raise InputError(
                    f"{self._type} gives {channel.name!r} in {unit}, and the robot takes {channel.unit}; "
                    "give both arms the same use_degrees, or convert it with the options scale and offset"
                )
            span = channel.high - channel.low
            if not channel.low - span <= value <= channel.high + span:
                raise InputError(
                    f"{self._type} gives {value:.4g} for {channel.name!r}, which runs from {channel.low:g} "
                    f"to {channel.high:g} {channel.unit}; convert it with the options scale and offset"
                )
        return keys

    def _jog_keys(self, action: Mapping[str, Any]) -> dict[str, str]:
        """A pad has three axes, so the robot's others stay still. Each of the three needs a channel."""
        if self._offset:
            raise InputError(f"with an offset, {self._type} would move the robot while at rest; take it out")
        keys = {
            name: self._key(name, action, name, f"delta_{name}", f"delta_{name.removeprefix('d')}")
            for name in self._jog.axes
        }
        self._require(action, [name for name, key in keys.items() if self._names.get(name) and not key])
        spare = [key for key in action if key != "gripper" and key not in keys.values()]
        free = [name for name, key in keys.items() if not key and name not in self._names]
        if spare and (free or not any(keys.values())):
            raise InputError(
                f"no action channel is named for {', '.join(spare)} of {self._type}; "
                f"give it to one of {', '.join(free or keys)} with the option names"
            )
        return keys

    def _key(self, channel: str, action: Mapping[str, Any], *usual: str) -> str:
        """The device's key for `channel`, or the empty string."""
        keys = {str(key).removesuffix(".pos"): key for key in action}
        wanted = [self._names[channel]] if channel in self._names else usual
        return next(filter(None, (keys.get(name.removesuffix(".pos")) for name in wanted)), "")

    def _require(self, action: Mapping[str, Any], missing: list[str]) -> None:
        if missing:
            raise InputError(
                f"{self._type} has nothing for the action {', '.join(map(repr, missing))}; it has "
                f"{', '.join(map(str, action)) or 'no keys'}, which the option names can map"
            )

    def _values(self, keys: Mapping[str, str], action: Mapping[str, Any]) -> Array:
        values = [
            float(action[key]) * self._scale.get(name, 1.0) + self._offset.get(name, 0.0) if key else 0.0
            for name, key in keys.items()
        ]
        if not np.isfinite(values).all():
            raise ValueError(f"it reports {dict(action)}")
        return np.array(values, np.float32)
