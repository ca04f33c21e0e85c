"""How a robot's cameras and channels map to a policy's features: one way for training and inference."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from robot_rl.core.errors import InputError, unknown
from robot_rl.core.fit import unit_mismatch
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array
from robot_rl.data.lerobot.info import ACTION, CAMERA_PREFIX, STATE
from robot_rl.policies.lerobot.checkpoint import LeRobotSettings, Names
from robot_rl.policies.lerobot.processors import Processors

PADDED = ("smolvla", "pi0", "pi05")
"""The types whose weights fit any cameras, and any state and action up to a size."""
_STACKED = ("diffusion", "multi_task_dit", "vqbet")
"""The types whose observations have an axis of time, even with no history."""
_RESIZING = (
    "resize_imgs_with_padding",
    "image_resolution",
    "resize_shape",
    "image_resize_shape",
    "resize_images_to",
    "image_size",
)


def camera_name(key: str) -> str:
    return key.removeprefix(CAMERA_PREFIX).removeprefix("observation.")


class FeatureMap:
    """Translates observations into a LeRobot policy's batch, and its output into the robot's actions."""

    def __init__(self, spec: RobotSpec, config: Any, processors: Processors, names: Names) -> None:
        """`names` are complete, as `resolve_names` gives them."""
        self.names = names
        keys = {camera_name(key): key for key in config.image_features}
        self.cameras = {keys[name]: camera for name, camera in names.cameras.items()}
        """The robot's camera, by feature."""
        self.inputs = [*self.cameras, *([STATE] if names.state else [])]
        # ACT wants a state in the batch even if it does not read it.
        self.state = [spec.state_index(name) for name in names.state] or [0]
        self.action = [[channel.name for channel in spec.action].index(name) for name in names.action]
        self._stacked = config.n_obs_steps > 1 or config.type in _STACKED
        self._shapes = {camera.name: (camera.height, camera.width, 3) for camera in spec.cameras}
        self._processors, self._device = processors, config.device

    def batch(
        self,
        frames: Mapping[str, Array],
        states: Array,
        instructions: Sequence[str],
        owners: Array,
        futures: Array,
        actions: Array | None,
    ) -> dict[str, Any]:
        """The model's input, with a row for each of `futures` and `actions`.

        `frames`, `states` and `instructions` are by observation, the first two then by moment.
        `owners` gives each row's observation. Everything is in the robot's order and units.
        """
        moments = slice(None) if self._stacked else -1
        # The history moves with the present state, so that the speed it shows stays true.
        shifted = futures[:, None] + (states - states[:, -1:])[owners]
        batch: dict[str, Any] = {STATE: self._floats(shifted[:, moments][..., self.state])}
        for key, camera in self.cameras.items():
            if (shape := frames[camera].shape[2:]) != self._shapes[camera]:
                raise InputError(f"camera {camera!r} gave a frame of {shape}, not {self._shapes[camera]}")
            pixels = torch.tensor(frames[camera][:, moments], device=self._device).movedim(-1, -3)
            batch[key] = (pixels.contiguous() / 255)[torch.from_numpy(owners)]
        sources = self._processors.sources
        batch = {sources.get(key, key): value for key, value in batch.items()}
        batch["task"] = [instructions[owner] for owner in owners]
        if actions is not None:
            batch[ACTION] = self._floats(actions[..., self.action])
        self._processors.before.reset()
        return self._processors.before(batch)

    def require_statistics(self, spec: RobotSpec) -> None:
        """They must be there, and be in the robot's units."""
        self._processors.require_statistics(self.inputs)
        states = self._spanned(STATE, self.state, len(spec.state)) if self.names.state else None
        actions = None if self._processors.relative else self._spanned(ACTION, self.action, len(spec.action))
        if cause := unit_mismatch(spec, states, actions):
            raise InputError(f"its statistics are in other units: its {cause}")

    def _spanned(self, key: str, columns: list[int], size: int) -> Array:
        """The lowest and highest values that it was trained on, in the robot's order."""
        found = {
            name: np.ravel(v)[: len(columns)] for name, v in self._processors.statistics.get(key, {}).items()
        }
        rows = np.full((2, size), np.nan)
        if ends := next((e for e in (("min", "max"), ("q01", "q99")) if set(e) <= found.keys()), None):
            rows[:, columns] = [found[end] for end in ends]
        elif {"mean", "std"} <= found.keys():
            rows[:, columns] = found["mean"] + np.outer([-1.5, 1.5], found["std"])
        return rows

    def commands(self, chunks: torch.Tensor) -> Array:
        """The model's output for the last `batch`, in the robot's order and units."""
        self._processors.after.reset()
        actions = self._processors.after(chunks.float()).float().cpu().numpy()
        return np.ascontiguousarray(actions[..., np.argsort(self.action)])

    def _floats(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)


