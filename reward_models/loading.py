"""Reward models to and from bundles."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from robot_rl.core.errors import InputError
from robot_rl.core.protocols import RewardModel
from robot_rl.core.spec import RobotSpec
from robot_rl.data.bundle import Bundle, Part
from robot_rl.policies.parts import FITTED
from robot_rl.reward_models.backbones.base import ENCODER
from robot_rl.reward_models.one_shot import OneShot
from robot_rl.reward_models.progress import ProgressModel

_KIND = "reward_model"


class RewardSettings(msgspec.Struct, frozen=True):
    """What a bundle stores beside a reward model's weights, so that the model can be built again."""

    model: Literal["progress", "one_shot"]
    backbone: str
    cameras: tuple[str, ...]
    trained_on: tuple[str, ...] = ()
    """Fingerprints of the episodes that it was fitted to."""


def reward_part(model: RewardModel, **settings: object) -> Part:
    return Part(_KIND, model.settings | settings, model.weights())


def settings_of(bundle: Bundle) -> RewardSettings:
    return bundle.part("reward", _KIND, RewardSettings)[1]


def reward_of(bundle: Bundle, device: str = "auto") -> RewardModel:
    part, settings = bundle.part("reward", _KIND, RewardSettings)
    backbone = Bundle(
        spec_of(bundle), {name: p for name, p in bundle.parts.items() if name == settings.backbone}
    )
    kind = OneShot if settings.model == "one_shot" else ProgressModel
    model = kind(backbone, settings.backbone, device=device)
    model.load_weights(part.weights)
    return model


def spec_of(bundle: Bundle) -> RobotSpec:
    """The bundle's robot, with only the cameras that its reward model looks through, in that order."""
    return _through(bundle.spec, settings_of(bundle).cameras)


def load_reward(bundle: Bundle, folder: str, device: str = "auto") -> RewardModel:
    """For a recipe: start from the reward model in `folder`, on the robot that `bundle` describes."""
    trained = Bundle.load(Path(folder))
    settings = settings_of(trained)
    _through(bundle.spec, settings.cameras)
    name = settings.backbone
    if (
        name in (ENCODER, FITTED)
        and len({b.parts[name].version if name in b.parts else "" for b in (trained, bundle)}) > 1
    ):
        raise InputError(f"the reward model in {folder} was trained on another encoder than the bundle's")
    return reward_of(trained, device)


def _through(spec: RobotSpec, cameras: Sequence[str]) -> RobotSpec:
    has = {camera.name: camera for camera in spec.cameras}
    for name in set(cameras) - has.keys():
        raise InputError(f"the reward model needs the camera {name!r}; the robot has {', '.join(has)}")
    return msgspec.structs.replace(spec, cameras=tuple(has[name] for name in cameras))
