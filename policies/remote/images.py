"""Camera frames as a server's checkpoint was trained on them."""

import numpy as np
from PIL import Image

from robot_rl.core.types import Array


def resize(frame: Array, width: int, height: int, pad: bool) -> Array:
    """With `pad` the picture keeps its shape, in the middle of a black one, as in openpi's training."""
    rows, columns = frame.shape[:2]
    ratio = max(columns / width, rows / height)
    across, down = (max(1, int(columns / ratio)), max(1, int(rows / ratio))) if pad else (width, height)
    left, top = (width - across) // 2, (height - down) // 2
    resized = np.zeros((height, width, 3), np.uint8)
    picture = Image.fromarray(frame).resize((across, down), Image.Resampling.BILINEAR)
    resized[top : top + down, left : left + across] = np.asarray(picture)
    return resized
