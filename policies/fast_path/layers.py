"""Layers in NumPy, built from weights under PyTorch's names.

Images are (cameras, rows, columns, channels). At these sizes a call of NumPy costs more than its arithmetic,
so each call does every camera's share.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, reduce
from itertools import pairwise

import numpy as np

from robot_rl.core.errors import InputError
from robot_rl.core.types import Array

type Layer = Callable[[Array], Array]
_EPSILON = 1e-5
"""PyTorch's, in both kinds of normalisation."""


class LayerBuilder:
    """Makes layers from named weights. A missing, misshapen or non-finite one is refused by name.

    A name with `{camera}` in it stands for one weight a camera, and they are stacked on a first axis.
    """

    def __init__(self, weights: Mapping[str, Array], cameras: int) -> None:
        self.unused, self._cameras = dict(weights), cameras

    def take(self, name: str, *shape: int) -> Array:
        if "{camera}" in name:
            return np.stack([self.take(name.format(camera=i), *shape) for i in range(self._cameras)])
        if name not in self.unused:
            raise InputError(f"the weights lack {name!r}")
        if (array := self.unused.pop(name)).shape != shape:
            raise InputError(f"the weight {name!r}, of shape {array.shape}, does not fit")
        if not np.isfinite(array).all():
            raise InputError(f"the weight {name!r} is not finite")
        return np.asarray(array, np.float32)

    def linear(self, name: str, inputs: int, outputs: int) -> Layer:
        weight, bias = self.take(f"{name}.weight", outputs, inputs), self.take(f"{name}.bias", outputs)
        return lambda x: x @ weight.swapaxes(-1, -2) + bias

    def mlp(self, name: str, *sizes: int) -> Layer:
        """As `policies.layers.mlp` makes it."""
        layers = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            if index:
                layers += [self._layer_norm(f"{name}.{3 * index - 2}", inputs), relu]
            layers.append(self.linear(f"{name}.{3 * index}", inputs, outputs))
        return chain(*layers)

    def convolution(
        self, name: str, norm: str, inputs: int, outputs: int, kernel: int, stride: int = 1
    ) -> Layer:
        """With the batch normalisation `norm` folded in."""
        gain, bias, mean, variance = (
            self.take(f"{norm}.{field}", outputs)
            for field in ("weight", "bias", "running_mean", "running_var")
        )
        self.take(f"{norm}.num_batches_tracked")
        for camera, _ in np.argwhere(np.atleast_2d(variance) < 0):
            raise InputError(f"the weight '{norm.format(camera=camera)}.running_var' is negative")
        gain = gain / np.sqrt(variance + _EPSILON)
        weight = np.moveaxis(self.take(f"{name}.weight", outputs, inputs, kernel, kernel), (-3, -4), (-2, -1))
        matrix = weight.reshape(*gain.shape[:-1], -1, outputs) * gain[..., None, :]
        offset = (bias - mean * gain)[..., None, :]

        def convolve(images: Array) -> Array:
            patches = windows(images, kernel, stride)
            maps: Array = patches.reshape(len(images), -1, matrix.shape[-2]) @ matrix
            maps += offset
            return maps.reshape(*patches.shape[:3], outputs)

        return convolve

    def _layer_norm(self, name: str, size: int) -> Layer:
        gain, bias = self.take(f"{name}.weight", size), self.take(f"{name}.bias", size)
        return lambda x: standardise(x) * gain + bias


@contextmanager
def building(weights: Mapping[str, Array], cameras: int = 0) -> Iterator[LayerBuilder]:
    """A weight that no layer has taken by the end is refused."""
    yield (builder := LayerBuilder(weights, cameras))
    for name, array in builder.unused.items():
        raise InputError(f"the weight {name!r}, of shape {array.shape}, does not fit")


def chain(*layers: Layer) -> Layer:
    return lambda x: reduce(lambda value, layer: layer(value), layers, x)


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def standardise(x: Array) -> Array:
    """To a mean of 0 and a variance of 1 along the last axis."""
    centred = x - x.sum(-1, keepdims=True) / x.shape[-1]
    return centred / np.sqrt(np.square(centred).sum(-1, keepdims=True) / x.shape[-1] + _EPSILON)


def windows(images: Array, kernel: int, stride: int) -> Array:
    """A view of shape (cameras, rows, columns, kernel, kernel, channels), with a border of zeros.

    `np.pad` and `sliding_window_view` would take longer than the convolution does.
    """
    (cameras, rows, columns, channels), border = images.shape, (kernel - 1) // 2
    padded = np.zeros((cameras, rows + 2 * border, columns + 2 * border, channels), images.dtype)
    padded[:, border : border + rows, border : border + columns] = images
    places = ((size - kernel) // stride + 1 for size in padded.shape[1:3])
    camera, row, column, channel = padded.strides
    strides = camera, stride * row, stride * column, row, column, channel
    return np.ndarray((cameras, *places, kernel, kernel, channels), padded.dtype, padded, strides=strides)


def spatial_softmax(maps: Array) -> Array:
    """As `encoders.keypoints.spatial_softmax`, for maps of (cameras, rows, columns, keypoints)."""
    cameras, rows, columns, keypoints = maps.shape
    grid, radii = _grid(rows, columns)
    logits = np.multiply(2, maps.reshape(cameras, -1, keypoints).swapaxes(1, 2), order="C")
    peak = logits.max(axis=2)
    attention = np.exp(logits - peak[..., None])
    total = attention.sum(axis=2)
    attention /= total[..., None]
    centre = attention @ grid
    spread = np.sqrt(attention @ radii - np.square(centre).sum(2) + 1e-3)
    return np.concatenate([2 * centre.reshape(cameras, -1), 2 * spread, (peak + np.log(total)) / 10], axis=1)


@cache
def _grid(rows: int, columns: int) -> tuple[Array, Array]:
    """Each place's coordinates, and its squared distance from the middle."""
    axes = (np.linspace(-1, 1, size, dtype=np.float32) for size in (rows, columns))
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    return grid, np.square(grid).sum(1)
