"""Turns the JPEGs of large cameras into video, once they are safely in the episode store."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event, Thread

from msgspec.structs import replace

from robot_rl.core.errors import InputError
from robot_rl.core.spec import RobotSpec
from robot_rl.core.threads import step_aside
from robot_rl.core.types import Images, Tick
from robot_rl.data.frames import decode_frames, large_cameras
from robot_rl.data.store import EpisodeStore, Video

_log = logging.getLogger(__name__)
_LOOK_EVERY, _NICENESS = 2.0, 10

type _Segment = tuple[str, int, range]
"""An actor, an episode and some of its ticks."""


class EpisodeVideos:
    """Makes videos of the large cameras from an episode's consecutive frames, from tick `first` on."""

    def __init__(self, spec: RobotSpec, first: int = 0) -> None:
        from robot_rl.data.video import SEGMENT, VideoEncoder  # Small cameras never need FFmpeg's libraries.

        self.segment, self._first, self._count = SEGMENT, first, 0
        self._start = lambda: {c.name: VideoEncoder(c, spec.rate_hz) for c in large_cameras(spec)}
        self._encoders: dict[str, VideoEncoder] = {}
        self._videos: list[Video] = []

    def add(self, images: Images) -> None:
        self._encoders, self._count = self._encoders or self._start(), self._count + 1
        for name, encoder in self._encoders.items():
            encoder.add(images[name])
        if self._count == self.segment:
            self.finish()

    def finish(self) -> list[Video]:
        for name, encoder in self._encoders.items():
            self._videos.append(Video(name, self._first, self._count, encoder.finish()))
        self._encoders, self._first, self._count = {}, self._first + self._count, 0
        return self._videos


def kept_as_jpeg(spec: RobotSpec, index: int) -> list[str]:
    """The cameras whose frames stay in a tick. An episode is known by its first, so that never changes."""
    return [camera.name for camera in spec.cameras if not index or camera not in large_cameras(spec)]


@contextmanager
def compressing(path: Path, spec: RobotSpec) -> Iterator[None]:
    """On a thread that takes what time the others leave. What it does not get to stays JPEG for now."""
    if not large_cameras(spec):
        yield
        return
    with closing(EpisodeStore(path)) as store:
        store.allow_video()
    stop = Event()
    thread = Thread(target=_keep_up, args=(path, spec, stop), name="video", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def compress(path: Path, spec: RobotSpec, show: Callable[[float], None]) -> None:
    """All that is left. `show` gets the share that is done. A full disk leaves the rest as it is."""
    try:
        _catch_up(path, spec, Event(), set(), show)
    except OSError as error:
        _log.warning("Some frames in %s stay JPEG: %s", path, error.strerror)


def _keep_up(path: Path, spec: RobotSpec, stop: Event) -> None:
    step_aside(_NICENESS)
    refused: set[tuple[str, int]] = set()
    while not stop.wait(_LOOK_EVERY):
        try:
            _catch_up(path, spec, stop, refused, lambda _: None)
        except (OSError, InputError, sqlite3.Error) as error:  # Whoever adds ticks reports it.
            _log.debug("Frames stay JPEG for now: %s", error)


def _catch_up(
    path: Path, spec: RobotSpec, stop: Event, refused: set[tuple[str, int]], show: Callable[[float], None]
) -> None:
    with closing(EpisodeStore(path)) as store:
        segments = _due(store, EpisodeVideos(spec).segment)
        for number, (actor, episode, indices) in enumerate(segments, 1):
            if stop.is_set():
                return
            if (actor, episode) not in refused:
                try:
                    _convert(store, spec, (actor, episode, indices), stop)
                except InputError as error:
                    refused.add((actor, episode))
                    _log.warning("Episode %d of %s stays JPEG: %s", episode, actor, error)
            show(number / len(segments))
        while not stop.is_set() and store.shrink():
            pass


def _due(store: EpisodeStore, segment: int) -> list[_Segment]:
    """Whole segments, and what remains of the episodes that have ended."""
    ended = {(outcome.actor, outcome.episode) for outcome in store.outcomes()}
    return [
        (*key, indices)
        for key, left in store.without_video().items()
        for first in left[::segment]
        if len(indices := range(first, min(first + segment, left.stop))) == segment or key in ended
    ]


def _convert(store: EpisodeStore, spec: RobotSpec, segment: _Segment, stop: Event) -> None:
    actor, episode, indices = segment
    videos, large = EpisodeVideos(spec, indices.start), replace(spec, cameras=large_cameras(spec))
    ticks: list[Tick] = []
    for index in indices:
        if stop.is_set():
            return
        tick = store.tick(actor, episode, index)
        videos.add(decode_frames(large, tick.frames))
        kept = kept_as_jpeg(spec, index)
        ticks.append(replace(tick, frames={name: jpeg for name, jpeg in tick.frames.items() if name in kept}))
    store.replace_by_video(ticks, videos.finish())
