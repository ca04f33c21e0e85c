"""LeRobot's teleoperators and robots, opened without prompts and made to raise when they are unplugged."""

import copy
import dataclasses
import importlib
import inspect
import logging
import pkgutil
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from robot_rl.core.errors import InputError, needs_lerobot, unknown

type Sample = tuple[dict[str, Any], dict[str, bool] | None]
"""An action, and the events of a teleoperator that has an intervention button."""

UNITS = {
    "degrees": ("deg", (-180.0, 180.0)),
    "range_m100_100": ("% of half travel", (-100.0, 100.0)),
    "range_0_100": ("% of travel", (0.0, 100.0)),
}
"""By LeRobot's `MotorNormMode`, with the widest range."""
_RELAX = "disable_torque_on_disconnect"
_LEAST_TRAVEL = 100
"""Counts of a serial servo, about 9°."""
_RATES = (".vel", ".torque", ".vx", ".vy", ".vtheta")
"""Actions that are sent as zero. A hold repeats the last command, which would keep a base rolling."""
_ADDRESSES = {"port", "ip_address", "remote_ip", "robot_ip", "sdk_url"}
"""LeRobot has defaults for some of these. Here the recipe must say which machine is meant."""
_REFUSED = {
    ("teleoperator", "phone"): "calibrates interactively each time it connects; choose another",
    ("teleoperator", "composite"): "adds a mobile base, which is never driven; name its arm as the type",
    ("robot", "sim"): "moves only when it is commanded, and this driver reads and writes on its own clock",
} | {
    ("robot", kind): "may start its controller on connecting, before any reset"
    for kind in ("unitree_g1", "yam_follower", "bi_yam_follower")
}


class _Configured:
    def __init__(
        self, role: Literal["teleoperator", "robot"], kind: str, fields: Mapping[str, Any], own: Iterable[str]
    ) -> None:
        """`own` are the caller's options, which a misspelt field may have been meant as."""
        if cause := _REFUSED.get((role, kind)):
            raise InputError(f"LeRobot's {kind} {cause}")
        with needs_lerobot(f"this {role}"):
            import draccus

            package = importlib.import_module(f"lerobot.{role}s")
        config = _config_class(package, role, kind)
        accepted = [field.name for field in dataclasses.fields(config)]
        for name in fields.keys() - accepted:
            raise unknown(f"option of {kind}", name, [*accepted, *own])
        for name in _ADDRESSES.intersection(accepted) - fields.keys():
            raise InputError(f"{kind} needs the option {name}")
        # Some robots come with cameras by index. A recipe's own cameras take their place.
        cameras: dict[str, Any] = {"cameras": {}} if "cameras" in accepted else {}
        try:
            self._config = draccus.decode(config, {**cameras, **fields})
        except Exception as error:  # Decoding runs the config's own checks.
            raise InputError(f"the options of {kind}: {' '.join(str(error).split())}") from error
        self._make = getattr(package, f"make_{role}_from_config")
        self._flags = shlex.join(
            _flags("--robot" if role == "robot" else "--teleop", {"type": kind, **fields})
        )
        self._kind = kind

    def _connect(self, device: Any) -> None:
        if "calibrate" not in inspect.signature(device.connect).parameters:
            device.connect()
        else:
            device.connect(calibrate=False)
            if not device.is_calibrated:
                raise InputError(f"{self._kind} is not calibrated; run: lerobot-calibrate {self._flags}")
        for prefix, arm in _arms(device).items():
            for name, travel in arm.bus.calibration.items() if _is_serial(arm) else ():
                if travel.range_max - travel.range_min < _LEAST_TRAVEL:
                    raise InputError(
                        f"{prefix}{name} of {self._kind} was not moved through its range when it was "
                        f"calibrated; run: lerobot-calibrate {self._flags}"
                    )


class LeRobotDevice(_Configured):
    """Opens one of LeRobot's teleoperators by its type, and samples its action and buttons."""

    def __init__(self, kind: str, fields: Mapping[str, Any]) -> None:
        super().__init__("teleoperator", kind, fields, ["names", "scale", "offset", "speed"])
        self.modes: dict[str, str] = {}
        """LeRobot's `MotorNormMode` by joint, once it has connected."""

    @contextmanager
    def connected(self) -> Iterator[Callable[[], Sample]]:
        device = self._make(self._config)
        try:
            with _logged_errors_raise():
                self._connect(device)
                if not device.is_connected:
                    raise InputError(f"{self._kind} did not connect; LeRobot's keyboards need an X11 desktop")
                self.modes = _modes(device)
                yield lambda: _sample(device)
        finally:
            _disconnect(device)


