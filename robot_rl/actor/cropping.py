"""The robot as the policy sees it: with the recipe's crops, and the operator's instruction."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import cv2
import msgspec
import numpy as np

from robot_rl.actor.watchdog import Watchdog
from robot_rl.core.errors import InputError, unknown
from robot_rl.core.protocols import Guarded, Limited, Resting, Robot
from robot_rl.core.spec import RobotSpec
from robot_rl.core.types import Array, Observation

type Crops = dict[str, tuple[int, int, int, int]]


class CamerasConfig(msgspec.Struct, frozen=True):
    """The recipe's `[cameras]` section: each camera's crop, and the folder of reference images."""

    crops: Crops = {}
    references: str = ""


def cropped_spec(spec: RobotSpec, crops: Crops) -> RobotSpec:
    """A crop is scaled back to its camera's size. The spec states it, so a bundle is tied to it."""
    cameras = {camera.name: camera for camera in spec.cameras}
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


class CroppedRobot:
    """A `Robot` around another."""

    def __init__(self, robot: Robot, crops: Crops, watchdog: Watchdog | None = None) -> None:
        self._watchdog = watchdog
        self._robot, self._crops, self.spec = robot, crops, cropped_spec(robot.spec, crops)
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
        images = dict(seen.images)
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
