"""Evaluation episodes as one H.264 video, side by side."""

import io
import math
import weakref
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image, ImageDraw

from robot_rl.core.types import Array, Images

_WIDEST = 320
"""Pixels of a column. Four clips of three 640x480 cameras would make a video that no report could hold."""


class Frames(Protocol):
    """A list of an episode's frames, or a `FrameFile`."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Images: ...


class FrameFile:
    """Frames that wait for a video in a temporary file, as JPEGs of the size at which it shows them."""

    def __init__(self) -> None:
        self._file, self._ends = TemporaryFile(), [0]  # noqa: SIM115  It lasts as long as this does.
        weakref.finalize(self, self._file.close)

    def append(self, images: Images) -> None:
        self._file.seek(self._ends[-1])
        _stacked(images).save(self._file, "JPEG", quality=95, subsampling=0)
        self._ends.append(self._file.seek(0, io.SEEK_END))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> Images:
        """The cameras come back as one picture."""
        self._file.seek(self._ends[index])
        jpeg = self._file.read(self._ends[index + 1] - self._ends[index])
        return {"cameras": np.asarray(Image.open(io.BytesIO(jpeg)))}


class Clip(NamedTuple):
    """One evaluation episode's frames, with the instruction and the result that are drawn on them."""

    frames: Frames
    success: bool
    instruction: str


def write_video(path: Path, clips: Sequence[Clip], rate_hz: float) -> None:
    """A column for each clip and a row for each camera. A clip ends on its result."""
    length = max(len(clip.frames) for clip in clips) + round(rate_hz)
    encode_video(path, (np.hstack([_column(*clip, t) for clip in clips]) for t in range(length)), rate_hz)


def encode_video(path: Path, pictures: Iterator[Array], rate_hz: float) -> None:
    import av  # The robot's computer evaluates without it.

    first = next(pictures)
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=Fraction(rate_hz).limit_denominator(1000))
        stream.height, stream.width = (size - size % 2 for size in first.shape[:2])
        stream.pix_fmt = "yuv420p"
        for picture in chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def _column(frames: Frames, success: bool, instruction: str, tick: int) -> Array:
    picture = _stacked(frames[min(tick, len(frames) - 1)])
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, picture.width - 1, picture.height - 1), outline="white")
    draw.text((5, picture.height // 2 - 16), instruction, fill="white", font_size=12)
    if tick >= len(frames) - 1:
        draw.rectangle((1, 1, picture.width - 2, 20), fill="#1a7f37" if success else "#b42318")
        draw.text((6, 3), "success" if success else "failure", fill="white", font_size=14)
    return np.asarray(picture)


def _stacked(images: Images) -> Image.Image:
    """One camera under another, each shrunk to fit a column."""
    cameras = [
        Image.fromarray(image).reduce(math.ceil(image.shape[1] / _WIDEST)) for image in images.values()
    ]
    picture, top = Image.new("RGB", (max(c.width for c in cameras), sum(c.height for c in cameras))), 0
    for camera in cameras:
        picture.paste(camera, (0, top))
        top += camera.height
    return picture
