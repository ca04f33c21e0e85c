"""Reference images of the cameras, and how far a camera has moved from its own."""

import io
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from urllib.parse import quote

import numpy as np
from PIL import Image
from scipy import fft, ndimage, optimize

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array, Images
from robot_rl.data.files import write_atomically

_SIDE = 128
"""Frames are compared with their longer side shrunk to this."""
_FAINT = 0.02
"""A change of this share of the mean brightness, from one pixel to the next, counts as half an edge."""
_TURNS = np.radians(np.arange(-12, 13, 3))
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
    # Pixels are complex numbers, x + iy from the centre, and a movement takes z to z × spin + shift.
    rows, columns = np.indices(now.shape)
    centre = complex(size[0] - 1, size[1] - 1) / 2
    grid, radius = columns + 1j * rows - centre, max(abs(centre), 1.0)

    def undone(spin: complex, shift: complex) -> Array:
        source = grid * spin + shift + centre
        return ndimage.map_coordinates(now, (source.imag, source.real), order=1) / (spin / abs(spin)) ** 2

    def movement(steps: Array) -> tuple[complex, complex]:
        return np.exp(complex(*steps[:2]) / radius), complex(*steps[2:])

    def unlikeness(steps: Array) -> float:
        moved = undone(*movement(steps))
        return -float(np.vdot(before, moved).real) / float(
            np.linalg.norm(before) * np.linalg.norm(moved) + 1e-6
        )

    def guess(turn: float) -> Array:
        spin = np.exp(1j * turn)
        shift = spin * _best_shift(before, undone(spin, 0))
        return np.array([0, turn * radius, shift.real, shift.imag])

    best, still = min(map(guess, _TURNS), key=unlikeness), np.zeros(4)
    simplex = {"initial_simplex": best + np.eye(5, 4), "xatol": 0.05, "fatol": 1e-3}
    best = optimize.minimize(unlikeness, best, method="Nelder-Mead", options=simplex).x
    if unlikeness(best) > unlikeness(still) - _CLEARLY:
        best = still
    spin, shift = movement(best)
    corners = np.array([centre, -centre, centre.conjugate(), -centre.conjugate()])
    return Drift(
        shift=(scale * shift.real, scale * shift.imag),
        turn=float(np.angle(spin, deg=True)),
        zoom=float(abs(spin)),
        pixels=float(scale * np.abs(corners * (spin - 1) + shift).max()),
        likeness=float(-unlikeness(best)),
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
    """Each pixel's gradient, squared so that it has no sign, and saturating so that all edges count alike."""
    colours = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR), np.float64)
    colours = colours / max(colours.mean(), 1.0)
    across, down = (ndimage.gaussian_filter(colours, 1, order, axes=(0, 1)) for order in ((0, 1), (1, 0)))
    squares = (across + 1j * down) ** 2
    edges = squares.mean(axis=-1) / (np.abs(squares).mean(axis=-1) + _FAINT**2)
    return edges - edges.mean()


def _best_shift(before: Array, now: Array) -> complex:
    padded = 2 * np.array(now.shape)
    match = fft.ifft2(fft.fft2(now, padded) * fft.fft2(before, padded).conj()).real
    down, right = (np.array(np.unravel_index(match.argmax(), match.shape)) + now.shape) % padded - now.shape
    return complex(right, down)
