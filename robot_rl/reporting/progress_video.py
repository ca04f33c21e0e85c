"""Episodes as a video, each with its progress curve growing beneath it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from robot_rl.core.types import Array, Images
from robot_rl.reporting.video import encode_video

_WIDTH, _PICTURE, _CHART, _MARGIN = 640, 320, 160, 28
_RATE_HZ = 10
_PROGRESS, _DONE = "#1a7f37", "#bc4c00"


class Curve(NamedTuple):
    """One episode to draw: its frames, with the reward model's progress and done for each."""

    name: str
    frames: Iterable[Images]
    progress: Sequence[float]
    done: Sequence[float]


def write_progress_video(path: Path, curves: Iterable[Curve]) -> None:
    encode_video(path, (picture for curve in curves for picture in _pictures(curve)), _RATE_HZ)


def _pictures(curve: Curve) -> Iterator[Array]:
    top, bottom = _PICTURE + _MARGIN, _PICTURE + _CHART - _MARGIN // 2
    times = np.linspace(_MARGIN, _WIDTH - _MARGIN, len(curve.progress))
    for index, images in enumerate(curve.frames):
        picture, width = Image.new("RGB", (_WIDTH, _PICTURE + _CHART), "white"), _WIDTH // len(images)
        for column, image in enumerate(images.values()):
            picture.paste(ImageOps.pad(Image.fromarray(image), (width, _PICTURE)), (column * width, 0))
        draw = ImageDraw.Draw(picture)
        draw.rectangle((_MARGIN, top, _WIDTH - _MARGIN, bottom), outline="#d0d7de")
        draw.text((_MARGIN, _PICTURE + 6), curve.name, fill="black", font_size=14)
        for label, values, colour, left in (
            ("done", curve.done, _DONE, 545),
            ("progress", curve.progress, _PROGRESS, 430),
        ):
            heights = np.interp(values[: index + 1], (0, 1), (bottom, top))
            draw.line(list(zip(times, heights, strict=False)), fill=colour, width=3)
            draw.text((left, _PICTURE + 6), f"{label} {values[index]:.2f}", fill=colour, font_size=14)
        yield from [np.asarray(picture)] * (_RATE_HZ if index == len(times) - 1 else 1)