def resolve_names(spec: RobotSpec, config: Any, processors: Processors, settings: LeRobotSettings) -> Names:
    """Every name in full, or an error that says where the checkpoint does not fit the robot."""
    for key in config.input_features:
        if key != STATE and key not in config.image_features:
            raise InputError(f"it takes {key}, and a robot gives only cameras and {STATE}")
    cameras = _cameras(spec, config, processors, settings.cameras)
    dataset = settings.dataset
    known = getattr(config, "action_feature_names", None) or (dataset.action if dataset else ())
    measured = {channel.name: channel.measured for channel in spec.action}
    size = _size(config, processors, ACTION)
    if size != len(measured):
        raise InputError(f"its {ACTION} has {size} numbers, and the robot's has {len(measured)}")
    action = _channels("action", size, list(measured), settings.action, known)
    state: tuple[str, ...] = ()
    if STATE in config.input_features:
        channels = [channel.name for channel in spec.state]
        if sorted(channels) == sorted(measured.values()) and action != tuple(measured):
            channels = [measured[name] for name in action]  # LeRobot's robots list both in one order.
        size = _size(config, processors, STATE)
        state = _channels("state", size, channels, settings.state, dataset.state if dataset else ())
    return Names(cameras, state, action)


def _size(config: Any, processors: Processors, key: str) -> int:
    (size,) = (config.input_features | config.output_features)[key].shape
    found = processors.statistics.get(key, {})
    sizes = {np.size(found[name]) for name in ("mean", "std", "min", "max", "q01", "q99") if name in found}
    if key == STATE and config.type in PADDED and len(sizes) == 1:
        return sizes.pop()  # lerobot-train leaves the base model's size in the config.
    if sizes - {size, getattr(config, f"max_{key.rpartition('.')[2]}_dim", size)}:
        raise InputError(f"its {key} has {size} numbers, and its statistics have {max(sizes - {size})}")
    return size


def _channels(
    field: str, size: int, robot: Sequence[str], given: Sequence[str], known: Sequence[str]
) -> tuple[str, ...]:
    """`given` is the user's order, and `known` the checkpoint's, whose names may mean nothing here."""
    remedy = f"set lerobot.{field} to the robot's channels in the policy's order"
    known = [name if name in robot else name.removesuffix(".pos") for name in known]
    names, origin = (given, f"lerobot.{field}") if given else (known, f"the checkpoint's {field}")
    if not given and not set(known) & set(robot):
        if size != len(robot):
            raise InputError(f"its {field} has {size} numbers, and the robot's has {len(robot)}; {remedy}")
        if known:
            raise InputError(
                f"it calls its {field} {', '.join(known)}, and the robot has {', '.join(robot)}; {remedy}"
            )
        return tuple(robot)
    for name in names:
        if name not in robot:
            raise InputError(f"{origin} has {name!r}, and the robot has {', '.join(robot)}; {remedy}")
        if names.count(name) > 1:
            raise InputError(f"{origin} has {name!r} twice")
    if len(names) != size:
        raise InputError(
            f"{origin} has {len(names)} names, and the policy's {field} {size} numbers; {remedy}"
        )
    return tuple(names)


def _cameras(
    spec: RobotSpec, config: Any, processors: Processors, given: Mapping[str, str]
) -> dict[str, str]:
    robot, sources = {camera.name: camera for camera in spec.cameras}, processors.sources
    keys = {camera_name(key): key for key in config.image_features if ".empty_camera_" not in key}
    for name, camera in given.items():
        if name not in keys:
            raise unknown("policy camera in lerobot.cameras", name, keys)
        if camera not in robot:
            raise unknown("robot camera in lerobot.cameras", camera, robot)
    needed = list(keys)
    if config.type in PADDED:
        # A base model's spare cameras stay in the config. The statistics tell which were trained with.
        seen = [name for name, key in keys.items() if key in sources or key in processors.statistics]
        needed = [name for name in keys if name in seen or name in given] or needed
    cameras = {}
    for name in needed:
        key = keys[name]
        recorded = camera_name(sources.get(key, key))
        camera = given.get(name, recorded if recorded in robot else name)
        if camera not in robot:
            raise InputError(
                f"it takes the camera {name!r}, and the robot has {', '.join(robot) or 'none'}; "
                f'set lerobot.cameras, as in {{ {name} = "{next(iter(robot), "front")}" }}'
            )
        _, height, width = config.image_features[key].shape
        found = robot[camera]
        resizes = any(getattr(config, option, None) for option in _RESIZING)
        if (found.width, found.height) != (width, height) and not resizes:
            raise InputError(
                f"it takes {key} at {width}x{height} and does not resize, "
                f"and the robot's camera {camera!r} is {found.width}x{found.height}"
            )
        if found.width < width and found.height < height:
            raise InputError(
                f"it was trained on {key} at {width}x{height}, and would get the robot's camera {camera!r} "
                f"enlarged from {found.width}x{found.height}; give the camera that size"
            )
        cameras[name] = camera
    return cameras
