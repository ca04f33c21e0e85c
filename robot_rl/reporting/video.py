"""Evaluation episodes as one H.264 video, side by side."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from robot_rl.core.types import Array, Images


class Clip(NamedTuple):
    """One evaluation episode's frames, with the instruction and the result that are drawn on them."""

    frames: Sequence[Images]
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


def _column(frames: Sequence[Images], success: bool, instruction: str, tick: int) -> Array:
    picture = Image.fromarray(np.vstack(list(frames[min(tick, len(frames) - 1)].values())))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, picture.width - 1, picture.height - 1), outline="white")
    draw.text((5, picture.height // 2 - 16), instruction, fill="white", font_size=12)
    if tick >= len(frames) - 1:
        draw.rectangle((1, 1, picture.width - 2, 20), fill="#1a7f37" if success else "#b42318")
        draw.text((6, 3), "success" if success else "failure", fill="white", font_size=14)
    return np.asarray(picture)
