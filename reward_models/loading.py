"""Reward models to and from bundles."""

from pathlib import Path
from typing import Literal

import msgspec

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import RewardModel
from robot_rl.data.bundle import Bundle, Part
from robot_rl.reward_models.backbone import ENCODER
from robot_rl.reward_models.one_shot import OneShot
from robot_rl.reward_models.progress import ProgressModel

_KIND = "reward_model"


class Settings(msgspec.Struct, frozen=True):
    model: Literal["progress", "one_shot"]
    backbone: str
    trained_on: tuple[str, ...] = ()
    """Fingerprints of the episodes that `reward train` used."""


def reward_part(model: RewardModel, **settings: object) -> Part:
    return Part(_KIND, model.settings | settings, model.weights())


def settings_of(bundle: Bundle) -> Settings:
    return bundle.part("reward", _KIND, Settings)[1]


def reward_of(bundle: Bundle) -> RewardModel:
    part, settings = bundle.part("reward", _KIND, Settings)
    model = (OneShot if settings.model == "one_shot" else ProgressModel)(bundle, settings.backbone)
    model.load_weights(part.weights)
    return model


def load_reward(bundle: Bundle, folder: str) -> RewardModel:
    """For a recipe: start from the reward model in `folder`, on the robot that `bundle` describes."""
    trained = Bundle.load(Path(folder))
    has, resized = (
        {camera.name: camera for camera in bundle.spec.cameras},
        settings_of(trained).backbone != ENCODER,
    )
    for camera in trained.spec.cameras:
        if camera.name not in has or not (resized or camera == has[camera.name]):
            raise InputError(
                f"the reward model in {folder} needs {camera}; the robot has {list(has.values())}"
            )
    return reward_of(trained)
