"""A 3Dconnexion SpaceMouse, through pyspacemouse."""

import math
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.jogging import Jog
from robot_rl.core.protocols import Robot
from robot_rl.hardware.input_device import InputDevice, Reading, Readings, require_within

_AXES = ("x", "y", "z", "roll", "pitch", "yaw")
_BUTTONS = (("LEFT", "RIGHT"), ("MENU", "FIT"), ("BTN_1", "BTN_2"))
"""Close and open, as the models name them."""
_BACKLOG = 64
"""The reports that Linux queues for a reader."""


class SpaceMouse(InputDevice):
    """x is away from the operator, y to their left and z up: the base frame, seen from behind the robot."""

    def __init__(
        self,
        robot: Robot,
        speed: float = 1.0,
        dead_zone: float = 0.1,
        linger: float = 0.3,
        axes: Sequence[str] | None = None,
        path: str = "",
    ) -> None:
        require_within("speed", speed, 0.01, 1)
        require_within("dead_zone", dead_zone, 0.01, 0.9)
        require_within("linger", linger, 0, 10)
        jog = Jog(robot.spec, speed)
        axes = _AXES[: len(jog.axes)] if axes is None else axes
        if not isinstance(axes, list | tuple) or not 0 < len(axes) <= len(jog.axes):
            raise InputError(f"the teleop option axes must list an axis for each of {', '.join(jog.axes)}")
        choices = ["", *_AXES, *(f"-{axis}" for axis in _AXES)]
        self._mixing = np.zeros((len(axes), len(_AXES)))
        for row, axis in zip(self._mixing, axes, strict=True):
            if axis not in choices:
                raise unknown("SpaceMouse axis", str(axis), choices)
            if axis:
                row[_AXES.index(axis.removeprefix("-"))] = -1 if axis.startswith("-") else 1
        self._dead_zone, self._path = dead_zone, path
        super().__init__("the SpaceMouse", self._read, jog, math.ceil(round(linger * robot.spec.rate_hz, 6)))

    def _read(self) -> Readings:
        with closing(_open(self._path)) as mouse:
            names = mouse.info.button_names
            pair = next((pair for pair in _BUTTONS if set(pair) <= set(names)), ("", ""))
            reported = -1.0
            while True:
                state, before = mouse.read(), reported
                for _ in range(_BACKLOG):  # A read takes one report, the oldest.
                    if state.t == reported:
                        break
                    reported, state = state.t, mouse.read()
                push = self._mixing @ [state[axis] for axis in _AXES]
                push = np.sign(push) * np.clip((abs(push) - self._dead_zone) / (1 - self._dead_zone), 0, 1)
                closes, opens = (dict(zip(names, state.buttons, strict=True)).get(name, 0) for name in pair)
                # At rest it sends nothing. Off centre it keeps sending, unless its radio has dropped out,
                # and the library would then repeat the last push for ever.
                silent = push.any() and reported == before
                takeover = bool(push.any() or closes or opens)
                yield None if silent else Reading(push, takeover=takeover, grip=opens - closes)


def _open(path: str) -> Any:
    """Not `pyspacemouse.open`, which prints to stdout and cannot say which device it was denied."""
    try:
        import easyhid
        import pyspacemouse

        devices = easyhid.Enumeration().find()
    except ImportError as error:
        raise InputError(
            f"the SpaceMouse needs pyspacemouse ({error}); "
            "in a checkout, run: pip install -c constraints.txt '.[spacemouse]'"
        ) from error
    except (AttributeError, OSError) as error:
        raise InputError("the SpaceMouse needs hidapi; run: apt install libhidapi-hidraw0") from error
    models = {model.hid_id: model for model in pyspacemouse.get_device_specs().values()}
    found = [device for device in devices if (device.vendor_id, device.product_id) in models]
    device = next((device for device in found if path in ("", device.path)), None)
    if device is None:
        others = ", ".join(sorted({device.path for device in found}))
        raise InputError(
            f"there is no SpaceMouse at {path}, but at {others}"
            if others
            else "no SpaceMouse is plugged in; check its cable or receiver"
        )
    model = models[device.vendor_id, device.product_id]
    mouse = pyspacemouse.SpaceMouseDevice(
        pyspacemouse.apply_axis_convention(model, pyspacemouse.AxisConvention.ROS), device
    )
    try:
        mouse.open()
    except RuntimeError as error:
        raise InputError(
            f"cannot open the SpaceMouse at {device.path}; add this udev rule and plug it in again: "
            f'KERNEL=="hidraw*", ATTRS{{idVendor}}=="{device.vendor_id:04x}", MODE="0660", GROUP="plugdev"'
        ) from error
    device.set_nonblocking(True)
    return mouse
