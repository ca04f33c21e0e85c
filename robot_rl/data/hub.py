"""From what a person calls a LeRobot dataset or a model to its place on this machine."""

import os
import re
from pathlib import Path

import httpx
from huggingface_hub import constants, hf_hub_download, snapshot_download
from huggingface_hub.errors import HFValidationError

from robot_rl.core.errors import InputError
from robot_rl.data.lerobot.info import INFO

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def lerobot_home() -> Path:
    """Where LeRobot records datasets."""
    return Path(os.environ.get("HF_LEROBOT_HOME", Path(constants.HF_HOME, "lerobot"))).expanduser()


def locate_dataset(source: str) -> Path:
    """A folder comes first, then what LeRobot recorded here under that id, then the hub."""
    folder = Path(source).expanduser().absolute()
    if (folder / INFO).is_file():
        return folder
    if folder.exists():
        raise InputError(f"{source} is not a run or a LeRobot dataset: it has no episodes.sqlite or {INFO}")
    if not _HUB_ID.fullmatch(source):
        raise InputError(f"there is no folder {source}")
    home = lerobot_home()
    if (home / source / INFO).is_file():
        return (home / source).absolute()
    # The description goes first, so that a repository of another kind is not downloaded whole.
    if not (_download(source, INFO) / INFO).is_file():
        raise InputError(f"{source} on the hub is not a LeRobot dataset: it has no {INFO}")
    return _download(source, None)


def locate_model(source: str, file: str) -> Path:
    """One file of a model, from a folder or else from the hub."""
    folder = Path(source).expanduser()
    if (folder / file).is_file():
        return folder / file
    if folder.exists() or not _HUB_ID.fullmatch(source):
        raise InputError(f"there is no file {folder / file}")
    try:
        return Path(hf_hub_download(source, file))
    except (OSError, httpx.HTTPError, HFValidationError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"there is no folder {source}, and the hub gave no such model: {cause}") from error


def _download(name: str, only: str | None) -> Path:
    try:
        return Path(snapshot_download(name, repo_type="dataset", allow_patterns=only)).absolute()
    except (OSError, httpx.HTTPError, HFValidationError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"there is no folder {name}, and the hub gave no such dataset: {cause}") from error
