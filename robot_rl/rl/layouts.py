"""A label that says where an episode's objects began, and needs neither a success nor a simulator."""

from collections.abc import Sequence

import numpy as np

from robot_rl.core.types import Array
from robot_rl.policies.parts import LAYOUT_GRID

_BLUR = 1 / 8
"""The Gaussian's deviation, as a share of the picture's side."""
_LEAST_SPREAD = 0.002
"""As a share of the brightness. Scenes that differ by less are one scene, whose noise is not magnified."""


def layout_labels(starts: Sequence[Array]) -> Array:
    """How each episode's blurred starting picture differs from their mean, as a row of numbers.

    Each of `starts` is (cameras, pixels, pixels, 3). Under so wide a blur the numbers are nearly linear in
    the objects' places, however small the objects are. Each picture is divided by its mean colour, so that
    the light counts for little, and each camera's numbers have a root mean square of about 1.
    """
    places, centres = ((np.arange(size) + 0.5) / size for size in (starts[0].shape[1], LAYOUT_GRID))
    blur = np.exp(-0.5 * np.square((centres[:, None] - places) / _BLUR))
    blur /= blur.sum(axis=1, keepdims=True)
    blurred = np.stack([blur @ start.transpose(0, 3, 1, 2) @ blur.T for start in starts])
    blurred /= blurred.mean(axis=(3, 4), keepdims=True) + 1
    blurred -= blurred.mean(axis=0)
    spread = np.sqrt(np.square(blurred).mean(axis=(0, 2, 3, 4), keepdims=True))
    labels: Array = (blurred / np.maximum(spread, _LEAST_SPREAD)).reshape(len(starts), -1)
    return labels
