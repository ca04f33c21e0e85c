"""A tick's frames, whether it still has them as JPEG or its store has made video of them."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from robot_rl.core.errors import InputError
from robot_rl.core.spec import Camera, RobotSpec
from robot_rl.core.types import Array, Images, Tick
from robot_rl.data.frames import decode_frame, encode_frames, is_large
from robot_rl.data.store import EpisodeStore, Video

if TYPE_CHECKING:
    from av import VideoFrame


class _Cursor:
    """A video, decoded as far as it has been asked for."""

    def __init__(self, video: Video) -> None:
        self.video, self._next = video, video.first
        self._frames: Iterator[VideoFrame] | None = None

    def image(self, index: int) -> Array:
        from robot_rl.data.video import decode_video  # Small cameras never need FFmpeg's libraries.

        frames = self._frames
        if frames is None or index < self._next:
            frames, self._next = decode_video(self.video.content), self.video.first
        self._frames = None  # If it fails, the next call begins again.
        for position, frame in enumerate(frames, self._next):
            if position == index:
                self._frames, self._next = frames, index + 1
                return frame.to_ndarray(format="rgb24")
        raise InputError(f"the {self.video.camera} video ends before tick {index}")


class FrameReader:
    """Any thread may call it. Ticks are quickest to read in their order."""

    def __init__(self, store: Path) -> None:
        self._store, self._lock = store, Lock()
        self._episode: tuple[str, int] | None = None
        self._cursors: dict[str, _Cursor] = {}

    def images(self, spec: RobotSpec, tick: Tick, enough: int = 0) -> Images:
        """If so many pixels a side are `enough`, they may come smaller than their cameras."""
        return {camera.name: self._image(camera, tick, enough) for camera in spec.cameras}

    def check(self, spec: RobotSpec, tick: Tick) -> None:
        """Refuse a tick whose JPEGs do not decode, or that lacks a frame."""
        for camera in spec.cameras:
            with self._lock:
                in_video = camera.name not in tick.frames and camera.name in self._at(tick)
            if not in_video:
                decode_frame(camera, tick.frames.get(camera.name, b""), enough=1)

    def stored(self, spec: RobotSpec, actor: str, episode: int, indices: list[int]) -> list[Images]:
        with closing(EpisodeStore(self._store)) as store:
            return [self.images(spec, store.tick(actor, episode, index)) for index in indices]

    def jpegs(self, tick: Tick) -> dict[str, bytes]:
        with self._lock:
            cursors = self._at(tick).items()
            images = {name: cursor.image(tick.index) for name, cursor in cursors if name not in tick.frames}
        return encode_frames(images) | tick.frames

    def _image(self, camera: Camera, tick: Tick, enough: int) -> Array:
        if camera.name in tick.frames or not is_large(camera.width, camera.height):
            return decode_frame(camera, tick.frames.get(camera.name, b""), enough)
        with self._lock:
            if not (cursor := self._at(tick).get(camera.name)):
                raise InputError(f"tick {tick.index} has no {camera.name} frame")
            image = cursor.image(tick.index)
        if (size := image.shape[1::-1]) != (camera.width, camera.height):
            raise InputError(f"the {camera.name} video is {size}, not {(camera.width, camera.height)}")
        return image

    def _at(self, tick: Tick) -> dict[str, _Cursor]:
        key, known = (tick.actor, tick.episode), [cursor.video for cursor in self._cursors.values()]
        if key != self._episode or not any(0 <= tick.index - video.first < video.length for video in known):
            with closing(EpisodeStore(self._store)) as store:
                self._cursors = {video.camera: _Cursor(video) for video in store.videos(*key, tick.index)}
            self._episode = key
        return self._cursors
