"""The robot as the policy sees it: with the recipe's camera names and crops, and the given instruction."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import cv2
import msgspec
import numpy as np

from robot_rl.actor.watchdog import Watchdog
from robot_rl.core.errors import InputError, unknown
from robot_rl.core.protocols import Guarded, Limited, Resting, Robot
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Array, Observation

type Crops = dict[str, tuple[int, int, int, int]]


class CamerasConfig(msgspec.Struct, frozen=True):
    """The recipe's `[cameras]` section: each camera's name and crop, and the folder of reference images."""

    crops: Crops = {}
    references: str = ""
    names: dict[str, str] = {}
    """From a driver's name for a camera to the one that crops, references, recordings and policies use."""


def cropped_spec(spec: RobotSpec, crops: Crops, names: Mapping[str, str] | None = None) -> RobotSpec:
    """A crop is scaled back to its camera's size. The spec states it, so a bundle is tied to it."""
    cameras = _renamed(spec, names or {})
    for name, (left, top, right, bottom) in crops.items():
        if name not in cameras:
            raise unknown("camera in cameras.crops", name, cameras)
        camera = cameras[name]
        if camera.crop:
            raise InputError(f"the robot crops its {name} camera itself; take it out of cameras.crops")
        if not (0 <= left < right <= camera.width and 0 <= top < bottom <= camera.height):
            raise InputError(
                f"cameras.crops.{name} must be left, top, right and bottom within "
                f"{camera.width} by {camera.height}, not {[left, top, right, bottom]}"
            )
        cameras[name] = msgspec.structs.replace(camera, crop=(left, top, right, bottom))
    return msgspec.structs.replace(spec, cameras=tuple(cameras.values()))


def _renamed(spec: RobotSpec, names: Mapping[str, str]) -> dict[str, Camera]:
    """Cameras that swap names also swap places, so that a bundle fits again after its cables were crossed."""
    places = {camera.name: place for place, camera in enumerate(spec.cameras)}
    for name in names.keys() - places.keys():
        raise unknown("camera in cameras.names", name, places)
    cameras: dict[str, Camera] = {}
    for camera in sorted(spec.cameras, key=lambda c: places.get(names.get(c.name, c.name), places[c.name])):
        name = names.get(camera.name, camera.name)
        if camera.name in names and not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
            raise InputError(f"a camera's name is up to 64 letters, digits, _ and -, not {name!r}")
        if name in cameras:
            raise InputError(f"cameras.names leaves two cameras with the name {name!r}")
        cameras[name] = msgspec.structs.replace(camera, name=name)
    return cameras


class CroppedRobot:
    """A `Robot` around another."""

    def __init__(
        self,
        robot: Robot,
        crops: Crops,
        watchdog: Watchdog | None = None,
        names: Mapping[str, str] | None = None,
    ) -> None:
        self._watchdog, self._names = watchdog, names or {}
        self._robot, self._crops, self.spec = robot, crops, cropped_spec(robot.spec, crops, names)
        self.instruction = ""
        """If set, it stands for the robot's own."""
        if isinstance(robot, Resting):
            self.rest = robot.rest
        if isinstance(robot, Limited):
            self.limit = robot.limit
        if isinstance(robot, Guarded):
            self.guarded_reset = robot.guarded_reset

    def reset(self, seed: int) -> None:
        self._robot.reset(seed)

    def observe(self) -> Observation:
        with self._watching("observe"):
            seen = self._robot.observe()
        images = {self._names.get(name, name): image for name, image in seen.images.items()}
        for name in self._crops.keys() & images.keys():
            if getattr(images[name], "dtype", None) != np.uint8 or images[name].ndim != 3:
                continue  # The health check names it.
            images[name] = _enlarged(images[name], *self._crops[name])
        return replace(seen, images=images, instruction=self.instruction or seen.instruction)

    def command(self, action: Array) -> None:
        with self._watching("command"):
            self._robot.command(action)

    def close(self) -> None:
        self._robot.close()

    def _watching(self, call: str) -> AbstractContextManager[None]:
        return self._watchdog.watching(call) if self._watchdog else nullcontext()


def _enlarged(image: Array, left: int, top: int, right: int, bottom: int) -> Array:
    """The box, scaled bilinearly to the image's size."""
    height, width = image.shape[:2]
    x, y = (right - left) / width, (bottom - top) / height
    source = np.array([[x, 0, left + (x - 1) / 2], [0, y, top + (y - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, source, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
