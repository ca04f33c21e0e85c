"""Reference images of the cameras, and how far a camera has moved from its own."""

import io
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np
from PIL import Image

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array, Images
from robot_rl.data.files import write_atomically

_SIDE = 128
"""Frames are compared with their longer side shrunk to this."""
_FAINT = 0.02
"""A change of this share of the mean brightness, from one pixel to the next, counts as half an edge."""
_TURNS = range(-12, 13, 3)
"""Degrees, from each of which a movement is looked for."""
_ECC_STOPS = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4
_RECOGNISED = 0.4
_CLEARLY = 0.05
"""By this much a movement or a swap must improve the likeness before it is believed."""


@dataclass(frozen=True)
class Drift:
    """How the picture has moved since its reference."""

    shift: tuple[float, float]
    """Of its centre, in pixels to the right and down."""
    turn: float
    """Degrees, clockwise."""
    zoom: float
    pixels: float
    """How far the corner that moved most has gone."""
    likeness: float
    """The correlation of the edges once the movement is undone: 1 for one scene, near 0 for two."""

    @property
    def recognised(self) -> bool:
        """Otherwise the scene is another, or has no edges, and the movement means nothing."""
        return self.likeness >= _RECOGNISED


def reference_path(folder: Path, camera: str) -> Path:
    return folder / f"{quote(camera, safe='')}.png"


def save_references(folder: Path, images: Images) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for camera, image in images.items():
            buffer = io.BytesIO()
            Image.fromarray(image).save(buffer, "PNG")
            write_atomically(reference_path(folder, camera), buffer.getvalue())
    except OSError as error:
        raise InputError(f"cannot save reference images in {folder}: {error}") from error


def load_reference(folder: Path, camera: str) -> Array:
    path = reference_path(folder, camera)
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return np.array(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the reference {path}: {error}") from error


def measure_drift(reference: Array, frame: Array) -> Drift:
    """Matches the directions of edges, which light hardly changes, and of which an object has but a few."""
    height, width = frame.shape[:2]
    scale = max(1.0, max(height, width) / _SIDE)
    size = max(1, round(width / scale)), max(1, round(height / scale))
    before, now = _edges(reference, size), _edges(frame, size)
    centre, still = (np.array(size) - 1) / 2, np.eye(2, 3, dtype=np.float32)

    def likeness(warp: Array) -> float:
        return float(cv2.matchTemplate(_undone(now, warp), before, cv2.TM_CCORR_NORMED)[0, 0])

    guesses = [_rough_warp(before, now, cv2.getRotationMatrix2D(centre, turn, 1)) for turn in _TURNS]
    best = max(guesses, key=likeness)
    with suppress(cv2.error):  # It does not converge between two scenes, or on a blank one.
        old, new = (np.linalg.norm(edges, axis=-1) for edges in (before, now))
        refined = cv2.findTransformECC(old, new, best.copy(), cv2.MOTION_AFFINE, _ECC_STOPS, None, 3)[1]
        best = max(best, refined, key=likeness)
    if likeness(best) < likeness(still) + _CLEARLY:
        best = still
    points = np.array([centre, (0, 0), 2 * centre, (2 * centre[0], 0), (0, 2 * centre[1])])
    moves, spin = scale * (points @ best[:, :2].T + best[:, 2] - points), _spin(best)
    return Drift(
        shift=(float(moves[0, 0]), float(moves[0, 1])),
        turn=float(np.angle(spin, deg=True)),
        zoom=abs(spin),
        pixels=float(np.linalg.norm(moves, axis=1).max()),
        likeness=likeness(best),
    )


def find_swaps(references: Images, frames: Images) -> dict[str, str]:
    """For each camera that now shows what another used to, the name of that other."""
    own = {name: measure_drift(references[name], frames[name]).likeness for name in references}
    found: dict[str, tuple[float, str]] = {}
    for name, other in permutations(references, 2):
        drift = measure_drift(references[other], frames[name])
        if drift.recognised and drift.likeness > own[name] + _CLEARLY:
            found[name] = max(found.get(name, (0.0, "")), (drift.likeness, other))
    return {name: other for name, (_, other) in found.items()}


def _edges(image: Array, size: tuple[int, int]) -> Array:
    """Each pixel's gradient, squared so that it has no sign, and saturating so that all edges count alike.

    The two channels are the real and imaginary parts.
    """
    colours = cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    colours = cv2.GaussianBlur(colours / max(float(colours.mean()), 1.0), (0, 0), 0.8)
    across, down = (cv2.Sobel(colours, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    squares = (across + 1j * down) ** 2
    edges = squares.mean(axis=-1) / (np.abs(squares).mean(axis=-1) + _FAINT**2)
    return (edges - edges.mean())[..., None].astype(np.complex64).view(np.float32)


def _spin(warp: Array) -> complex:
    """An affine warp's zoom and turn, as a complex number's size and angle."""
    return complex(warp[0, 0] + warp[1, 1], warp[1, 0] - warp[0, 1]) / 2


def _undone(edges: Array, warp: Array) -> Array:
    """The `edges` before the movement `warp`, which has also turned their directions."""
    moved = cv2.warpAffine(edges, warp, edges.shape[1::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    turned = moved.view(np.complex64) * np.complex64(np.exp(-2j * np.angle(_spin(warp))))
    return turned.view(np.float32)


def _rough_warp(before: Array, now: Array, rotation: Array) -> Array:
    """The `rotation`, with the shift in whole pixels that matches best after it."""
    down, right = np.array(now.shape[:2]) // 2
    padded = np.pad(_undone(now, rotation), ((down, down), (right, right), (0, 0)))
    place = np.array(cv2.minMaxLoc(cv2.matchTemplate(padded, before, cv2.TM_CCORR))[3])
    return np.c_[rotation[:, :2], rotation @ [*(place - (right, down)), 1]].astype(np.float32)
