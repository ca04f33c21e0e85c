"""One of LeRobot's teleoperators, opened without prompts and made to raise when it is unplugged."""

import dataclasses
import importlib
import inspect
import logging
import pkgutil
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from robot_rl.core.errors import InputError, needs_lerobot, unknown

type Sample = tuple[dict[str, Any], dict[str, bool] | None]
"""An action, and the events of a teleoperator that has an intervention button."""


class LeRobotDevice:
    def __init__(self, kind: str, fields: Mapping[str, Any]) -> None:
        with needs_lerobot("this teleoperator"):
            import draccus
            from lerobot import teleoperators
            from lerobot.utils.import_utils import register_third_party_plugins
        if kind == "phone":
            raise InputError("LeRobot's phone calibrates interactively each time it connects; choose another")
        known = teleoperators.TeleoperatorConfig.get_known_choices
        # A type is registered by importing it. Some packages load SDKs, so the likely one comes first.
        packages = [module.name for module in pkgutil.iter_modules(teleoperators.__path__) if module.ispkg]
        for package in sorted(packages, key=lambda package: not kind.startswith(package[:2])):
            if kind not in known():
                with suppress(ImportError):
                    importlib.import_module(f"lerobot.teleoperators.{package}")
        if kind not in known():
            register_third_party_plugins()
        if kind not in known():
            raise unknown("LeRobot teleoperator type", kind, known())
        accepted = [field.name for field in dataclasses.fields(known()[kind])]
        for name in fields.keys() - accepted:
            raise unknown(f"option of {kind}", name, [*accepted, "names", "scale", "offset", "speed"])
        for name in {"port", "ip_address"}.intersection(accepted) - fields.keys():
            raise InputError(f"{kind} needs the option {name}")
        try:
            self._config = draccus.decode(known()[kind], dict(fields))
        except Exception as error:  # Decoding runs the config's own checks.
            raise InputError(f"the options of {kind}: {' '.join(str(error).split())}") from error
        self._make = teleoperators.make_teleoperator_from_config
        self._flags = shlex.join(_flags("--teleop", {"type": kind, **fields}))
        self._kind = kind

    @contextmanager
    def connected(self) -> Iterator[Callable[[], Sample]]:
        device = self._make(self._config)
        try:
            with _logged_errors_raise():
                self._connect(device)
                pads = _pads(device)
                yield lambda: _sample(device, pads)
        finally:
            _disconnect(device)

    def _connect(self, device: Any) -> None:
        if "calibrate" not in inspect.signature(device.connect).parameters:
            device.connect()
        else:
            device.connect(calibrate=False)
            if not device.is_calibrated:
                raise InputError(f"{self._kind} is not calibrated; run: lerobot-calibrate {self._flags}")
        if not device.is_connected:
            raise InputError(f"{self._kind} did not connect; LeRobot's keyboards need an X11 desktop")


def _flags(prefix: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [flag for name, inner in value.items() for flag in _flags(f"{prefix}.{name}", inner)]
    return [f"{prefix}={str(value).lower() if isinstance(value, bool) else value}"]


def _sample(device: Any, pads: int) -> Sample:
    action, events = device.get_action(), None
    if hasattr(device, "get_teleop_events"):
        # The keyboard forgets its keys when asked for events, and Shift and Ctrl do not repeat.
        pressed = getattr(device, "current_pressed", {})
        held = {key: True for key, down in pressed.items() if down and not isinstance(key, str)}
        events = {getattr(key, "value", key): bool(on) for key, on in device.get_teleop_events().items()}
        pressed.update(held)
    # An unplugged pad reads as one whose button was let go, which would hand back to the policy.
    if _pads(device) < pads:
        raise ConnectionError("the gamepad was unplugged")
    return action, events


def _pads(device: Any) -> int:
    if getattr(getattr(device, "gamepad", None), "joystick", None) is None:
        return 0
    return importlib.import_module("pygame").joystick.get_count()


@contextmanager
def _logged_errors_raise() -> Iterator[None]:
    """The gamepads and the reBot leader only log a failed read, and repeat the last one."""
    thread = threading.get_ident()

    def screen(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR:
            raise ConnectionError(record.getMessage())
        return True

    names = [name for name in list(logging.root.manager.loggerDict) if name.startswith("lerobot.teleop")]
    loggers = [logging.root, *map(logging.getLogger, names)]
    for logger in loggers:
        logger.addFilter(screen)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(screen)


def _disconnect(device: Any) -> None:
    try:
        device.disconnect()
    except Exception:
        # An unplugged bus fails before it closes its port, and would then come back under another name.
        for arm in (device, *vars(device).values()):
            with suppress(Exception):
                arm.bus.disconnect(disable_torque=False)
