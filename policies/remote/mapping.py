"""From the robot's state channels to a server's vectors, and from its columns to the robot's actions.

A vector is a list of channel names and `Group`s. In both directions, robot = offset + scale × server.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from robot_rl.core.errors import InputError, LinkError, unknown
from robot_rl.core.limits import MAX_CHANNELS
from robot_rl.core.motion import MotionModel
from robot_rl.core.plugins import read_options
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array

type Key = tuple[str, ...]
"""A path into nested maps."""


class Group(msgspec.Struct, frozen=True):
    """Channels that share a unit. Each is a name, or a slice "first:last" that includes both ends."""

    channels: str | list[str] = []
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        if not (self.scale and math.isfinite(self.scale) and math.isfinite(self.offset)):
            raise ValueError("scale and offset must be finite, and scale must not be 0")


class ActionGroup(Group, frozen=True):
    """Columns of a chunk. `clip` and `binary` act on the server's numbers, before `scale` and `offset`."""

    mode: Literal["absolute", "relative", "delta", "velocity"] | None = None
    """By default it is the mode of the robot's channel."""
    clip: tuple[float, float] = (-math.inf, math.inf)
    binary: bool = False
    """Each number becomes the nearer end of `clip`."""
    skip: Annotated[int, msgspec.Meta(ge=0, le=MAX_CHANNELS)] = 0
    """So many columns before these are not used."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.clip[0] < self.clip[1] or (self.binary and not np.isfinite(self.clip).all()):
            raise ValueError("clip needs low < high, and binary needs a clip")


def leaves(table: Mapping[str, Any], path: Key = ()) -> Iterator[tuple[Key, Any]]:
    """The entries of an option whose tables may nest, as a server's keys do."""
    for name, value in table.items():
        if isinstance(value, dict) and not value.keys() & {"channels", "skip"}:
            yield from leaves(value, (*path, name))
        else:
            yield (*path, name), value


class StateVector:
    """One of the server's state inputs. A number in place of a channel is sent as it is."""

    def __init__(self, spec: RobotSpec, given: Any, place: str) -> None:
        names, rows = [channel.name for channel in spec.state], []
        for item in _listed(given):
            if type(item) in (int, float):
                rows.append((0, 0.0, float(item)))
                continue
            group = _group(Group, item, place)
            indices = _indices(group, names, "state channel")
            rows += [(index, 1 / group.scale, -group.offset / group.scale) for index in indices]
        if not rows:
            raise InputError(f"{place} names no channel")
        self._columns, self._gain, self._bias = map(np.array, zip(*rows, strict=True))

    def __call__(self, state: Array) -> Array:
        return (self._gain * state[..., self._columns] + self._bias).astype(np.float32)


class ActionColumns:
    """The server's action arrays, by key, which together must drive each of the robot's actions once."""

    def __init__(self, spec: RobotSpec, given: Mapping[str, Any]) -> None:
        names = [channel.name for channel in spec.action]
        self._spec, self._motion = spec, MotionModel(spec)
        self.widths = dict.fromkeys(given, 0)
        self._sources: dict[int, tuple[str, int, ActionGroup]] = {}
        for key, vector in given.items():
            for item in _listed(vector):
                group = _group(ActionGroup, item, "policy.options.actions")
                self.widths[key] += group.skip
                for index in _indices(group, names, "action channel"):
                    if index in self._sources:
                        raise InputError(f"policy.options.actions names {names[index]!r} twice")
                    self._sources[index] = key, self.widths[key], group
                    self.widths[key] += 1
                    self._require_convertible(index, group)
        if missing := [name for index, name in enumerate(names) if index not in self._sources]:
            raise InputError(f"policy.options.actions leaves out {', '.join(missing)}")

    def chunk(self, arrays: Mapping[str, Array], state: Array) -> Array:
        """The robot's actions, of shape (ticks, channels), for a chunk that starts in `state`.

        With a column's values v_k in the robot's units, and the channel's measured value x and setpoint u
        in `state`, the setpoint after tick k is

            absolute: v_k    relative: x + v_k    delta: u + Σ v_j    velocity: u + Σ v_j / rate_hz

        An absolute channel gets those setpoints, and a delta channel their differences.
        """
        spec, setpoints, columns = self._spec, self._motion.setpoints(state), []
        for index, channel in enumerate(spec.action):
            values, mode = self._values(arrays, index)
            if mode == "velocity":
                values, mode = values / spec.rate_hz, "delta"
            elif mode == "relative":
                values, mode = values + state[spec.state_index(channel.measured)], "absolute"
            if mode != channel.mode:
                start = setpoints[index]
                values = start + values.cumsum() if mode == "delta" else np.diff(values, prepend=start)
            columns.append(values)
        with np.errstate(over="ignore"):
            return np.stack(columns, axis=1).astype(np.float32)

    def require_in_range(self, arrays: Mapping[str, Array]) -> None:
        """A position that lies further outside its range than that is wide is in another unit."""
        for index, c in enumerate(self._spec.action):
            values, mode = self._values(arrays, index)
            worst = values[np.abs(values - (c.low + c.high) / 2).argmax()]
            if mode == c.mode == "absolute" and not 2 * c.low - c.high <= worst <= 2 * c.high - c.low:
                raise LinkError(
                    f"asks for {c.name} = {worst:.3g} {c.unit}, whose range is {c.low:g} to {c.high:g}; "
                    "give it a scale and an offset in policy.options.actions"
                )

    def _values(self, arrays: Mapping[str, Array], index: int) -> tuple[Array, str]:
        key, column, group = self._sources[index]
        values, (low, high) = arrays[key][:, column], group.clip
        values = np.where(values > (low + high) / 2, high, low) if group.binary else values.clip(low, high)
        return group.offset + group.scale * values, group.mode or self._spec.action[index].mode

    def _require_convertible(self, index: int, group: ActionGroup) -> None:
        channel = self._spec.action[index]
        alike = group.mode in (None, channel.mode) or (group.mode, channel.mode) == ("velocity", "delta")
        if not alike and any(channel.name in turn.actions for turn in self._spec.orientations):
            raise InputError(
                f"{channel.name} is part of an orientation, so its mode stays {channel.mode}, "
                f"and cannot be {group.mode}"
            )


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _group[G: Group](kind: type[G], item: Any, place: str) -> G:
    return read_options(
        kind, item if isinstance(item, dict) else {"channels": item}, f"key of {place}", place
    )


def _indices(group: Group, names: Sequence[str], noun: str) -> list[int]:
    indices: list[int] = []
    for text in _listed(group.channels):
        ends = [text] if text in names else text.split(":", 1)
        for end in ends:
            if end not in names:
                raise unknown(noun, end, names)
        first, last = names.index(ends[0]), names.index(ends[-1])
        if first > last:
            raise InputError(f"the slice {text!r} runs backwards; the order is {', '.join(names)}")
        indices += range(first, last + 1)
    return indices