class LeRobotFollower(_Configured):
    """Knows the joints of one of LeRobot's robots, and connects to it without moving it."""

    def __init__(self, kind: str, fields: Mapping[str, Any], own: Iterable[str]) -> None:
        """Builds LeRobot's class to learn its joints, and opens nothing."""
        super().__init__("robot", kind, fields, own)
        with TemporaryDirectory() as folder:  # The description must not depend on a calibration file.
            try:
                device = self._make(dataclasses.replace(self._config, calibration_dir=Path(folder)))
            except (ImportError, ValueError) as error:
                raise InputError(f"{kind}: {' '.join(str(error).split())}") from error
        self.name: str = device.name
        self.relaxes = _asks_to_relax(fields)
        """Whether the recipe itself asks for the torque to go off at the end, as LeRobot's default does."""
        modes = _modes(device)
        for arm in _arms(device).values():
            if getattr(getattr(arm, "config", None), "max_relative_target", None) is not None:
                raise InputError("max_relative_target would alter commands after their record; use max_step")
        if kind == "omx_follower" and "joint_limits" in fields:
            raise InputError("joint_limits would alter commands after their record; use limits")
        keys = list(device.action_features)
        names = [key.removesuffix(".pos") for key in keys if key.endswith(".pos")]
        self.joints: dict[str, str] = {name: modes.get(name, "") for name in names}
        """LeRobot's `MotorNormMode` by joint, or the empty string where it states none."""
        self._still = {key: 0.0 for key in keys if key.endswith(_RATES)}
        others = [key for key in keys if not key.endswith((".pos", *_RATES))]
        if others or not self.joints:
            raise InputError(
                f"only joint positions can be held, and {kind} takes {', '.join(others or keys)}"
            )

    @contextmanager
    def connected(self) -> Iterator["Connection"]:
        """Torque is left as it is found, on the way in and on the way out, unless the caller asks."""
        device = self._make(copy.deepcopy(self._config))
        try:
            connection = Connection(device, list(self.joints), self._still)
            for arm in _arms(device).values():  # `connect` calls it, and it switches the torque off and on.
                arm.configure = lambda: None
            self._connect(device)
            for arm in _arms(device).values():
                del arm.configure
            yield connection
        finally:
            _disconnect(device)


class Connection:
    """A robot's joints, by name. Every method may block on the bus, and raises if that is lost."""

    def __init__(self, device: Any, joints: list[str], still: Mapping[str, float]) -> None:
        self._device, self._joints, self._still = device, joints, still
        configs = [getattr(arm, "config", None) for arm in _arms(device).values()]
        self._relaxing: list[Any] = [c for c in configs if getattr(c, _RELAX, False)]
        self.relax_on_leaving(False)

    def read(self) -> dict[str, float]:
        observation = self._device.get_observation()
        return {name: float(observation[f"{name}.pos"]) for name in self._joints}

    def write(self, goal: Mapping[str, float]) -> None:
        self._device.send_action({**{f"{name}.pos": goal[name] for name in self._joints}, **self._still})

    def engage(self) -> dict[str, float] | None:
        """Switch the torque on, where the joints are. Returns that pose if they lay there without torque."""
        arms, found = list(_arms(self._device).values()), self.read()
        if not all(map(_is_serial, arms)):
            self._device.configure()
            return None
        torques = [list(arm.bus.sync_read("Torque_Enable", normalize=False).values()) for arm in arms]
        self.write(found)  # A serial servo keeps its last goal, and would leap there.
        for arm, on in zip(arms, torques, strict=True):
            # Configuring takes the torque off for a moment, and an arm that holds itself up would drop.
            arm.bus.enable_torque() if any(on) else arm.configure()
        return None if any(map(any, torques)) else found

    def relax_on_leaving(self, relax: bool) -> None:
        """It has no effect where the recipe says that the torque stays on."""
        for config in self._relaxing:
            config.disable_torque_on_disconnect = relax


def _config_class(package: Any, role: str, kind: str) -> Any:
    known = getattr(package, f"{role.title()}Config").get_known_choices
    # A type is registered by importing it. Some packages load SDKs, so the likely one comes first.
    names = [module.name for module in pkgutil.iter_modules(package.__path__) if module.ispkg]
    for name in sorted(names, key=lambda name: not kind.startswith(name[:2])):
        if kind not in known():
            with suppress(ImportError):
                importlib.import_module(f"{package.__name__}.{name}")
    if kind not in known():
        importlib.import_module("lerobot.utils.import_utils").register_third_party_plugins()
    if kind not in known():
        raise unknown(f"LeRobot {role} type", kind, known())
    return known()[kind]


def _arms(device: Any) -> dict[str, Any]:
    """By the prefix of their joints."""
    if hasattr(device, "left_arm") and hasattr(device, "right_arm"):
        return {"left_": device.left_arm, "right_": device.right_arm}
    return {"": device}


def _modes(device: Any) -> dict[str, str]:
    return {
        prefix + name: motor.norm_mode.value
        for prefix, arm in _arms(device).items()
        for name, motor in getattr(getattr(arm, "bus", None), "motors", {}).items()
    }


def _is_serial(arm: Any) -> bool:
    from lerobot.motors import SerialMotorsBus

    return isinstance(getattr(arm, "bus", None), SerialMotorsBus)


def _asks_to_relax(fields: Mapping[str, Any]) -> bool:
    return fields.get(_RELAX) is True or any(
        _asks_to_relax(v) for v in fields.values() if isinstance(v, Mapping)
    )


def _flags(prefix: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [flag for name, inner in value.items() for flag in _flags(f"{prefix}.{name}", inner)]
    return [f"{prefix}={str(value).lower() if isinstance(value, bool) else value}"]


def _sample(device: Any) -> Sample:
    action, events = device.get_action(), None
    if hasattr(device, "get_teleop_events"):
        # The keyboard forgets its keys when asked for events, and Shift and Ctrl do not repeat.
        pressed = getattr(device, "current_pressed", {})
        held = {key: True for key, down in pressed.items() if down and not isinstance(key, str)}
        events = {getattr(key, "value", key): bool(on) for key, on in device.get_teleop_events().items()}
        pressed.update(held)
    return action, events


@contextmanager
def _logged_errors_raise() -> Iterator[None]:
    """The gamepads and the reBot leader only log a failed read, and go on as if at rest."""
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
