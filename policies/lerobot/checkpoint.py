"""From what a person calls a LeRobot checkpoint to a bundle's part. LeRobot itself is not imported."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import httpx
import msgspec
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError

from robot_rl.core.errors import InputError
from robot_rl.data.bundle import Bundle, FolderPart
from robot_rl.data.hub import lerobot_home
from robot_rl.data.lerobot.info import ACTION, STATE, read_info

KIND = "lerobot"
_PREFIX = "lerobot:"
_CONFIG = "config.json"
_PLACES = (".", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model")


class Names(msgspec.Struct, frozen=True):
    """Which of the robot's cameras and channels the policy's inputs and outputs are."""

    cameras: dict[str, str] = {}
    """The robot's camera for each of the policy's, which is named without `observation.images.`."""
    state: tuple[str, ...] = ()
    """The robot's state channels in the policy's order. Some may be left out."""
    action: tuple[str, ...] = ()
    """All of the robot's action channels, in the policy's order."""


class TrainingSet(msgspec.Struct, frozen=True):
    """What the checkpoint's dataset says of itself."""

    fps: float
    state: tuple[str, ...]
    action: tuple[str, ...]


class LeRobotSettings(Names, frozen=True):
    """The config of a part of this kind."""

    trained_delay: Annotated[int, msgspec.Meta(ge=0)] = 0
    dataset: TrainingSet | None = None


def is_checkpoint(source: str) -> bool:
    return source.startswith(_PREFIX) or _policy_folder(Path(source)) is not None


def lerobot_part(source: str, names: Names) -> FolderPart:
    folder = locate_checkpoint(source.removeprefix(_PREFIX), hub=source.startswith(_PREFIX))
    config = msgspec.to_builtins(names) | {"trained_delay": 0}
    # Kept in the part, so that a host without the dataset puts the channels in the same order.
    if dataset := _training_set(folder):
        config["dataset"] = msgspec.to_builtins(dataset)
    return FolderPart(KIND, config, folder)


def require_names(bundle: Bundle) -> None:
    """Refuse a checkpoint that leaves the order of its actions to be guessed, as a real robot must."""
    if "vla" not in bundle.parts or bundle.kind("vla") != KIND:
        return
    part, settings = bundle.folder_part("vla", KIND, LeRobotSettings)
    own = _table(part.folder / _CONFIG).get("action_feature_names")
    if not (settings.action or own or (settings.dataset and settings.dataset.action)):
        order = json.dumps([channel.name for channel in bundle.spec.action])
        raise InputError(
            "the checkpoint does not name its actions, and its dataset is not on this machine; set "
            f"lerobot.action to the robot's channels in the policy's order, such as {order}"
        )


def locate_checkpoint(name: str, *, hub: bool, revision: str | None = None) -> Path:
    """A folder comes first, then the hub if that is allowed."""
    if folder := _policy_folder(Path(name)):
        return folder
    if not hub or Path(name).is_absolute():
        raise InputError(f"{name} is not a LeRobot checkpoint: it has no {_CONFIG} of a policy")
    # The description goes first, so that a repository of another kind is not downloaded whole.
    if not _policy_folder(_download(name, revision, [_CONFIG])):
        raise InputError(f"{name} on the hub is not a LeRobot checkpoint: it has no {_CONFIG} of a policy")
    return _download(name, revision, ["*.json", "*.safetensors"])


def _policy_folder(root: Path) -> Path | None:
    for place in _PLACES:
        folder = Path(os.path.expanduser(root), place)  # noqa: PTH111  Path's raises for an unknown user.
        if {"type", "input_features"} <= _table(folder / _CONFIG).keys():
            return folder.resolve()  # A training that is still running moves the link `last`.
    return None


def _table(path: Path) -> dict[str, Any]:
    try:
        table = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return table if isinstance(table, dict) else {}


def _download(name: str, revision: str | None, patterns: list[str]) -> Path:
    skipped = ["checkpoints/*", "training_state/*"]
    try:
        folder = snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=skipped)
    except (OSError, httpx.HTTPError, HFValidationError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"the hub gave no LeRobot checkpoint {name!r}: {cause}") from error
    return Path(folder).absolute()


def _training_set(folder: Path) -> TrainingSet | None:
    dataset = _table(folder / "train_config.json").get("dataset")
    if not isinstance(dataset, dict):
        return None
    root = Path(str(dataset.get("root") or lerobot_home() / str(dataset.get("repo_id"))))
    try:
        info = read_info(root / str(dataset.get("subfolder") or ""))
    except InputError:
        return None
    names = {key: tuple(feature.channels or ()) for key, feature in info.features.items()}
    return TrainingSet(info.fps, names.get(STATE, ()), names.get(ACTION, ()))
