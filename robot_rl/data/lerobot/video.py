"""Frames from an MP4 file, by their time in seconds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array


def decode_video(path: Path, times: Sequence[float]) -> Iterator[Array]:
    """The RGB frame at each of the ascending `times`. Those in between are decoded but not converted."""
    if not times:
        return
    with _opened_at(path, times[0]) as (container, slack):
        frames, frame = container.decode(video=0), None
        for time in times:
            if frame is None or frame.time < time - slack:
                frame = next((later for later in frames if later.time >= time - slack), None)
            if frame is None or frame.time > time + slack:
                raise InputError(f"it has no frame at {time:.3f} s")
            yield frame.to_ndarray(format="rgb24")


def require_video_until(path: Path, time: float) -> None:
    """Refuse a file that is cut off before `time`, without decoding it."""
    with _opened_at(path, time) as (container, slack):
        for packet in container.demux(video=0):
            if (
                packet.pts is not None
                and not packet.is_corrupt
                and packet.pts * packet.time_base >= time - slack
            ):
                return
    raise InputError(f"it ends before {time:.3f} s")


@contextmanager
def _opened_at(path: Path, time: float) -> Iterator[tuple[InputContainer, float]]:
    """The file at the last key frame before `time`, and half the time between its frames."""
    # With the format named, a playlist under a video's name cannot lead FFmpeg to other files or hosts.
    with av.open(str(path), "r", format="mp4") as container:
        stream = next(iter(container.streams.video), None)
        if stream is None or not stream.average_rate or not stream.time_base:
            raise InputError("it holds no video")
        container.seek(round(time / stream.time_base), stream=stream)
        yield container, 0.5 / stream.average_rate
