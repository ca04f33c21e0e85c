"""Robots for a device to drive, a camera for a robot, and a way to wait for their threads."""

from threading import Semaphore
from types import SimpleNamespace

import numpy as np

from robot_rl.core.spec import ActionChannel, RobotSpec, StateChannel
from robot_rl.core.types import Observation
from tests.waiting import until


def robot(*channels):
    """Each channel is a name, a mode and a range."""
    state = tuple(StateChannel(f"at_{name}", "u", -9, 9) for name, *_ in channels)
    action = tuple(ActionChannel(name, "u", *limits, mode, f"at_{name}") for name, mode, limits in channels)
    return SimpleNamespace(spec=RobotSpec("bench", 10, "base", state, action, ()))


def cartesian(names=("dx", "dy", "dz")):
    return robot(*((name, "delta", (-1, 1)) for name in names), ("gripper", "absolute", (0, 2)))


def at(*state):
    return Observation({}, np.array(state, np.float32), "go", 0.0)


def poll_until(teleop, observation, wanted):
    return until(lambda: wanted(given := teleop.poll(observation)) and given)


class Webcam:
    """A lossless film that OpenCV decodes in a camera's place, one frame each time it is told to."""

    def __init__(self, path, pictures):
        import cv2

        self.path, self.settings, self.stamp, self.opens, self.captures = path, [], None, 0, 0
        self._film, self._frames, self._given, self._waits = path.with_suffix(".avi"), Semaphore(1), 1, 0
        film = cv2.VideoWriter(str(self._film), cv2.VideoWriter.fourcc(*"FFV1"), 30, pictures[0].shape[1::-1])
        for picture in pictures:
            film.write(np.ascontiguousarray(picture[..., ::-1]))
        film.release()
        self.plug()

    def plug(self):
        self.path.symlink_to(self._film)

    def unplug(self):
        self.path.unlink(missing_ok=True)
        self._given += 1
        self._frames.release()

    def advance(self, frames=1):
        """Returns once the reader has dealt with them, and asks for the next."""
        self._given += frames
        self._frames.release(frames)
        until(lambda: self._waits > self._given)

    def capture(self, real):
        """Around an open `cv2.VideoCapture`."""
        import cv2

        def read():
            self._waits += 1
            self._frames.acquire()
            return real.read() if self.path.exists() else (False, None)

        def release():
            real.release()
            self.captures -= 1

        def get(key):
            return self.stamp * 1000 if key == cv2.CAP_PROP_POS_MSEC and self.stamp else real.get(key)

        self.opens, self.captures = self.opens + 1, self.captures + 1
        return SimpleNamespace(
            isOpened=real.isOpened,
            read=read,
            release=release,
            get=get,
            set=lambda *s: self.settings.append(s),
        )
